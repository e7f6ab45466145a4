"""Pruning on a schedule."""

from dagster import (
    Failure,
    OpExecutionContext,
    RunRequest,
    ScheduleEvaluationContext,
    SkipReason,
    job,
    op,
    schedule,
)

from ksp_pipeline.defs import tags
from ksp_pipeline.defs.metadata import Metadata, table
from ksp_pipeline.defs.opening import opened
from ksp_pipeline.defs.waiting import unfinished

_UNSET = "keep_last_slots is not set, so nothing is pruned."


@op(description="As `ksp prune`, for all that lies before the last `keep_last_slots` slots.")
def prune(context: OpExecutionContext) -> None:
    from ksp_pipeline.archive.prune import keep_last

    with opened() as (settings, store):
        if not settings.keep_last_slots:
            raise Failure(_UNSET)
        done = keep_last(store, settings.archive_path, settings.keep_last_slots)
    refused = [(str(it.slots), it.refusal) for it in done if it.refusal]
    shown: Metadata = {
        "partitions_pruned": len(done) - len(refused),
        "transactions_pruned": sum(it.transactions for it in done),
        "refused": table(("slots", "why"), refused),
    }
    if refused:
        raise Failure(f"Partitions that stay in the Store: {len(refused):,}.", shown)
    context.add_output_metadata(shown)


@job(description="Moves old partitions to the archive folder.", tags=tags.LOCAL)
def prune_old_slots() -> None:
    prune()


@schedule(
    description="Keeps the last `keep_last_slots` slots in Postgres, and prunes the rest.",
    cron_schedule="17 * * * *",
    job=prune_old_slots,
)
def retention(context: ScheduleEvaluationContext) -> RunRequest | SkipReason:
    with opened() as (settings, _):
        if not settings.keep_last_slots:
            return SkipReason(_UNSET)
    if unfinished(context.instance, prune_old_slots.name):
        return SkipReason("The last pruning is still under way.")
    return RunRequest()
