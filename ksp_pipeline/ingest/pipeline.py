"""Runs tasks in one process: threads fetch and parse, and one more commits whatever is ready."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue

from ksp_pipeline.errors import CorruptSegment, KspError
from ksp_pipeline.ingest.allocator import collector_paused, keep_freed_memory
from ksp_pipeline.ingest.tasks import Committed, Context, Outcome, Task
from ksp_pipeline.raw.delivery import Delivery
from ksp_pipeline.store.convergence import Stored
from ksp_pipeline.store.facade import Store

_MOST_TASKS_A_COMMIT = 256
# A commit costs about as much as a hundred transactions, so small answers wait for company.
_FEW_TRANSACTIONS = 200
_LINGER = 0.03
_Produced = tuple[Future[Outcome], list[Delivery]]


class Pipeline:
    """The caller bounds memory, by the number of tasks that it leaves outstanding."""

    def __init__(self, store: Store, context: Context, threads: int) -> None:
        keep_freed_memory()
        self._store = store
        self._context = context
        self._most_threads = threads
        self._threads = 0
        self._tasks: SimpleQueue[tuple[Future[Outcome], Task] | None] = SimpleQueue()
        self._produced: SimpleQueue[_Produced | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._producing: set[Future[Outcome]] = set()
        self._all_produced = threading.Event()
        self._closed = False
        # Daemons, unlike an executor's threads, let a process stop while a request hangs.
        self._committer = threading.Thread(target=self._commit_all, name="ksp-commit", daemon=True)
        self._committer.start()

    def submit(self, task: Task) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        future.set_running_or_notify_cancel()
        self._producing.add(future)
        self._all_produced.clear()
        self._tasks.put((future, task))
        if not self._idle.acquire(blocking=False) and self._threads < self._most_threads:
            self._threads += 1
            threading.Thread(target=self._produce_all, name="ksp-fetch", daemon=True).start()
        return future

    def close(self) -> None:
        """Drops what is outstanding. A commit under way ends by itself, whole or not at all."""
        self._closed = True
        for _ in range(self._threads):
            self._tasks.put(None)
        self._produced.put(None)
        self._committer.join(timeout=5)

    def _produce_all(self) -> None:
        while (item := self._tasks.get()) and not self._closed:
            future, task = item
            try:
                self._produced.put((future, task.produce(self._context)))
            except KspError as error:
                future.set_result(error.with_traceback(None))
            except Exception as error:
                future.set_exception(error)
            self._producing.discard(future)
            if not self._producing:
                self._all_produced.set()
            self._idle.release()

    def _commit_all(self) -> None:
        while first := self._produced.get():
            if sum(len(delivery.transactions) for delivery in first[1]) < _FEW_TRANSACTIONS:
                self._all_produced.wait(_LINGER)
            with ExitStack() as turn, collector_paused():
                turn.enter_context(self._context.turn)
                batch = [first]
                with suppress(Empty):
                    while len(batch) < _MOST_TASKS_A_COMMIT and (
                        more := self._produced.get_nowait()
                    ):
                        batch.append(more)
                if self._closed:
                    return
                self._commit(batch, turn.close)
                del first, batch

    def _commit(self, batch: list[_Produced], end_turn: Callable[[], None]) -> None:
        try:
            everything = [delivery for _, deliveries in batch for delivery in deliveries]
            stored = iter(
                self._store.commit(everything, lambda: self._closed, end_turn) if everything else ()
            )
        except Exception as error:
            for produced in batch:
                if isinstance(error, CorruptSegment) and len(batch) > 1:
                    # One damaged slot must not fail the others.
                    self._commit([produced], end_turn)
                elif isinstance(error, KspError):
                    produced[0].set_result(error.with_traceback(None))
                else:
                    produced[0].set_exception(error)
        else:
            for future, deliveries in batch:
                future.set_result([_committed(delivery, next(stored)) for delivery in deliveries])


def _committed(delivery: Delivery, stored: Stored) -> Committed:
    header, source = delivery.block and delivery.block.header, delivery.provenance
    return Committed(
        delivery.slot,
        header.parent_slot if header else None,
        header.blockhash if header else None,
        source.endpoint,
        source.reply_bytes,
        len(delivery.transactions),
        *stored,
    )
