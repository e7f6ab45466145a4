"""Signatures that a stream has named, fetched over HTTP.

Those of one slot go together. Each write reads the slot's earlier deliveries, so one delivery for
each transaction would take time as the square of their number.
"""

import asyncio
from dataclasses import dataclass, field

from ksp_pipeline.ingest.members import NamedTask
from ksp_pipeline.live.follower import Follower
from ksp_pipeline.live.run import Run, count

_CHARGE = 8 << 10
"""What a waiting signature costs its source's queue, in bytes."""
_REMEMBERED = 20_000
_LARGEST_BATCH = 128
_LINGER = 0.02


@dataclass
class _Batch:
    signatures: list[bytes] = field(default_factory=list)
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    open: bool = True


class Hydration:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._turns = asyncio.Semaphore(run.plan.bounds.hydration_concurrency)
        # For speed only: fetching one again would add nothing to the Store.
        self._recent: dict[bytes, None] = {}
        self._latest: dict[Follower, tuple[int, _Batch]] = {}

    async def ask(self, follower: Follower, slot: int, signature: bytes) -> None:
        async def hydrate() -> None:
            if signature in self._recent:
                return
            self._recent[signature] = None
            if len(self._recent) > _REMEMBERED:
                del self._recent[next(iter(self._recent))]
            batch = self._batch(follower, slot)
            batch.signatures.append(signature)
            await batch.ended.wait()

        await follower.enqueue(_CHARGE, hydrate)

    def _batch(self, follower: Follower, slot: int) -> _Batch:
        latest, batch = self._latest.get(follower, (None, None))
        if not (batch and latest == slot and batch.open and len(batch.signatures) < _LARGEST_BATCH):
            self._latest[follower] = slot, (batch := _Batch())
            self._run.commits.spawn(self._fetch(follower, slot, batch))
        return batch

    async def _fetch(self, follower: Follower, slot: int, batch: _Batch) -> None:
        """One that is not found needs no retry: its slot is yet to be proven or attested."""
        run, frontier, counters = self._run, self._run.frontier, follower.counters
        try:
            await asyncio.sleep(_LINGER)
            async with self._turns:
                batch.open = False
                in_reach = frontier.first <= slot <= frontier.reached
                if run.stopping or (in_reach and not frontier.missing_in(slot, slot)):
                    return
                counters.hydrations_asked += len(batch.signatures)
                outcome = await run.commit(NamedTask(slot, batch.signatures, run.plan.scope))
            committed = outcome if isinstance(outcome, list) else []
            count(counters, committed)
            found = sum(it.transactions for it in committed)
            counters.hydrations_done += found
            counters.hydrations_missing += len(batch.signatures) - found
        finally:
            batch.ended.set()
