"""The Parquet export: a folder with one file a partition, and a manifest.

A file is named for its partition alone, so no two can hold the same slot and replacing one is a
single rename. It holds every range of that partition that was ever exported to the folder.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ksp_pipeline.archive.columns import SCHEMA, tables
from ksp_pipeline.archive.files import checksum, locked, replacing
from ksp_pipeline.archive.manifest import NAME, File, Layout, Manifest, editing, read_manifest
from ksp_pipeline.archive.selection import ahead, select
from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange, intersect, subtract, union
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.pages import Holes

_Outcome = Literal["written", "unchanged", "kept"]
_VERSION = 1
_ROW_GROUP_BYTES = 32 << 20
# Dictionaries and statistics cost much on the bulky columns, and save nothing there.
_NARROW = ["slot", "index", "block_time", "version", "vote", "success", "fee", "compute_units"]


class ParquetExport(NamedTuple):
    files: dict[str, File]
    """Of the partitions that the range touches, by name."""
    written: list[str]
    kept: list[str]
    """Left as they were, since they hold slots that the Store now lacks."""
    holes: Holes

    @property
    def transactions(self) -> int:
        return sum(file.transactions for file in self.files.values())


class _Poorer(Exception):
    """The new file would lack slots that the old one holds."""


def export_parquet(store: Store, slots: SlotRange, scope: Scope, folder: Path) -> ParquetExport:
    """Safe to run again, and beside other exports to the same folder."""
    width = store.partition_width
    layout = Layout(
        _VERSION, store.network, scope.id, scope.no_votes, sorted(scope.accounts), width
    )
    if folder.is_file():
        raise UsageError(f"{folder} is a file: a Parquet export is a folder")
    folder.mkdir(parents=True, exist_ok=True)
    with editing(folder, layout) as manifest:
        if any(folder.glob("*.parquet")) and not (folder / NAME).exists():
            raise UsageError(f"{folder} holds Parquet files but no manifest: use another folder")
    holes = []
    names: dict[_Outcome, list[str]] = defaultdict(list)
    for piece, held in store.reads.pieces(slots, width):
        if held:
            name = _name(piece.first, width)
            with locked(folder / f".{name}.lock"):
                found, outcome = _export_piece(store, piece, scope, folder / name, layout)
            names[outcome].append(name)
        else:
            found = _record_empty(store, piece, scope, folder, layout)
        holes.append(found)
    manifest = read_manifest(folder, layout)
    files = {name: it for name, it in manifest.files.items() if intersect(it.slots, [slots])}
    return ParquetExport(files, names["written"], names["kept"], Holes.joined(holes))


def _export_piece(
    store: Store, piece: SlotRange, scope: Scope, path: Path, layout: Layout
) -> tuple[Holes, _Outcome]:
    manifest = read_manifest(path.parent, layout)
    old = manifest.files.get(path.name)
    runs = union([piece, *(old.slots if old else ())])
    holds = intersect(manifest.complete, old.slots) if old and _intact(path, old) else []
    archive, sequence = store.reads.archive_id, store.activity.totals().sequence
    if (
        old
        and not subtract([piece], holds)
        and old.archive == archive
        and not store.reads.changed(old.sequence, old.slots)
    ):
        return Holes(attested=intersect(manifest.attested, [piece])), "unchanged"
    try:
        with replacing(path) as file:
            transactions, holes = _write(store, runs, scope, file)
            if intersect(holes.missing, holds):
                raise _Poorer
    except _Poorer:
        lacking = subtract([piece], holds)
        with editing(path.parent, layout) as manifest:
            manifest.missing = subtract(union(manifest.missing + lacking), manifest.complete)
        return holes if lacking else replace(holes, pruned=[]), "kept"
    entry = File(runs, transactions, path.stat().st_size, checksum(path), archive, sequence)
    with editing(path.parent, layout) as manifest:
        manifest.files[path.name] = entry
        _cover(manifest, runs, holes)
    return holes.within(piece), "written"


def _record_empty(
    store: Store, piece: SlotRange, scope: Scope, folder: Path, layout: Layout
) -> Holes:
    """Slots that the Store holds nothing of. After a prune, the folder may."""
    holes = store.reads.holes(piece, scope)
    # Whatever was committed since these slots were found empty is not in the folder.
    late = [part for part, held in store.reads.pieces(piece, layout.partition_width) if held]
    holes = replace(holes, gaps=union(holes.gaps + late))
    files = read_manifest(folder, layout).files
    broken = [
        run
        for name, it in files.items()
        if intersect(it.slots, [piece]) and not _intact(folder / name, it)
        for run in it.slots
    ]
    with editing(folder, layout) as manifest:
        holds = subtract(manifest.complete, union(broken))
        _cover(manifest, subtract([piece], holds), holes)
    return replace(holes, pruned=subtract(holes.pruned, holds))


def _write(store: Store, runs: list[SlotRange], scope: Scope, file: BinaryIO) -> tuple[int, Holes]:
    holes = []

    def row_groups() -> Iterator[pa.Table]:
        group = []
        for run in runs:
            for found, table in tables(select(store, run, scope)):
                holes.append(found)
                group += table.to_batches()
                if sum(batch.get_total_buffer_size() for batch in group) >= _ROW_GROUP_BYTES:
                    yield pa.Table.from_batches(group)
                    group = []
        if group:
            yield pa.Table.from_batches(group)

    transactions = 0
    with pq.ParquetWriter(
        file,
        SCHEMA,
        compression="zstd",
        compression_level=1,
        use_dictionary=_NARROW,
        write_statistics=_NARROW,
        write_batch_size=256,
    ) as writer:
        for table in ahead(row_groups()):
            writer.write_table(table)
            transactions += len(table)
    return transactions, Holes.joined(holes)


def _cover(manifest: Manifest, runs: list[SlotRange], holes: Holes) -> None:
    whole = subtract(runs, holes.missing)
    manifest.complete = union(subtract(manifest.complete, runs) + whole)
    manifest.attested = union(subtract(manifest.attested, runs) + intersect(holes.attested, whole))
    manifest.missing = subtract(union(manifest.missing + runs), manifest.complete)


def _intact(path: Path, entry: File) -> bool:
    with suppress(FileNotFoundError):
        return checksum(path) == entry.sha256
    return False


def _name(slot: int, width: int) -> str:
    first = slot - slot % width
    return f"{first:012}-{first + width - 1:012}.parquet"
