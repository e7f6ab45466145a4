"""The Parquet export: a folder with one file a partition, and a manifest.

A file is named for its partition alone, so no two can hold the same slot and replacing one is a
single rename. It holds every range of that partition that was ever exported to the folder.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from ksp_pipeline.archive.files import checksum, locked, replacing
from ksp_pipeline.archive.manifest import NAME, File, Layout, Manifest, editing, read_manifest
from ksp_pipeline.archive.row_groups import write_file
from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange, intersect, subtract, union
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.pages import Holes

_Outcome = Literal["written", "unchanged", "kept"]
_VERSION = 1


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


def export_parquet(
    store: Store, slots: SlotRange, scope: Scope, folder: Path, processes: int = 1
) -> ParquetExport:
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
                found, outcome = _export_piece(
                    store, piece, scope, folder / name, layout, processes
                )
            names[outcome].append(name)
        else:
            found = _record_empty(store, piece, scope, folder, layout)
        holes.append(found)
    manifest = read_manifest(folder, layout)
    files = {name: it for name, it in manifest.files.items() if intersect(it.slots, [slots])}
    return ParquetExport(files, names["written"], names["kept"], Holes.joined(holes))


def _export_piece(
    store: Store, piece: SlotRange, scope: Scope, path: Path, layout: Layout, processes: int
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
            transactions, holes, sha256 = write_file(store, runs, scope, file, processes)
            if intersect(holes.missing, holds):
                raise _Poorer
    except _Poorer:
        lacking = subtract([piece], holds)
        with editing(path.parent, layout) as manifest:
            manifest.missing = subtract(union(manifest.missing + lacking), manifest.complete)
        return holes if lacking else replace(holes, pruned=[]), "kept"
    entry = File(runs, transactions, path.stat().st_size, sha256, archive, sequence)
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
