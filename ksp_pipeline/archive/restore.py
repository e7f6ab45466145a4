"""Brings pruned partitions back from their bundles."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ksp_pipeline.archive.bundles import Bundle, archive_id, list_bundles, open_bundle
from ksp_pipeline.archive.selection import ahead
from ksp_pipeline.errors import NotFound, StoreUnavailable
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.records import Unpacked, unpacked


class Restored(NamedTuple):
    slots: SlotRange
    transactions: int
    """How many more the Store lists."""
    bundle: Path


def restore(
    store: Store, folder: Path, slots: SlotRange, *, adopt: bool = False
) -> Iterator[Restored]:
    """Every bundle that touches the range, whole. All are checked before the first is restored.

    `adopt` takes those of other archives too.
    """
    retention = store.retention
    with retention.alone():
        known = retention.bundles(slots)
        present = list_bundles(folder, slots)
        paths = [it for it in present if adopt or f"-{archive_id(store)}-" in it.name]
        names = {path.name for path in paths}
        if lost := [name for name, restored in known.items() if not (restored or name in names)]:
            raise NotFound(f"the bundle {lost[0]} is not in {folder}: put it back, or use --folder")
        if not (paths or known):
            others = ", only another archive's: --adopt merges those in" if present else ""
            raise NotFound(f"{folder} has no bundle for slots {slots}{others}")
        bundles = [open_bundle(path, store) for path in paths if not known.get(path.name)]
        # Newest first: a decision that is already in the Store outranks a bundle's.
        bundles.sort(key=lambda it: (it.slots.first, -it.manifest.created_at.timestamp()))
        for bundle in bundles:
            if bundle.manifest.genesis_hash:
                store.bind(bundle.manifest.genesis_hash)
            name, records = bundle.path.name, ahead(_records(store, bundle))
            added = retention.restore(
                bundle.slots, name, records, store.partition_width, ours=name in known
            )
            yield Restored(bundle.slots, added, bundle.path)


def _records(store: Store, bundle: Bundle) -> Iterator[Unpacked]:
    for record in bundle.records():
        if store.disk.pause():
            raise StoreUnavailable(
                "the disk under Postgres is nearly full: free some space, and restore again"
            )
        yield unpacked(record)
