"""The reader of `http-blocks`, and of address history: poll the tip, fetch what is new."""

import asyncio
import time
from functools import partial

from ksp_pipeline.ingest.fetcher import Fetcher
from ksp_pipeline.ingest.history import History
from ksp_pipeline.ingest.proof import Proof
from ksp_pipeline.ingest.tasks import Committed
from ksp_pipeline.live.follower import Follower
from ksp_pipeline.live.run import SharedFetcher, count
from ksp_pipeline.live.tasks import in_thread
from ksp_pipeline.raw.slots import SlotRange

_BLOCKS_A_BATCH = 256
_HISTORY_INTERVALS = 4
"""A poll of address history costs requests for each account, even when nothing is new."""


class Poller:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._run = run = follower.run
        self._blocks = run.plan.whole_blocks
        self._own: SharedFetcher | None = None
        self._shares = list(follower.feed.polled) == run.plan.endpoints

    def close(self) -> None:
        if self._own:
            self._own.__exit__()

    async def read(self) -> None:
        follower, run, frontier = self._follower, self._run, self._run.frontier
        bounds = run.plan.bounds
        pause = bounds.poll_interval * (1 if self._blocks else _HISTORY_INTERVALS)
        fetcher = run.fetcher if self._shares else await self._own_fetcher()
        while True:
            poll = partial(fetcher.pool.tip, follower.position + 1)
            tip = await run.gate.persist(partial(in_thread, poll))
            follower.signal(0)
            follower.confirmed_once = True
            frontier.saw(tip)
            if self._shares:
                frontier.tip_polled_at = time.monotonic()
            if tip <= follower.position:
                await asyncio.sleep(pause)
                continue
            # After a long absence, what others have stored is not fetched again.
            first = max(follower.position, min(frontier.complete_to, tip - bounds.repair_width)) + 1
            slots = SlotRange(first, min(tip, first + _BLOCKS_A_BATCH - 1) if self._blocks else tip)
            follower.polling = True
            try:
                missing = await run.acquire(fetcher, partial(self._fetch, slots), self._committed)
            finally:
                follower.polling = False
            follower.advance(slots.last, missing)
            if missing != [slots]:
                follower.moved(slots.last)
            if slots.last == tip:
                await asyncio.sleep(pause)

    def _fetch(self, slots: SlotRange, fetcher: Fetcher) -> list[SlotRange]:
        scope = self._run.plan.scope
        if self._blocks:
            refetch = self._follower.source.role == "redundant"
            Proof(fetcher, slots, scope, "live").acquire(refetch=refetch, ask=False)
        else:
            History(fetcher, slots, scope, "live").acquire()
        return fetcher.store.coverage.unsettled(scope, slots)

    def _committed(self, outcome: list[Committed]) -> None:
        follower = self._follower
        count(follower.counters, outcome)
        for committed in outcome:
            follower.counters.received_bytes += committed.reply_bytes
            follower.moved(committed.slot)
        # Address history is read newest first.
        follower.stirred()

    async def _own_fetcher(self) -> SharedFetcher:
        """Endpoints of its own need a pool of their own, and so processes too."""
        if not self._own:
            run, endpoints = self._run, self._follower.feed.polled
            fetcher = SharedFetcher(
                run.store, endpoints, run.fetcher.run_id, processes=run.plan.processes, live=True
            )
            self._own = await run.gate.persist(fetcher.entered)
        return self._own
