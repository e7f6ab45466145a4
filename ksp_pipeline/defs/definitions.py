"""KSP's code location. Loading it reads no setting, and contacts nothing."""

from dagster import Definitions, in_process_executor

from ksp_pipeline.defs import (
    acquisition,
    campaigns,
    chain,
    changes,
    decisions,
    derived,
    gaps,
    inventory,
    live,
    reports,
    retention,
)

defs = Definitions(
    assets=[
        acquisition.acquisition,
        acquisition.healing,
        live.live_transactions,
        reports.reports,
        inventory.endpoint_inventory,
        derived.address_index,
        derived.plain_tables,
        derived.parquet_archive,
    ],
    jobs=[
        acquisition.archive_partition,
        acquisition.recheck_partition,
        campaigns.campaign,
        campaigns.list_campaigns,
        campaigns.cancel_campaign,
        campaigns.resume_campaign,
        gaps.repair_gaps,
        decisions.decide_case,
        inventory.examine_endpoints,
        derived.refresh_indexes,
        retention.prune_old_slots,
        live.live,
    ],
    sensors=[
        chain.new_partitions,
        changes.change_feed,
        gaps.gap_repair,
        derived.stale_indexes,
        live.live_worker,
    ],
    schedules=[chain.finished_partitions, retention.retention],
    # A process for each step would add seconds to it, and Celery refuses one.
    executor=in_process_executor,
)
