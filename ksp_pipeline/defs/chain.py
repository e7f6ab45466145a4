"""Keeps up with the chain: the sensor that adds partitions, and the schedule that fills them."""

from dagster import (
    DefaultSensorStatus,
    RunRequest,
    RunsFilter,
    ScheduleEvaluationContext,
    SensorEvaluationContext,
    SkipReason,
    schedule,
    sensor,
)

from ksp_pipeline.defs.acquisition import archive_partition
from ksp_pipeline.defs.opening import chain_tip, opened
from ksp_pipeline.defs.partitions import add_partitions, partition_key, slots_of
from ksp_pipeline.errors import EndpointError

MOST_BEHIND = 24
"""After a longer pause the schedule takes up the newest only: a month must not download itself."""

_SCHEDULE = "finished_partitions"


@sensor(
    description="Adds partitions as the chain grows. It asks for the tip, and downloads nothing.",
    minimum_interval_seconds=60,
    default_status=DefaultSensorStatus.RUNNING,
)
def new_partitions(context: SensorEvaluationContext) -> SkipReason:
    with opened() as (settings, store):
        try:
            tip = chain_tip(settings, store)
        except EndpointError as error:
            return SkipReason(f"The chain's tip is unknown: {error}")
        added = add_partitions(context.instance, store.partition_width, tip)
    return SkipReason(f"The chain is at slot {tip:,}. Partitions added: {added:,}.")


@schedule(
    name=_SCHEDULE,
    description="Downloads each partition once the chain has passed it, from the newest on. "
    "On mainnet, that is about 250 GB a day.",
    cron_schedule="*/5 * * * *",
    job=archive_partition,
)
def finished_partitions(context: ScheduleEvaluationContext) -> list[RunRequest] | SkipReason:
    with opened() as (settings, store):
        tip, width = chain_tip(settings, store), store.partition_width
        add_partitions(context.instance, width, tip)
    newest = (tip + 1) // width - 1
    ours = RunsFilter(tags={"dagster/schedule_name": _SCHEDULE})
    # A retry of an older partition may be the latest run.
    earlier = [it.tags["dagster/partition"] for it in context.instance.get_runs(ours, limit=100)]
    first = slots_of(max(earlier)).first // width + 1 if earlier else newest
    numbers = range(max(0, first, newest - MOST_BEHIND + 1), newest + 1)
    due = [partition_key(it, width) for it in numbers]
    return [RunRequest(key, partition_key=key) for key in due] or SkipReason(
        f"No further partition has finished: the chain is at slot {tip:,}."
    )
