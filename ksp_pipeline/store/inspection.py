"""Reads all that is stored of each slot, and finds what is damaged."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

import orjson
from msgspec.structs import replace
from psycopg import errors

from ksp_pipeline.errors import CorruptSegment
from ksp_pipeline.raw.canonical import RawTransaction
from ksp_pipeline.raw.delivery import Block, digest_signatures
from ksp_pipeline.raw.facts import with_facts
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.segment import Members
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.database import Connection
from ksp_pipeline.store.pages import UNKNOWN_INDEX
from ksp_pipeline.store.ranges import numbers_of
from ksp_pipeline.store.segments import FACT_COLUMNS, Locator, array_text, fact_columns
from ksp_pipeline.store.slot_state import BLOCK_COLUMNS, Receipt, block_hash, block_of
from ksp_pipeline.store.subjects import BlockVariant

_BETWEEN = "slot between %s and %s"
_SEGMENTS = f"""select slot, first_number, member_count, signatures, body, digest,
                       concat({", ".join(f"array_to_json({it})" for it in FACT_COLUMNS)})
                from segment where {_BETWEEN}"""


class Damage(StrEnum):
    PAGE = "page"
    SEGMENT = "segment"
    COLUMNS = "columns"
    LOCATOR = "locator"
    VARIANT = "variant"
    BLOCK = "block"
    MEMBERS = "members"
    PROOF = "proof"


CAUSES = {
    Damage.PAGE: "Postgres cannot read a page of its segments",
    Damage.SEGMENT: "a segment is missing, or does not match its digest",
    Damage.COLUMNS: "the columns that SQL shows do not match the payloads",
    Damage.LOCATOR: "a transaction cannot be found by its signature",
    Damage.VARIANT: "a variant does not match its hash, or none is canonical",
    Damage.BLOCK: "a block is missing, or does not match its hash",
    Damage.MEMBERS: "the transactions are not those that the block lists",
    Damage.PROOF: "it counted as proven, which the stored blocks do not bear out",
}


class VariantRow(NamedTuple):
    key: int
    signature: bytes
    hash: bytes
    parents: list[bytes] | None
    listed: bool
    canonicals: int
    """How many its identity has."""


@dataclass
class Inspected:
    slot: int
    receipts: list[Receipt] = field(default_factory=list)
    blocks: list[BlockVariant] = field(default_factory=list)
    """Those that match their hashes."""
    variants: dict[int, VariantRow] = field(default_factory=dict)
    members: dict[int, RawTransaction] = field(default_factory=dict)
    """By number, those of sound segments."""
    doubtful: dict[int, tuple[bytes, bytes]] = field(default_factory=dict)
    """By first number, the signatures and the body of each segment that fails its digest."""
    damage: set[Damage] = field(default_factory=set)

    @property
    def block(self) -> BlockVariant | None:
        return next((it for it in self.blocks if it.canonical), None)

    @property
    def lost(self) -> set[int]:
        """The numbers that a delivery or a variant names, and that no sound segment holds."""
        return set(self.variants).union(*(it.members for it in self.receipts)) - self.members.keys()

    def listed(self) -> list[RawTransaction]:
        """The canonical transactions, in the order in which they are read."""
        variants = self.variants
        return by_index(
            it for n, it in self.members.items() if n not in variants or variants[n].listed
        )


def by_index(transactions: Iterable[RawTransaction]) -> list[RawTransaction]:
    return sorted(
        transactions, key=lambda it: (UNKNOWN_INDEX if it.index is None else it.index, it.signature)
    )


def first_hashes(block: Block) -> set[bytes]:
    """A block keeps the hash that it came with, though its time and height may be filled in."""
    header = block.header
    return {
        block_hash(replace(block, header=replace(header, block_time=time, block_height=height)))
        for time in (header.block_time, None)
        for height in (header.block_height, None)
    }


def inspect(connection: Connection, locator: Locator, slots: SlotRange) -> Iterator[Inspected]:
    """Each slot that holds anything, in order. The caller has a snapshot, or the slots locked."""
    found = _read_rows(connection, slots)
    segments, unreadable = read_segments(connection, slots)
    by_slot = defaultdict(list)
    for slot, *row in segments:
        by_slot[slot].append(row)
    for slot in sorted(found.keys() | by_slot.keys()):
        it = found.pop(slot, None) or Inspected(slot)
        for row in by_slot.pop(slot, ()):
            _add_segment(it, *row)
        if slot in unreadable:
            it.damage.add(Damage.PAGE)
        elif it.doubtful or it.lost:
            it.damage.add(Damage.SEGMENT)
        elif not _holds_its_block(it):
            it.damage.add(Damage.MEMBERS)
        if not _variants_hold(it, locator):
            it.damage.add(Damage.VARIANT)
        if unlocated(connection, locator, it):
            it.damage.add(Damage.LOCATOR)
        yield it


def read_segments(connection: Connection, slots: SlotRange) -> tuple[list[Any], set[int]]:
    """The rows that Postgres can read, and the slots in which it met a damaged page."""
    if (rows := _attempt(connection, _SEGMENTS, slots)) is not None:
        return rows, set()
    rows, unreadable = [], set()
    for slot, end in connection.execute(
        f"""select slot, greatest(max(upper(members)),
                                  (select max(number) + 1 from variant v where v.slot = d.slot), 0)
            from delivery d where {_BETWEEN} group by slot""",
        slots,
    ).fetchall():
        number = 0
        while number < end:
            one = _attempt(connection, f"{_SEGMENTS} and first_number = %s", (slot, slot, number))
            if one is None:
                unreadable.add(slot)
            rows += one or []
            number += max(1, one[0][2]) if one else 1
    return rows, unreadable


def unlocated(connection: Connection, locator: Locator, found: Inspected) -> list[int]:
    """The numbers that the locator does not lead to. It need only know a variant's key."""
    numbers = list(found.members)
    keys = [locator.key(it.signature) for it in found.members.values()]
    rows = connection.execute(
        """select m.number, l.slot is null from unnest(%s::int8[], %s::int4[]) m (key, number)
           left join lateral (select * from locator l where l.key = m.key offset 0) l on true
           where (l.slot, l.number) is distinct from (%s::int8, m.number)""",
        (array_text(keys), array_text(numbers), found.slot),
    )
    return [number for number, absent in rows if absent or number not in found.variants]


def _attempt(connection: Connection, query: str, parameters: Any) -> list[Any] | None:
    try:
        with connection.transaction():
            return connection.execute(query, parameters, binary=True).fetchall()
    except errors.DataCorrupted:
        return None


def _read_rows(connection: Connection, slots: SlotRange) -> dict[int, Inspected]:
    found: dict[int, Inspected] = {}

    def rows(query: str) -> Iterator[tuple[Inspected, list[Any]]]:
        for slot, *row in connection.execute(f"{query} where {_BETWEEN}", slots, binary=True):
            yield found.setdefault(slot, Inspected(slot)), row

    for it, (*receipt, members) in rows(f"select slot, {', '.join(Receipt._fields)} from delivery"):
        it.receipts.append(Receipt._make([*receipt, numbers_of(members)]))
    for it, (hash_, canonical, scopes, *columns) in rows(
        f"select slot, hash, canonical, scopes, {BLOCK_COLUMNS} from block"
    ):
        if hash_ in first_hashes(block := block_of(columns)):
            it.blocks.append(
                BlockVariant(hash_, block, frozenset(scopes), slot=it.slot, canonical=canonical)
            )
        else:
            it.damage.add(Damage.BLOCK)
    for it, (number, *variant) in rows(
        """select slot, number, key, signature, hash, parents, canonical and not sidelined,
                  (select count(*) from variant same
                   where (same.key, same.signature) = (v.key, v.signature) and same.canonical)
           from variant v"""
    ):
        it.variants[number] = VariantRow(*variant)
    for it in found.values():
        named = {receipt.block_hash for receipt in it.receipts} - {None}
        if named - {block.hash for block in it.blocks}:
            it.damage.add(Damage.BLOCK)
    return found


def _add_segment(
    found: Inspected,
    first: int,
    count: int,
    signatures: bytes,
    body: bytes,
    digest: bytes,
    columns: str,
) -> None:
    try:
        members = list(map(with_facts, Members(signatures, body, digest)))
    except CorruptSegment:
        found.doubtful[first] = signatures, body
        return
    found.members.update(enumerate(members, first))
    facts = b"".join(map(orjson.dumps, fact_columns(members)))
    if (count, columns) != (len(members), facts.decode()):
        found.damage.add(Damage.COLUMNS)


def _variants_hold(found: Inspected, locator: Locator) -> bool:
    return all(
        (row.key, row.signature, row.hash, row.canonicals)
        == (locator.key(member.signature), member.signature, member.hash, 1)
        for number, row in found.variants.items()
        if (member := found.members.get(number))
    )


def _holds_its_block(found: Inspected) -> bool:
    """Of a filtered block only the count and the digest of all its signatures are known."""
    if not (variant := found.block) or ALL.id not in variant.scopes:
        return True
    count = variant.block.transaction_count
    for receipt in found.receipts:
        if receipt.block_hash == variant.hash and len(receipt.members) == count:
            ordered = by_index(found.members[number] for number in receipt.members)
            digest = digest_signatures([it.signature for it in ordered])
            return digest == variant.block.signatures_digest
    # Its transactions came one by one, and cannot be told from others that claim the slot.
    return len({it.signature for it in found.members.values()}) >= count
