"""What the parts of one running worker share, and their two ways into the Store."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Self, TypeVar

from ksp_pipeline.errors import BadData, EndpointError, KspError, StoreUnavailable
from ksp_pipeline.ingest.fetcher import Fetcher, Progress
from ksp_pipeline.ingest.tasks import Committed, Outcome, Task
from ksp_pipeline.live.frontier import Frontier
from ksp_pipeline.live.gate import Gate
from ksp_pipeline.live.plan import Plan
from ksp_pipeline.live.tasks import Tasks, in_thread
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.snapshots import Counters

T = TypeVar("T")


class SharedFetcher(Fetcher):
    """Lends its pool and its processes to several callers, each of which can be stopped alone."""

    _submitted: Callable[[Future[Outcome]], None] | None = None

    async def entered(self) -> Self:
        cancelled = threading.Event()

        def enter() -> None:
            self.__enter__()
            if cancelled.is_set():
                self.__exit__()

        try:
            await in_thread(enter)
        except asyncio.CancelledError:
            cancelled.set()
            self.__exit__()
            raise
        return self

    def lend(self, watch: Callable[[], None], submitted: Callable[[Future[Outcome]], None]) -> Self:
        lent = copy(self)
        lent.progress = Progress()
        lent._watch = lambda _: watch()
        lent._submitted = submitted
        return lent

    def submit(self, task: Task) -> Future[Outcome]:
        self._watch(self.progress)
        future = super().submit(task)
        if self._submitted:
            self._submitted(future)
        return future


@dataclass
class Run:
    store: Store
    plan: Plan
    fetcher: SharedFetcher
    gate: Gate
    frontier: Frontier
    commits: Tasks
    """Work that was admitted. A stop waits for it, for a while."""
    stopping: bool = False
    commit_seconds: deque[float] = field(default_factory=lambda: deque(maxlen=1_000))

    async def commit(self, task: Task) -> list[Committed] | BadData | EndpointError:
        """Keeps the task for as long as the Store is unavailable."""

        async def attempt() -> list[Committed] | BadData | EndpointError:
            outcome = await asyncio.wrap_future(self.fetcher.submit(task))
            if isinstance(outcome, list | BadData | EndpointError):
                return outcome
            raise outcome

        return await self.gate.persist(attempt)

    async def acquire(
        self,
        fetcher: SharedFetcher,
        work: Callable[[Fetcher], T],
        committed: Callable[[list[Committed]], None],
    ) -> T:
        """Runs a blocking acquisition, again from its start if the Store goes away.

        Once cancelled it submits nothing more; what it has submitted is still drained and counted.
        """
        loop, cancelled = asyncio.get_running_loop(), threading.Event()

        def watch() -> None:
            if cancelled.is_set():
                raise EndpointError("the request was stopped", "stopped")
            if cause := not self.gate.is_open and self.gate.blocked_by:
                raise StoreUnavailable(cause)

        async def follow(future: Future[Outcome]) -> None:
            outcome = await asyncio.wrap_future(future)
            if isinstance(outcome, StoreUnavailable):
                self.gate.shut(outcome)
            elif not isinstance(outcome, KspError):
                committed(outcome)

        def submitted(future: Future[Outcome]) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(lambda: self.commits.spawn(follow(future)))

        try:
            return await self.gate.persist(
                lambda: in_thread(lambda: work(fetcher.lend(watch, submitted)))
            )
        finally:
            cancelled.set()

    async def poll_tip(self) -> None:
        poll = partial(self.fetcher.pool.tip, self.frontier.tip + 1)
        with suppress(EndpointError):
            self.frontier.saw(await self.gate.persist(partial(in_thread, poll)))

    def timed(self, received_at: float) -> None:
        self.commit_seconds.append(time.time() - received_at)


def count(counters: Counters, outcome: list[Committed]) -> None:
    counters.blocks += any(it.parent_slot is not None for it in outcome)
    for it in outcome:
        counters.full_material += it.transactions
        counters.new_entities += it.new_transactions
        counters.repeated_entities += it.transactions - it.new_transactions
        counters.new_observations += it.transactions * it.observed
        counters.repeated_observations += it.transactions * (not it.observed)
        counters.unresolved_content_conflict_count += it.opened_cases
        counters.auto_resolved_conflict_count += it.auto_resolved
        counters.canonical_promotion_count += it.promotions
