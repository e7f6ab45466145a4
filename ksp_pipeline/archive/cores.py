"""Works through runs of slots on every core, and gives the results in order."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from itertools import chain, islice
from typing import TypeVar

from ksp_pipeline.errors import KspError
from ksp_pipeline.ingest.allocator import tune_for_reading
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.facade import Store

T = TypeVar("T")
Work = Callable[[Store, SlotRange], T]


def on_every_core(
    work: Work[T], store: Store, runs: Iterator[SlotRange], processes: int, few: int
) -> Iterator[T]:
    """`work` is pickled. No more than `few` runs are done before a process could start."""
    head = list(islice(runs, few + 1))
    if processes == 1 or len(head) <= few:
        yield from (work(store, run) for run in chain(head, runs))
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start_worker)
    coming: deque[Future[T]] = deque()
    try:
        for run in chain(head, runs):
            # A worker inherits the mask, which keeps the terminal's Ctrl-C for the parent.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            try:
                coming.append(pool.submit(_work_at, work, store.url, run))
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            if len(coming) > 2 * processes:
                yield coming.popleft().result()
        yield from (future.result() for future in coming)
    except BrokenProcessPool:
        raise KspError("a worker process ended unexpectedly: run it again") from None
    finally:
        pool.shutdown(cancel_futures=True)


_open_once = cache(Store)


def _work_at(work: Work[T], url: str, run: SlotRange) -> T:
    return work(_open_once(url), run)


def _start_worker() -> None:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    tune_for_reading()
