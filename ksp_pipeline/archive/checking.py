"""What verification checks of each run of slots."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from ksp_pipeline.archive.cores import on_every_core
from ksp_pipeline.archive.selection import keeps
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.raw.wire import all_verify
from ksp_pipeline.store.audit import Finding
from ksp_pipeline.store.facade import Store

_FEW_RUNS = 3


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
    check, few = partial(_check, scope, signatures), 1 if signatures else _FEW_RUNS
    return on_every_core(check, store, store.audit.runs(slots), processes, few)


def _check(scope: Scope, signatures: bool, store: Store, run: SlotRange) -> Checked:
    variants, entries, findings, unsigned = 0, [], [], []
    for found in store.audit.inspect(run):
        listed, prefix = found.listed(), found.slot.to_bytes(8)
        variants += len(found.members)
        findings += [Finding(found.slot, kind) for kind in sorted(found.damage)]
        entries += [prefix + it.hash for it in listed if not scope.filtered or keeps(scope, it)]
        if signatures:
            unsigned += [(found.slot, it.signature) for it in listed if not all_verify(it.wire)]
    return Checked(run, variants, entries, findings, unsigned)
