"""The live worker as an asset, and the sensor that keeps one alive."""

import time
import warnings
from collections.abc import Callable, Iterator
from itertools import takewhile

from dagster import (
    AssetExecutionContext,
    AssetObservation,
    AssetSpec,
    BetaWarning,
    DagsterExecutionInterruptedError,
    DagsterInstance,
    DagsterRunStatus,
    Failure,
    MetadataValue,
    ObserveResult,
    RunRequest,
    RunsFilter,
    SensorEvaluationContext,
    SkipReason,
    define_asset_job,
    multi_observable_source_asset,
    sensor,
)

from ksp_pipeline.defs import keys, tags
from ksp_pipeline.defs.metadata import Metadata, table
from ksp_pipeline.defs.opening import opened
from ksp_pipeline.defs.waiting import unfinished
from ksp_pipeline.raw.slots import describe
from ksp_pipeline.store.snapshots import Snapshot

_STEADY_SECONDS, _CHANGED_SECONDS = 60, 10
"""Between two observations: when nothing changes, and at least."""
_SHORT_RUN_SECONDS = 60
_FIRST_DELAY, _LONGEST_DELAY = 10, 600
_SENSOR = "live_worker"

with warnings.catch_warnings(action="ignore", category=BetaWarning):
    # Observed and not materialized, so that "Materialize all" never starts a run with no end.
    @multi_observable_source_asset(  # type: ignore[untyped-decorator]
        specs=[
            AssetSpec(
                keys.LIVE_TRANSACTIONS,
                description=f"The worker that follows the chain. The sensor `{_SENSOR}` runs it.",
                kinds={"postgres"},
            )
        ],
        group_name=keys.GROUP,
    )
    def live_transactions(context: AssetExecutionContext) -> Iterator[ObserveResult]:
        from ksp_pipeline.live.worker import run_worker

        with opened() as (settings, store):
            plan = settings.live_plan(store.network)
            last = run_worker(store, plan, report=_reporter(context), run_id=context.run.run_id)
        yield ObserveResult(asset_key=keys.LIVE_TRANSACTIONS, metadata=_shown(last))
        if last.state == "Faulted":
            raise Failure(f"The worker has faulted ({last.error}): {last.activity}")
        # Only a signal stops it. It has caught that to drain, and Dagster must still be told.
        raise DagsterExecutionInterruptedError


live = define_asset_job(
    "live",
    [keys.LIVE_TRANSACTIONS],
    description="The live worker, until it is terminated.",
    tags=tags.LOCAL | tags.ONCE | tags.FIRST,
)


@sensor(
    name=_SENSOR,
    description="Keeps one live worker running. On mainnet, it writes about 250 GB a day. "
    "To pause, turn this off and then terminate the run.",
    job=live,
    minimum_interval_seconds=10,
)
def live_worker(context: SensorEvaluationContext) -> RunRequest | SkipReason:
    with opened() as (_, store):
        store.runs.want_live(True)
        worker = store.workers.latest()
    if worker and worker.alive:
        return SkipReason(f"The worker is {worker.state} and {worker.health}.")
    if unfinished(context.instance, live.name):
        return SkipReason("Its run is starting or ending.")
    if (wait := _restart_time(context.instance) - time.time()) > 0:
        return SkipReason(f"Its last runs failed at once. The next starts in {wait:.0f} s.")
    return RunRequest()


def is_turned_on(instance: DagsterInstance) -> bool:
    return any(
        it.name == _SENSOR
        and it.is_running
        and it.repository_selector.location_name == tags.LOCATION
        for it in instance.all_instigator_state()
    )


def _restart_time(instance: DagsterInstance) -> float:
    """A worker that cannot start must not fill the event log with tries."""
    failures = list(
        takewhile(
            lambda it: (
                it.dagster_run.status == DagsterRunStatus.FAILURE
                and (it.end_time or 0) - (it.start_time or it.end_time or 0) < _SHORT_RUN_SECONDS
            ),
            instance.get_run_records(RunsFilter(job_name=live.name), limit=10),
        )
    )
    if len(failures) < 2:
        return 0
    return (failures[0].end_time or 0) + min(_LONGEST_DELAY, _FIRST_DELAY << (len(failures) - 2))


def _reporter(context: AssetExecutionContext) -> Callable[[Snapshot], None]:
    reported: tuple[str, ...] = ()
    at = float("-inf")

    def report(snapshot: Snapshot) -> None:
        nonlocal reported, at
        now = (snapshot.state, snapshot.health, *(it.state for it in snapshot.sources))
        pause = _STEADY_SECONDS if now == reported else _CHANGED_SECONDS
        if snapshot.state != "Running" or time.monotonic() - at < pause:
            return
        if now[:2] != reported[:2]:
            context.log.info(f"{snapshot.state}, {snapshot.health}: {snapshot.activity}")
        reported, at = now, time.monotonic()
        # The run's own events would pile up in memory until it ends.
        context.instance.report_runless_asset_event(
            AssetObservation(keys.LIVE_TRANSACTIONS, metadata=_shown(snapshot))
        )

    return report


def _shown(snapshot: Snapshot) -> Metadata:
    return {
        "state": snapshot.state,
        "health": snapshot.health,
        "activity": snapshot.activity,
        "run": MetadataValue.dagster_run(snapshot.run),
        "frontier": snapshot.frontier,
        "lag_slots": snapshot.lag_slots,
        "lag_seconds": float(round(snapshot.lag_seconds, 1)),
        "transactions_per_second": round(snapshot.transactions_per_second),
        "new_transactions": snapshot.counters.new_entities,
        "gaps": describe(snapshot.gaps) or "none",
        "gaps_repaired": snapshot.counters.gaps_repaired,
        "open_cases": snapshot.open_cases,
        "sources": table(
            ("id", "kind", "state", "health", "continuity", "lag_slots", "reconnects", "error"),
            (
                (
                    *(it.id, it.kind, it.state, it.health, it.continuity),
                    *(it.lag_slots, it.counters.reconnects, it.error),
                )
                for it in snapshot.sources
            ),
        ),
    }
