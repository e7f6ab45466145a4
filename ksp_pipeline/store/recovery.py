"""Finds the very bytes that a damaged slot held, among copies of its block."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from ksp_pipeline.errors import CorruptSegment, DecisionRefused
from ksp_pipeline.raw.canonical import RawTransaction, canonicalize
from ksp_pipeline.raw.comparison import merge
from ksp_pipeline.raw.delivery import Delivery
from ksp_pipeline.raw.facts import with_facts
from ksp_pipeline.raw.jsontext import loads
from ksp_pipeline.raw.segment import Members, pack
from ksp_pipeline.store.inspection import Inspected, by_index
from ksp_pipeline.store.segments import digest_segments

Numbered = dict[int, RawTransaction]


def recover(found: Inspected, copies: Sequence[Delivery], homes: Mapping[bytes, int]) -> Numbered:
    """The lost members that a variant's hash or a delivery's digest vouches for.

    `homes` has the number that the locator gives for each signature.
    """
    lost, recovered = found.lost, Numbered()
    hashed = {row.hash: number for number, row in found.variants.items() if number in lost}
    for candidates, placed in _offers(found, copies, homes):
        recovered |= {hashed[it.hash]: it for it in candidates if it.hash in hashed}
        for receipt in found.receipts:
            known = placed | found.members | recovered
            if receipt.members & (lost - recovered.keys()) and receipt.members <= known.keys():
                members = {number: known[number] for number in sorted(receipt.members)}
                orders = list(members.values()), by_index(members.values())
                if any(digest_segments(pack(it)) == receipt.digest for it in orders):
                    recovered |= {number: members[number] for number in lost & receipt.members}
    _merge_again(found, recovered)
    return recovered


def _offers(
    found: Inspected, copies: Sequence[Delivery], homes: Mapping[bytes, int]
) -> Iterator[tuple[list[RawTransaction], Numbered]]:
    """What one source may have sent, and the same by the number that each would have."""
    for first, (signatures, body) in found.doubtful.items():
        with suppress(CorruptSegment):
            # Perhaps only its digest is damaged.
            members = list(map(with_facts, Members(signatures, body)))
            yield members, dict(enumerate(members, first))
    for copy in copies:
        # `getTransaction` may have given it, without the index that a block adds.
        for members in (copy.transactions, list(map(_without_index, copy.transactions))):
            yield members, {homes[it.signature]: it for it in members if it.signature in homes}


def _without_index(transaction: RawTransaction) -> RawTransaction:
    return canonicalize(
        {k: v for k, v in loads(transaction.payload).items() if k != "transactionIndex"}
    )


def _merge_again(found: Inspected, recovered: Numbered) -> None:
    """No endpoint has a synthetic variant, but its parents give it again."""
    held = found.members | recovered
    by_hash = {row.hash: held[number] for number, row in found.variants.items() if number in held}
    for number, row in sorted(found.variants.items()):
        if row.parents and number not in held and by_hash.keys() >= set(row.parents):
            with suppress(DecisionRefused):
                merged = merge([(found.slot, by_hash[parent]) for parent in row.parents])
                if merged.hash == row.hash:
                    recovered[number] = by_hash[row.hash] = merged
