"""The rungs of repair that use HTTP: blocks, then single transactions. All of it is bounded."""

import asyncio
import logging
from dataclasses import dataclass
from functools import partial

from ksp_pipeline.errors import EndpointError
from ksp_pipeline.ingest.fetcher import Fetcher
from ksp_pipeline.ingest.history import History
from ksp_pipeline.ingest.members import MembersTask
from ksp_pipeline.ingest.proof import Proof
from ksp_pipeline.live.run import Run, count
from ksp_pipeline.live.tasks import Tasks
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.snapshots import Counters

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Gap:
    slots: SlotRange
    routine: bool
    started: bool = False
    active: bool = False


class Repair:
    def __init__(self, run: Run, tasks: Tasks) -> None:
        self.counters = Counters()
        self._run = run
        self._bounds = run.plan.bounds
        self._tasks = tasks
        self._open: list[_Gap] = []
        self._turns = asyncio.Semaphore(self._bounds.repair_concurrency)

    @property
    def active(self) -> list[SlotRange]:
        return [gap.slots for gap in self._open if gap.active]

    def given_up(self, slots: SlotRange) -> bool:
        return slots.last <= self._run.frontier.due and not any(
            gap.slots.first <= slots.last and slots.first <= gap.slots.last for gap in self._open
        )

    def open(self, slots: SlotRange, routine: bool) -> None:
        """`routine` slots were never going to be proven by a source, so they count as no gap."""
        bounds = self._bounds
        if self._open and not (last := self._open[-1]).started:
            joined = SlotRange(last.slots.first, slots.last)
            if last.slots.last + 1 == slots.first and joined.size <= bounds.repair_width:
                last.slots = joined
                return
        gap = _Gap(slots, routine)
        self.counters.gaps_detected += not routine
        if slots.size > bounds.repair_width:
            self._give_up(gap, "it is wider than repair_width")
        elif len(self._open) >= bounds.repair_open_gaps:
            self._give_up(gap, "repair_open_gaps are open already")
        else:
            self._open.append(gap)
            self._tasks.spawn(self._repair(gap))

    async def _repair(self, gap: _Gap) -> None:
        run, bounds = self._run, self._bounds
        for tries in range(1, bounds.repair_tries + 1):
            async with self._turns:
                gap.started = gap.active = True
                attempt = partial(self._attempt, gap.slots, tries == bounds.repair_tries)
                try:
                    cause = await run.acquire(run.fetcher, attempt, partial(count, self.counters))
                except EndpointError as error:
                    cause = str(error)
                gap.active = False
            if not cause or tries == bounds.repair_tries:
                break
            await asyncio.sleep(bounds.repair_delay * tries)
        self._open.remove(gap)
        if cause:
            self._give_up(gap, cause)
        elif not gap.routine:
            self.counters.gaps_repaired += 1
            log.info("repaired slots %s", gap.slots)

    def _attempt(self, slots: SlotRange, last_try: bool, fetcher: Fetcher) -> str | None:
        """Returns why slots are still missing."""
        plan, coverage = self._run.plan, fetcher.store.coverage
        if not coverage.unsettled(plan.scope, slots):
            return None
        if plan.whole_blocks:
            proof = Proof(fetcher, slots, plan.scope, "repair")
            proof.acquire(ask=False)
            causes = proof.causes
            if last_try:
                self._assemble(slots, fetcher)
        else:
            history = History(fetcher, slots, plan.scope, "repair")
            history.acquire()
            causes = history.causes
        if not (missing := coverage.unsettled(plan.scope, slots)):
            return None
        explained = (cause for slot, cause in sorted(causes.items()) if slot >= missing[0].first)
        return next(explained, "its blocks are disputed, or do not chain")

    def _assemble(self, slots: SlotRange, fetcher: Fetcher) -> None:
        """An unproven run ends in a slot that is known to hold a block. Its link bares the next."""
        scope, coverage = self._run.plan.scope, fetcher.store.coverage
        tried: set[int] = set()
        while ends := {it.last for it in coverage.unproven(scope, slots)} - tried:
            tried |= ends
            list(fetcher.run(MembersTask(slot, scope, "repair") for slot in ends))

    def _give_up(self, gap: _Gap, cause: str) -> None:
        self.counters.gaps_detected += gap.routine
        self.counters.gaps_unresolved += 1
        log.warning("a gap in slots %s stays on record: %s", gap.slots, cause)
