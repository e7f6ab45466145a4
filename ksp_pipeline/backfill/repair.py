"""Closes gaps: all of them when a person asks, and only those that are due when nobody did."""

from collections.abc import Callable, Sequence

from ksp_pipeline.backfill.policy import RepairPolicy
from ksp_pipeline.backfill.result import Result
from ksp_pipeline.errors import EndpointError
from ksp_pipeline.ingest.fetcher import Fetcher, Progress
from ksp_pipeline.ingest.history import History
from ksp_pipeline.ingest.mend import Mender
from ksp_pipeline.ingest.proof import Proof
from ksp_pipeline.raw.slots import EVERY_SLOT, MAX_SLOT, SlotRange, intersect, subtract, union
from ksp_pipeline.store.coverage import Gap
from ksp_pipeline.store.facade import Store
from ksp_pipeline.transport.endpoints import Endpoint
from ksp_pipeline.transport.pool import UNAVAILABLE

_FRONTIER = 300
"""This many slots behind its frontier are the live worker's own to repair."""


def due_gaps(store: Store, policy: RepairPolicy, slots: SlotRange = EVERY_SLOT) -> list[Gap]:
    """Those that automatic repair should try now. It asks no endpoint, and is cheap."""
    store.repairs.set_cap(policy.max_slots)
    live = []
    if (worker := store.workers.latest()) and worker.alive:
        live = [*worker.repairs]
        if worker.frontier is not None:
            recent = max(worker.first_slot or 0, worker.frontier - _FRONTIER)
            live.append(SlotRange(recent, MAX_SLOT))
    return [
        Gap(gap.scope, run)
        for gap in store.repairs.gaps()
        if gap.state == "due"
        for run in subtract(intersect([gap.slots], [slots]), union(live))
    ]


def repair(
    store: Store,
    endpoints: Sequence[Endpoint],
    slots: SlotRange,
    run: str,
    *,
    automatic: RepairPolicy | None = None,
    proof: bool = False,
    processes: int = 1,
    watch: Callable[[Progress], None] = lambda _: None,
) -> Result:
    """The result has a verdict for each gap that was tried. With none, no endpoint is asked.

    With a policy it tries only the gaps that are due, and counts the try against each. Without,
    it tries every gap, parked or not. `proof` fills account scopes from whole blocks.
    """
    if automatic:
        gaps = due_gaps(store, automatic, slots)
        # Counted first, so that a repair that dies is not launched again and again.
        for gap in gaps:
            store.repairs.count_try(gap, automatic.delays)
    else:
        gaps = [
            Gap(gap.scope, run)
            for gap in store.coverage.gaps()
            for run in intersect([gap.slots], [slots])
        ]
    result = Result()
    if not gaps:
        return result
    try:
        with Fetcher(store, endpoints, run, processes=processes, watch=watch) as fetcher:
            result.progress = fetcher.progress
            result.notes += [f"Not used: {problem}" for problem in fetcher.unusable]
            mender = Mender(fetcher, result.causes)
            for part in union(gap.slots for gap in gaps):
                mender.mend(part)
            result.notes += mender.notes()
            # A wider scope goes first, as it may close a narrower one's gaps too.
            for gap in sorted(gaps, key=lambda it: (bool(it.scope.accounts), it.scope.no_votes)):
                _fill(fetcher, gap, proof, result.causes)
    except EndpointError as error:
        if error.code != UNAVAILABLE:
            raise
        result.outage = f"every endpoint is down: {error}"
    result.verdicts = [
        store.coverage.verdict(*gap)
        for gap in gaps
        if store.coverage.spans(gap.scope, "asked", gap.slots) or store.audit.damage(gap.slots)
    ]
    if not automatic and not result.outage:
        for gap in gaps:
            store.repairs.release(gap)
    return result


def _fill(fetcher: Fetcher, gap: Gap, proof: bool, causes: dict[int, str]) -> None:
    store, scope = fetcher.store, gap.scope
    # A damaged slot is a gap even where nobody asked for it, and must not widen what is asked.
    asked = store.coverage.spans(scope, "asked", gap.slots)
    by_blocks = asked
    if scope.accounts and not proof:
        by_blocks = intersect(asked, store.campaigns.proof_asked(scope))
    for slots in by_blocks:
        Proof(fetcher, slots, scope, "repair", causes).acquire()
    for slots in subtract(asked, by_blocks):
        History(fetcher, slots, scope, "repair", causes).acquire()
