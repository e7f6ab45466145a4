"""The sources, the repairs and the frontier of a running worker, and what they add up to."""

import time
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from functools import partial
from typing import Any

from msgspec.structs import astuple, replace

from ksp_pipeline.errors import EndpointError
from ksp_pipeline.live import websocket
from ksp_pipeline.live.continuity import Continuity
from ksp_pipeline.live.follower import Follower
from ksp_pipeline.live.hydration import Hydration
from ksp_pipeline.live.plan import KINDS
from ksp_pipeline.live.polling import Poller
from ksp_pipeline.live.repair import Repair
from ksp_pipeline.live.run import Run
from ksp_pipeline.live.tasks import Tasks
from ksp_pipeline.raw.slots import describe
from ksp_pipeline.store.snapshots import Counters, Health, Snapshot, SourceSnapshot

_GAPS_SHOWN = 16
_RATE_SNAPSHOTS = 10


class Crew:
    def __init__(self, run: Run, tasks: Tasks, exits: ExitStack) -> None:
        """`tasks` are those that admit work; a stop cancels them at once."""
        self._run = run
        self._exits = exits
        feeds = sorted(run.plan.feeds, key=lambda it: it.source.priority)
        self.followers = [Follower(run, feed) for feed in feeds]
        self._hydration = Hydration(run)
        self._repair = Repair(run, tasks)
        self.continuity = Continuity(run, self.followers, self._repair)
        self._stored = deque([(time.monotonic(), 0)], _RATE_SNAPSHOTS)
        for follower in self.followers:
            tasks.spawn(self._follow(follower))
        tasks.spawn(self.continuity.watch_tip())
        tasks.spawn(self.continuity.keep())

    def describe(self, snapshot: Snapshot) -> Snapshot:
        frontier, counters = self._run.frontier, self._counters()
        now, (then, stored) = time.monotonic(), self._stored[0]
        self._stored.append((now, counters.new_entities))
        seconds = sorted(self._run.commit_seconds)
        sources = [self._describe_source(it, snapshot.alive) for it in self.followers]
        health, activity = self._health()
        return replace(
            snapshot,
            health=health,
            activity=activity,
            first_slot=frontier.first,
            tip=frontier.tip,
            frontier=frontier.asked,
            complete_to=frontier.complete_to,
            lag_slots=frontier.tip - frontier.reached,
            lag_seconds=round(frontier.lag_seconds, 3),
            transactions_per_second=round((counters.new_entities - stored) / (now - then), 1),
            commit_seconds_p50=round(seconds[len(seconds) // 2], 4) if seconds else None,
            commit_seconds_p99=round(seconds[len(seconds) * 99 // 100], 4) if seconds else None,
            repairs=self._repair.active if snapshot.alive else [],
            gaps=self.continuity.gaps[:_GAPS_SHOWN],
            open_cases=frontier.open_cases,
            counters=counters,
            sources=sources,
        )

    async def _follow(self, follower: Follower) -> None:
        await follower.follow(self._reader(follower), partial(self._covered, follower))
        if follower.source.required or all(it.state == "Failed" for it in self.followers):
            assert follower.error
            raise EndpointError(
                f"source {follower.source.id}: {follower.error}", follower.error.code
            )

    def _reader(self, follower: Follower) -> Callable[[], Coroutine[Any, Any, None]]:
        if follower.feed.polled:
            poller = Poller(follower)
            self._exits.callback(poller.close)
            return poller.read
        if KINDS[follower.source.kind].protocol == "grpc":
            # gRPC's runtime is slow to load, and starts threads of its own.
            from ksp_pipeline.live.yellowstone import YellowstoneReader

            return YellowstoneReader(follower).read
        if follower.proves:
            return partial(websocket.read_blocks, follower)
        return partial(websocket.discover, follower, self._hydration)

    def _covered(self, follower: Follower) -> bool:
        """An alternative stands by while a source that goes before it works."""

        def rank(it: Follower) -> tuple[int, bool]:
            return it.source.priority, it.source.role == "alternative"

        return follower.source.role == "alternative" and any(
            rank(it) < rank(follower) and not it.error for it in self.followers
        )

    def _counters(self) -> Counters:
        """The worker's gaps are those that reached HTTP repair; a source's are its own."""
        own = self._repair.counters
        every = map(astuple, [own, *(it.counters for it in self.followers)])
        return replace(
            Counters(*map(sum, zip(*every, strict=True))),
            gaps_detected=own.gaps_detected,
            gaps_repaired=own.gaps_repaired,
            gaps_unresolved=own.gaps_unresolved,
        )

    def _health(self) -> tuple[Health, str]:
        run, frontier = self._run, self._run.frontier
        if cause := run.gate.blocked_by or run.store.disk.pause():
            return "Blocked", f"waiting for the Store: {cause}"
        down = [it for it in self.followers if it.error]
        troubles = [f"source {it.source.id}: {it.error}" for it in down]
        if gaps := self.continuity.gaps:
            troubles.append(f"gaps: {describe(gaps, 3)}")
        if frontier.lag_seconds > run.plan.bounds.stall_timeout:
            troubles.append("it is behind the chain")
        if frontier.open_cases:
            troubles.append("cases are open: see `ksp conflicts list`")
        if len(down) == len(self.followers) or any(it.source.required for it in down):
            return "Unhealthy", "; ".join(troubles)
        return ("Degraded", "; ".join(troubles)) if troubles else ("Healthy", "following the chain")

    def _describe_source(self, follower: Follower, alive: bool) -> SourceSnapshot:
        source, run = follower.source, self._run
        health: Health = "Healthy"
        if follower.error:
            health = "Unhealthy"
        elif run.gate.blocked_by:
            health = "Blocked"
        elif follower.gaps or follower.lags:
            health = "Degraded"
        return SourceSnapshot(
            id=source.id,
            kind=source.kind,
            role=source.role,
            priority=source.priority,
            required=source.required,
            state=follower.state if alive or follower.state == "Failed" else "Stopped",
            health=health,
            continuity=follower.continuity,
            error=follower.error.code if follower.error else None,
            slot=follower.slot,
            lag_slots=None if follower.slot is None else max(0, run.frontier.tip - follower.slot),
            queued_bytes=follower.queued_bytes,
            counters=replace(follower.counters),
        )
