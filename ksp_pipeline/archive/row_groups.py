"""Writes one Parquet file, whose row groups are encoded on every core."""

from collections.abc import Iterator
from functools import partial
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ksp_pipeline.archive.columns import SCHEMA, batches
from ksp_pipeline.archive.cores import on_every_core
from ksp_pipeline.archive.files import write_summed
from ksp_pipeline.archive.selection import select
from ksp_pipeline.archive.stitching import stitched
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.pages import Holes

_PAGES_A_TASK = 2
_FEW_TASKS = 3
_ROW_GROUP_BYTES = 64 << 20
# Statistics cost much on the bulky columns, and save nothing there.
_NARROW = ["slot", "index", "block_time", "version", "vote", "success", "fee", "compute_units"]
_REPETITIVE = [*_NARROW, "accounts.list.element", "logs.list.element"]


class Written(NamedTuple):
    transactions: int
    holes: Holes
    sha256: str


class _Part(NamedTuple):
    transactions: int
    holes: Holes
    parquet: bytes


def write_file(
    store: Store, runs: list[SlotRange], scope: Scope, file: BinaryIO, processes: int
) -> Written:
    parts: Iterator[_Part]
    if scope.accounts:
        # It may keep next to nothing of a page, so its row groups gather many.
        parts = (part for run in runs for part in _parts(store, run, scope))
    else:
        tasks = (it for run in runs for it in store.reads.runs(run, _PAGES_A_TASK))
        done = on_every_core(partial(_all_parts, scope), store, tasks, processes, _FEW_TASKS)
        parts = (part for its in done for part in its)
    counts, holes = [], []

    def files() -> Iterator[bytes]:
        for part in parts:
            counts.append(part.transactions)
            holes.append(part.holes)
            yield part.parquet

    sha256 = write_summed(file, stitched(_encoded([]), files()))
    return Written(sum(counts), Holes.joined(holes), sha256)


def _all_parts(scope: Scope, store: Store, run: SlotRange) -> list[_Part]:
    return list(_parts(store, run, scope))


def _parts(store: Store, run: SlotRange, scope: Scope) -> Iterator[_Part]:
    holes, group, size = [], [], 0
    for selection in select(store, run, scope):
        holes.append(selection.holes)
        for batch in batches(selection):
            group.append(batch)
            size += batch.get_total_buffer_size()
        if size >= _ROW_GROUP_BYTES or selection.slots.last == run.last:
            yield _Part(sum(map(len, group)), Holes.joined(holes), _encoded(group))
            holes, group, size = [], [], 0


def _encoded(group: list[pa.RecordBatch]) -> bytes:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        SCHEMA,
        compression="zstd",
        compression_level=1,
        use_dictionary=_REPETITIVE,
        write_statistics=_NARROW,
        write_page_index=False,
    ) as writer:
        if group:
            writer.write_table(pa.Table.from_batches(group))
    return bytes(sink.getvalue())
