"""Spreads tasks over this process and its workers, and counts what they bring."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain, islice
from queue import Empty, SimpleQueue
from typing import Self, TypeVar

from ksp_pipeline.errors import EndpointError, KspError, StoreUnavailable
from ksp_pipeline.ingest.pipeline import Pipeline
from ksp_pipeline.ingest.tasks import Committed, Context, Outcome, Task
from ksp_pipeline.ingest.worker import Setup, Worker
from ksp_pipeline.raw.text import duration
from ksp_pipeline.store.facade import Store
from ksp_pipeline.transport.endpoints import Endpoint
from ksp_pipeline.transport.pool import UNAVAILABLE, Pool

T = TypeVar("T", bound=Task)

_FEW_TASKS = 8
"""No more than this many are done before a worker process could start."""
_BYTES_IN_FLIGHT = 48 << 20
"""Of replies, for each process."""
_FIRST_WINDOW = 3
_STORE_PATIENCE = 60.0
_TICK = 0.5
_LIVE_THREADS = 1024
"""Started on demand, so that a stream's frames never queue behind requests that hang."""


@dataclass
class Progress:
    started: float = field(default_factory=time.monotonic)
    expected_slots: int = 0
    slots: int = 0
    blocks: int = 0
    transactions: int = 0
    new_transactions: int = 0
    new_variants: int = 0
    reply_bytes: int = 0
    paused: str | None = None
    """Why nothing is being written."""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def transactions_per_second(self) -> float:
        return self.transactions / max(self.seconds, 1e-3)

    def describe(self) -> str:
        if self.paused:
            return self.paused
        rate = f"{self.transactions:,} tx, {self.transactions_per_second:,.0f} tx/s"
        if not self.expected_slots:
            return rate
        done = min(self.slots, self.expected_slots)
        left = self.expected_slots - done
        time_left = f", {duration(self.seconds * left / done)} left" if done and left else ""
        return f"{done:,}/{self.expected_slots:,} slots, {rate}{time_left}"

    def add(self, committed: Committed) -> None:
        self.blocks += committed.parent_slot is not None
        self.transactions += committed.transactions
        self.new_transactions += committed.new_transactions
        self.new_variants += committed.new_variants
        self.reply_bytes += committed.reply_bytes


class Fetcher:
    """Entering it checks the endpoints, and fixes the archive's network if that is still open.

    `processes` counts this one, unless it is `live`: that keeps this one free for its sockets.
    `watch` is called at least twice a second while `run` waits; it stops the work by raising.
    """

    def __init__(
        self,
        store: Store,
        endpoints: Sequence[Endpoint],
        run: str,
        *,
        processes: int = 1,
        live: bool = False,
        watch: Callable[[Progress], None] = lambda _: None,
    ) -> None:
        self.store = store
        self.run_id = run
        self.progress = Progress()
        self.unusable: list[EndpointError] = []
        """Why some endpoints failed the check."""
        self._endpoints = list(endpoints)
        self._processes = processes
        self._live = live
        self._watch = watch
        self._threads = min(128, sum(it.limits.concurrency for it in endpoints))
        self._workers: list[Worker] = []
        self._outstanding: Counter[Pipeline | Worker] = Counter()
        self._lock = threading.Lock()
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        store = self.store
        with ExitStack() as exits:
            throttle = store.throttle(live=self._live)
            exits.callback(throttle.close)
            self.pool = Pool(self._endpoints, throttle, store.network, store.genesis_hash)
            exits.callback(self.pool.close)
            self.unusable = self.pool.check()
            assert self.pool.genesis_hash
            store.bind(self.pool.genesis_hash)
            store.ensure_partitions([])  # Fixes the width before a worker can.
            self._pipeline = Pipeline(store, Context(self.pool, self.run_id), self._threads)
            exits.callback(self._pipeline.close)
            exits.callback(self._close_workers)
            if self._live:
                self._start_workers()
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def submit(self, task: Task) -> Future[Outcome]:
        """Never blocks, and bounds nothing. The future cannot be cancelled."""
        with self._lock:
            if not all(worker.alive for worker in self._workers):
                self._start_workers()
            lanes: list[Pipeline | Worker] = [it for it in self._workers if it.ready or self._live]
            lane = min(
                lanes if self._live else [*lanes, self._pipeline], key=self._outstanding.__getitem__
            )
            self._outstanding[lane] += 1
            future = lane.submit(task)

        def finished(_: Future[Outcome]) -> None:
            with self._lock:
                self._outstanding[lane] -= 1

        future.add_done_callback(finished)
        return future

    def run(self, tasks: Iterable[T]) -> Iterator[tuple[T, list[Committed] | EndpointError]]:
        """Each task with its outcome, as they finish, in bounded memory.

        It waits a while for a Store that is unavailable, and raises any other Store error. When
        every endpoint is down it finishes what is under way, and raises that.
        """
        waiting = iter(tasks)
        head = list(islice(waiting, _FEW_TASKS + 1))
        if len(head) > _FEW_TASKS:
            with self._lock:
                self._start_workers()
        waiting = chain(head, waiting)
        done: SimpleQueue[tuple[T, Future[Outcome]]] = SimpleQueue()
        outstanding, reply_bytes, store_down_since = 0, 0.0, None
        outage: EndpointError | None = None

        def start(task: T) -> None:
            self.submit(task).add_done_callback(lambda future: done.put((task, future)))

        while True:
            for task in islice(
                waiting, 0 if outage else max(0, self._window(reply_bytes) - outstanding)
            ):
                start(task)
                outstanding += 1
            if not outstanding:
                break
            self._watch(self.progress)
            try:
                task, future = done.get(timeout=_TICK)
            except Empty:
                self.progress.paused = self.store.disk.pause()
                continue
            self.progress.paused = None
            outcome = future.result()
            if isinstance(outcome, StoreUnavailable):
                store_down_since = store_down_since or time.monotonic()
                if time.monotonic() - store_down_since < _STORE_PATIENCE:
                    time.sleep(_TICK / outstanding)
                    start(task)
                    continue
            outstanding -= 1
            if isinstance(outcome, EndpointError):
                if outcome.code == UNAVAILABLE and not getattr(task, "avoid", None):
                    outage = outcome
            elif isinstance(outcome, KspError):
                raise outcome
            else:
                store_down_since = None
                for committed in outcome:
                    self.progress.add(committed)
                # The largest of late, so that a run of small replies does not open the window wide.
                reply_bytes = max(reply_bytes * 0.98, sum(it.reply_bytes for it in outcome), 1)
            yield task, outcome
        self._watch(self.progress)
        if outage:
            raise outage

    def report(self) -> None:
        """For work beside `run`, so that it too is shown and can be stopped."""
        self._watch(self.progress)

    def _window(self, reply_bytes: float) -> int:
        processes = max(1, sum(worker.ready for worker in self._workers) + (not self._live))
        each = max(2, int(_BYTES_IN_FLIGHT / reply_bytes)) if reply_bytes else _FIRST_WINDOW
        return min(each * processes, 2 * self._threads + processes)

    def _start_workers(self) -> None:
        for worker in [it for it in self._workers if not it.alive]:
            self._workers.remove(worker)
            threading.Thread(target=worker.close, daemon=True).start()
        threads = _LIVE_THREADS if self._live else -(-self._threads // self._processes)
        setup = Setup(
            self.store.url, self._endpoints, self.pool.floors, self.run_id, self._live, threads
        )
        while len(self._workers) < self._processes - (not self._live):
            self._workers.append(Worker(setup))

    def _close_workers(self) -> None:
        self.pool.close()
        while self._workers:
            self._workers.pop().close()
