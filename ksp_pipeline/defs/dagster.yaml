# The Dagster instance of `ksp up`, and of `dagster dev` in the checkout.
# The three classes read KSP's own settings, so no URL or password is written here.

telemetry:
  enabled: false
nux:
  enabled: false

instance_class:
  module: ksp_pipeline.defs.instance
  class: Instance
storage:
  custom:
    module: ksp_pipeline.defs.instance
    class: Storage
run_launcher:
  module: ksp_pipeline.defs.launcher
  class: Launcher

run_monitoring:
  enabled: true
  poll_interval_seconds: 5
  cancel_timeout_seconds: 60
  start_timeout_seconds: 600
  max_resume_run_attempts: 0
# A run whose process died starts again. One that failed by itself does not.
run_retries:
  enabled: true
  max_retries: 3
  retry_on_asset_or_op_failure: false

# Only bulk work is limited, so it can never keep the live worker or a decision waiting.
# `ksp up` puts the setting `concurrent_runs` in place of these limits.
concurrency:
  runs:
    max_concurrent_runs: -1
    tag_concurrency_limits:
      - {key: dagster/backfill, limit: 2}
      - {key: ksp/bulk, limit: 2}
run_queue:
  dequeue_interval_seconds: 1
  dequeue_use_threads: true
  dequeue_num_workers: 4

retention:
  sensor:
    purge_after_days: {skipped: 1, success: 7, failure: 7}
  schedule:
    purge_after_days: 30
