"""Moves the frontier, and hands to repair what no source is going to bring.

The order of repair follows from waiting. For `repair_delay`, a missing slot is left to a replay and
to the other sources. Only what the Store still lacks after that is asked of HTTP.
"""

import asyncio
import time

from ksp_pipeline.live.follower import Follower
from ksp_pipeline.live.repair import Repair
from ksp_pipeline.live.run import Run
from ksp_pipeline.raw.slots import SlotRange


class Continuity:
    def __init__(self, run: Run, followers: list[Follower], repair: Repair) -> None:
        self._run = run
        self._frontier = run.frontier
        self._followers = followers
        self._repair = repair

    @property
    def routine(self) -> bool:
        """No source is meant to prove slots, so every slot goes through repair."""
        return not any(it.proves and it.state != "Standby" for it in self._followers)

    @property
    def gaps(self) -> list[SlotRange]:
        return self._frontier.missing_in(self._frontier.first, self._frontier.asked)

    async def watch_tip(self) -> None:
        """A stream that is slow or silent says nothing of how far the chain has gone."""
        run, frontier = self._run, self._frontier
        interval = run.plan.bounds.repair_delay / 2
        while True:
            await asyncio.sleep(interval)
            if time.monotonic() - frontier.tip_polled_at >= interval:
                await run.poll_tip()

    async def keep(self) -> None:
        frontier, bounds = self._frontier, self._run.plan.bounds
        handed_at = 0.0
        while True:
            await asyncio.sleep(min(bounds.snapshot_interval, bounds.repair_delay))
            await self._run.gate.opened()
            # Taken before the survey, so that what commits meanwhile is not mistaken for a gap.
            due, routine = self._due(), self.routine
            surveyed = await self._survey()
            # However few the slots, a listing or a proof costs several requests.
            if not routine or time.monotonic() - handed_at >= bounds.repair_delay / 2:
                for slots in frontier.missing_in(frontier.due + 1, due):
                    self._repair.open(slots, routine)
                frontier.due, handed_at = max(frontier.due, due), time.monotonic()
            for follower in self._followers:
                follower.review_gaps(surveyed, self._repair.given_up)
            if routine:
                due = min(due, frontier.tip_before(2 * bounds.repair_delay))
            await self._ask(max(due, frontier.complete_to))

    async def close(self) -> None:
        """After the drain: what is missing behind the last settled slot goes on record."""
        await self._survey()
        await self._ask(self._frontier.reached)

    def _due(self) -> int:
        due = self._frontier.tip_before(self._run.plan.bounds.repair_delay)
        # When the leading source waits for this side, repair would only fetch its queue again.
        provers = [(it.position, it.busy) for it in self._followers if it.proves]
        position, busy = max(provers, default=(0, False))
        return min(due, position) if busy else due

    async def _survey(self) -> int:
        store, frontier = self._run.store, self._frontier
        slots = SlotRange(frontier.first, frontier.tip)
        if slots.size > 0:
            missing, frontier.open_cases = await self._run.gate.query(
                lambda: (
                    store.coverage.unsettled(self._run.plan.scope, slots),
                    store.cases.count_open(slots),
                )
            )
            frontier.surveyed(slots.last, missing)
        return slots.last

    async def _ask(self, last: int) -> None:
        run, frontier = self._run, self._frontier
        if last > frontier.asked:
            slots = SlotRange(frontier.asked + 1, last)
            await run.gate.query(lambda: run.store.coverage.ask(run.plan.scope, slots))
            frontier.asked = last
