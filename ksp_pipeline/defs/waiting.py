"""What a sensor asks before it launches another run."""

from dagster import DagsterInstance, RunsFilter
from dagster._core.storage.dagster_run import NOT_FINISHED_STATUSES


def unfinished(instance: DagsterInstance, job_name: str) -> bool:
    """A run that is queued, starting or being cancelled counts too."""
    return bool(instance.get_run_ids(RunsFilter(job_name=job_name, statuses=NOT_FINISHED_STATUSES)))
