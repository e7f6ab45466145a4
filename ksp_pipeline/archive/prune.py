"""Moves whole partitions out of the Store, into bundles."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ksp_pipeline.archive.bundles import open_bundle, write_bundle
from ksp_pipeline.errors import CorruptSegment
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.records import checked, fingerprint

_TRIES = 3


class Pruned(NamedTuple):
    slots: SlotRange
    transactions: int = 0
    bundle: Path | None = None
    refusal: str | None = None
    """Why the partition stays in the Store."""


def prune(store: Store, folder: Path, slots: SlotRange) -> Iterator[Pruned]:
    """Each whole partition in the range that holds anything, as it is done."""
    for partition in store.retention.partitions(slots):
        with store.retention.alone():
            pruned = _prune(store, folder, partition)
        yield pruned


def keep_last(store: Store, folder: Path, slots: int) -> list[Pruned]:
    """Prunes the partitions that lie wholly before the newest `slots` stored slots."""
    old = before_last(store, slots)
    return list(prune(store, folder, old)) if old else []


def before_last(store: Store, slots: int) -> SlotRange | None:
    extent = store.reads.extent()
    # Coverage has a say, since a loose transaction's slot is only its provider's word.
    newest = min(extent.last, store.served.bounds().tip) if extent else -1
    return SlotRange(0, newest - slots) if newest >= slots else None


def foresee(store: Store, slots: SlotRange) -> Iterator[Pruned]:
    """What `prune` would do."""
    for partition in store.retention.partitions(slots):
        held = store.coverage.verdict(ALL, partition).transactions
        yield Pruned(partition, held, refusal=store.retention.obstacle(partition))


def _prune(store: Store, folder: Path, slots: SlotRange) -> Pruned:
    retention = store.retention
    for _ in range(_TRIES):
        if obstacle := retention.obstacle(slots):
            return Pruned(slots, refusal=obstacle)
        try:
            records = map(checked, retention.records(slots))
            path, is_new = write_bundle(folder, store, slots, records)
        except CorruptSegment as error:
            return Pruned(slots, refusal=str(error))
        # An error from here on leaves the bundle, since the drop may have been committed.
        written = fingerprint(open_bundle(path, store).records())
        transactions = retention.drop(slots, path.name, written)
        if transactions is not None:
            return Pruned(slots, transactions, path)
        if is_new:
            # Renamed first, so that a kill never leaves half a bundle under a bundle's name.
            shutil.rmtree(path.rename(path.with_name(f".{path.name}")))
    return Pruned(slots, refusal="it keeps being written to, or a long query is reading the Store")
