"""The sensor on the Store's change feed."""

import msgspec
from dagster import DefaultSensorStatus, RunRequest, SensorEvaluationContext, SensorResult, sensor

from ksp_pipeline.defs.acquisition import recheck_partition
from ksp_pipeline.defs.lineage import Cursor, Lineage
from ksp_pipeline.defs.live import is_turned_on
from ksp_pipeline.defs.opening import opened


@sensor(
    description="Brings what the CLI, the live worker and the Desk change into the lineage. "
    "It reads only the Store.",
    job=recheck_partition,
    minimum_interval_seconds=10,
    default_status=DefaultSensorStatus.RUNNING,
)
def change_feed(context: SensorEvaluationContext) -> SensorResult:
    cursor = msgspec.json.decode(context.cursor or "{}", type=Cursor)
    with opened() as (settings, store):
        # A sensor that has been turned off cannot say so itself.
        store.runs.want_live(is_turned_on(context.instance))
        rechecks = Lineage(context.instance, settings, store, cursor).follow()
    return SensorResult(
        run_requests=[RunRequest(partition_key=key) for key in rechecks],
        skip_reason=None if rechecks else f"The lineage is at change {cursor.sequence:,}.",
        cursor=msgspec.json.encode(cursor).decode(),
    )
