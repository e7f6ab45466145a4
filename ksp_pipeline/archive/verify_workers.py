"""Checks runs of slots on every core, and gives the results in order."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

from ksp_pipeline.archive.selection import keeps
from ksp_pipeline.errors import KspError
from ksp_pipeline.ingest.allocator import keep_freed_memory
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.raw.wire import all_verify
from ksp_pipeline.store.audit import Finding
from ksp_pipeline.store.facade import Store

_FEW_RUNS = 3
"""No more than this many are done before a process could start."""


class Checked(NamedTuple):
    slots: SlotRange
    variants: int
    entries: list[bytes]
    """What the digest takes of each canonical transaction in the scope: its slot and its hash."""
    findings: list[Finding]
    unsigned: list[tuple[int, bytes]]
    """The slot and the identity of each canonical that has a signature that does not verify."""


def check_runs(
    store: Store, slots: SlotRange, scope: Scope, signatures: bool, processes: int
) -> Iterator[Checked]:
    runs = store.audit.runs(slots)
    head = list(islice(runs, _FEW_RUNS + 1))
    if processes == 1 or len(head) <= (1 if signatures else _FEW_RUNS):
        yield from (_check(store, run, scope, signatures) for run in chain(head, runs))
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start_worker)
    coming: deque[Future[Checked]] = deque()
    try:
        for run in chain(head, runs):
            # A worker inherits the mask, which keeps the terminal's Ctrl-C for the parent.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            try:
                coming.append(pool.submit(_check_at, store.url, run, scope, signatures))
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            if len(coming) > 2 * processes:
                yield coming.popleft().result()
        yield from (future.result() for future in coming)
    except BrokenProcessPool:
        raise KspError("a worker process ended unexpectedly: run it again") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _check(store: Store, run: SlotRange, scope: Scope, signatures: bool) -> Checked:
    variants, entries, findings, unsigned = 0, [], [], []
    for found in store.audit.inspect(run):
        listed, prefix = found.listed(), found.slot.to_bytes(8)
        variants += len(found.members)
        findings += [Finding(found.slot, kind) for kind in sorted(found.damage)]
        entries += [prefix + it.hash for it in listed if not scope.filtered or keeps(scope, it)]
        if signatures:
            unsigned += [(found.slot, it.signature) for it in listed if not all_verify(it.wire)]
    return Checked(run, variants, entries, findings, unsigned)


_open_once = cache(Store)


def _check_at(url: str, run: SlotRange, scope: Scope, signatures: bool) -> Checked:
    return _check(_open_once(url), run, scope, signatures)


def _start_worker() -> None:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    keep_freed_memory()
    # Transactions leave no cycles behind.
    gc.set_threshold(200_000)
