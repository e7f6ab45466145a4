"""Signatures that a stream has named, fetched over HTTP."""

import asyncio

from ksp_pipeline.ingest.tasks import TransactionTask
from ksp_pipeline.live.follower import Follower
from ksp_pipeline.live.run import Run, count

_CHARGE = 8 << 10
"""What a waiting signature costs its source's queue, in bytes."""
_REMEMBERED = 20_000


class Hydration:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._turns = asyncio.Semaphore(run.plan.bounds.hydration_concurrency)
        # For speed only: fetching one again would add nothing to the Store.
        self._recent: dict[bytes, asyncio.Future[bool]] = {}

    async def ask(self, follower: Follower, slot: int, signature: bytes) -> None:
        async def hydrate() -> None:
            follower.counters.hydrations_asked += 1
            if shared := self._recent.get(signature):
                found = await asyncio.shield(shared)
            else:
                shared = self._recent[signature] = asyncio.get_running_loop().create_future()
                if len(self._recent) > _REMEMBERED:
                    del self._recent[next(iter(self._recent))]
                shared.set_result(found := await self._fetch(follower, slot, signature))
                if not found:
                    self._recent.pop(signature, None)
            follower.counters.hydrations_done += found
            follower.counters.hydrations_missing += not found

        await follower.enqueue(_CHARGE, hydrate)

    async def _fetch(self, follower: Follower, slot: int, signature: bytes) -> bool:
        """One that is not found needs no retry: its slot is yet to be proven or attested."""
        run, frontier = self._run, self._run.frontier
        async with self._turns:
            if frontier.first <= slot <= frontier.reached and not frontier.missing_in(slot, slot):
                return True
            if run.stopping:
                return False
            outcome = await run.commit(TransactionTask(signature, "live", run.plan.scope, slot))
        if isinstance(outcome, list):
            count(follower.counters, outcome)
        return isinstance(outcome, list)
