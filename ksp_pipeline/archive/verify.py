"""Rehashes and rechecks a range, and gives a digest that depends only on what it holds."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

from ksp_pipeline.archive.checking import check_runs
from ksp_pipeline.ingest.fetcher import Progress
from ksp_pipeline.raw.scope import ALL, Scope
from ksp_pipeline.raw.slots import SlotRange, intersect, total
from ksp_pipeline.store.audit import Finding
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.inspection import Damage

_MOST_UNSIGNED = 1_000


@dataclass
class Verified:
    variants: int = 0
    """All that were rehashed, whatever the scope."""
    transactions: int = 0
    """The canonical ones in the scope, which the digest covers."""
    digest: str | None = None
    """None where there is damage."""
    findings: list[Finding] = field(default_factory=list)
    unsigned_count: int = 0
    unsigned: list[tuple[int, bytes]] = field(default_factory=list)
    """The first canonicals, by slot and identity, that have a signature that does not verify."""


def verify(
    store: Store,
    slots: SlotRange,
    scope: Scope = ALL,
    *,
    signatures: bool = False,
    processes: int = 1,
    watch: Callable[[Progress], None] = lambda _: None,
) -> Verified:
    """Damage goes on record as it is found, and is a gap until it is mended."""
    verified, digest = Verified(), hashlib.sha256()
    extent = store.reads.extent()
    held = intersect([slots], [extent]) if extent else []
    progress = Progress(expected_slots=total(held))
    for checked in check_runs(store, slots, scope, signatures, processes):
        store.audit.record(checked.slots, checked.findings)
        withdrawn = store.audit.withdraw_proofs(checked.slots)
        verified.findings += checked.findings + [Finding(it.last, Damage.PROOF) for it in withdrawn]
        verified.variants += checked.variants
        verified.transactions += len(checked.entries)
        verified.unsigned_count += len(checked.unsigned)
        verified.unsigned += checked.unsigned[: _MOST_UNSIGNED - len(verified.unsigned)]
        digest.update(b"".join(checked.entries))
        progress.slots += total(intersect([checked.slots], held))
        progress.transactions = verified.variants
        watch(progress)
    verified.findings.sort()
    verified.digest = None if verified.findings else digest.hexdigest()
    return verified


def asked_scope(store: Store, slots: SlotRange) -> Scope:
    """The widest of those that were asked for in a range."""
    asked = [it for it, runs in store.coverage.asked().items() if intersect(runs, [slots])]
    return min(
        asked, key=lambda it: (bool(it.accounts), it.no_votes, -len(it.accounts)), default=ALL
    )
