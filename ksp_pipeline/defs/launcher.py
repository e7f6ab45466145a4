"""Launches runs on this machine or on Celery, and knows a dead one by its heartbeat."""

from functools import cached_property

from dagster import DagsterRun, DefaultRunLauncher
from dagster._core.launcher import CheckRunHealthResult, LaunchRunContext, RunLauncher, WorkerStatus
from dagster._serdes import ConfigurableClassData

from ksp_pipeline.defs import keys, tags
from ksp_pipeline.settings import load_settings

SILENT_CHECKS = 3
"""Checks are counted, not seconds: a Postgres outage or a laptop's sleep then kills no run."""

_CELERY_TASK_TAG = "dagster-celery/task_id"
_PORTABLE_ASSETS = {*keys.PROVEN, keys.ADDRESS_INDEX, keys.PLAIN_TABLES}
"""They touch nothing but endpoints and the Store."""


class Launcher(DefaultRunLauncher):
    def __init__(self, inst_data: ConfigurableClassData | None = None) -> None:
        super().__init__(inst_data)
        self._seen: dict[str, tuple[int | None, int]] = {}

    def launch_run(self, context: LaunchRunContext) -> None:
        if load_settings().broker_url and is_portable(context.dagster_run):
            self._celery.launch_run(context)
        else:
            super().launch_run(context)

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if run and not run.is_finished and is_on_celery(run):
            # Without this, the run would take the signal for a crash, and start again.
            self._instance.report_run_canceling(run)
            return self._celery.terminate(run_id)
        return bool(super().terminate(run_id))  # type: ignore[no-untyped-call]

    @property
    def supports_check_run_worker_health(self) -> bool:
        return True

    def check_run_worker_health(self, run: DagsterRun) -> CheckRunHealthResult:
        with load_settings().open_store() as store:
            beats = store.runs.beats(run.run_id)
            before, silent = self._seen.pop(run.run_id, (-1, 0))
            silent = silent + 1 if beats == before else 0
            if silent >= SILENT_CHECKS:
                store.runs.end(run.run_id)
                return CheckRunHealthResult(WorkerStatus.FAILED, "its heartbeat has stopped")
        self._seen[run.run_id] = beats, silent
        # The runs that ended were checked longest ago.
        if len(self._seen) > 10_000:
            del self._seen[next(iter(self._seen))]
        return CheckRunHealthResult(WorkerStatus.RUNNING)

    @cached_property
    def _celery(self) -> RunLauncher:
        from ksp_pipeline.defs.celery import celery_launcher

        launcher = celery_launcher(load_settings())
        launcher.register_instance(self._instance)
        return launcher


def is_on_celery(run: DagsterRun) -> bool:
    return _CELERY_TASK_TAG in run.tags


def is_portable(run: DagsterRun) -> bool:
    """Celery workers have neither the user's code nor the coordinator's folders."""
    origin = run.remote_job_origin
    if (
        not origin
        or origin.location_name != tags.LOCATION
        or tags.LOCAL.items() <= run.tags.items()
    ):
        return False
    if run.asset_selection:
        return run.asset_selection <= _PORTABLE_ASSETS
    return tags.BULK.items() <= run.tags.items()
