"""Gap repair, and the sensor that launches it."""

from dagster import (
    Config,
    DefaultSensorStatus,
    OpExecutionContext,
    RunConfig,
    RunRequest,
    SensorEvaluationContext,
    SkipReason,
    job,
    op,
    sensor,
)
from pydantic import Field

from ksp_pipeline.backfill.repair import due_gaps, repair
from ksp_pipeline.defs import tags
from ksp_pipeline.defs.metadata import progress_logger
from ksp_pipeline.defs.opening import opened
from ksp_pipeline.defs.outcomes import conclude
from ksp_pipeline.defs.waiting import unfinished
from ksp_pipeline.raw.slots import EVERY_SLOT, total


class RepairConfig(Config):
    parked: bool = Field(True, description="Try every gap, past the size cap and the backoff.")


@op(description="As `ksp repair`.")
def close_gaps(context: OpExecutionContext, config: RepairConfig) -> None:
    with opened() as (settings, store):
        result = repair(
            store,
            settings.http_endpoints(store.network, "backfill"),
            EVERY_SLOT,
            context.run.run_id,
            automatic=None if config.parked else settings.repair,
            processes=settings.processes,
            watch=progress_logger(context.log),
        )
    conclude(context, "Repair", result)


@job(description="Fetches slots that were asked for and are missing.", tags=tags.BULK)
def repair_gaps() -> None:
    close_gaps()


@sensor(
    description="Repairs gaps that campaigns and the live worker left, within a size cap and "
    "with a backoff. It never fetches a slot that nobody asked for.",
    job=repair_gaps,
    minimum_interval_seconds=30,
    default_status=DefaultSensorStatus.RUNNING,
)
def gap_repair(context: SensorEvaluationContext) -> RunRequest | SkipReason:
    if unfinished(context.instance, repair_gaps.name):
        return SkipReason("A repair is under way.")
    with opened() as (settings, store):
        if due_gaps(store, settings.repair):
            # A run would fail on this before it counts a try, and be launched again at every tick.
            settings.http_endpoints(store.network, "backfill")
            return RunRequest(run_config=RunConfig({close_gaps.name: RepairConfig(parked=False)}))
        parked = total(it.slots for it in store.repairs.gaps() if it.state == "parked")
    hint = f" Parked slots: {parked:,}. The job `repair_gaps` fetches them." if parked else ""
    return SkipReason(f"No gap is due.{hint}")
