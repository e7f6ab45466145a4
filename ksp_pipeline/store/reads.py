"""Canonical transactions and blocks."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from ksp_pipeline.raw.canonical import Content
from ksp_pipeline.raw.delivery import Block
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.database import Database
from ksp_pipeline.store.segments import Locator, read_members, unpack
from ksp_pipeline.store.slot_state import BLOCK_COLUMNS, block_of

_PAGE_SEGMENTS = 32
_UNKNOWN_INDEX = 2**32


class StoredTransaction(NamedTuple):
    slot: int
    block_time: int | None
    content: Content


class StoredSlot(NamedTuple):
    slot: int
    block_time: int | None
    contents: list[Content]
    """By index. Those whose index is not recorded come last."""


class StoredBlock(NamedTuple):
    slot: int
    block: Block
    scopes: list[str]
    """Those it was delivered for. With none, only its header and signature digest are stored."""


class Reads:
    def __init__(self, database: Database, locator: Locator) -> None:
        self._database = database
        self._locator = locator

    def transaction(self, signature: bytes) -> StoredTransaction | None:
        with self._database.connection() as connection:
            place = connection.execute(
                "select slot, number, slot_time(slot) from locate(%b, %b::int8)",
                (signature, self._locator.key(signature)),
            ).fetchone()
            if not place:
                return None
            slot, number, block_time = place
            first, members = read_members(connection, slot, number)
        content = members[number - first]
        return (
            StoredTransaction(slot, block_time, content) if content.signature == signature else None
        )

    def scan(self, slots: SlotRange, *, check_digests: bool = False) -> Iterator[StoredSlot]:
        """The slots that hold transactions, in order and in bounded memory."""
        first = slots.first
        while first <= slots.last:
            with self._database.snapshot() as connection:
                ahead = connection.execute(
                    """select slot from segment where slot between %s and %s
                       order by slot offset %s limit 1""",
                    (first, slots.last, _PAGE_SEGMENTS),
                ).fetchone()
                page = first, ahead[0] if ahead else slots.last
                rows = connection.execute(
                    """select slot, slot_time(slot), first_number, indexes, signatures, body, digest
                       from segment where slot between %s and %s order by slot, first_number""",
                    page,
                    binary=True,
                ).fetchall()
                hidden = set(
                    connection.execute(
                        """select slot, number from variant
                           where slot between %s and %s and (sidelined or not canonical)""",
                        page,
                    )
                )
            for (slot, block_time), segments in groupby(rows, itemgetter(0, 1)):
                indexed = []
                for _, _, start, indexes, signatures, body, digest in segments:
                    members = unpack(slot, signatures, body, digest if check_digests else None)
                    indexed += [
                        (_UNKNOWN_INDEX if index is None else index, members[position])
                        for position, index in enumerate(indexes)
                        if (slot, start + position) not in hidden
                    ]
                if indexed:
                    indexed.sort(key=lambda it: (it[0], it[1].signature))
                    yield StoredSlot(slot, block_time, [content for _, content in indexed])
            first = page[1] + 1

    def blocks(self, slots: SlotRange, limit: int) -> list[StoredBlock]:
        """The first canonical blocks of a range."""
        rows = self._database.rows(
            f"""select slot, scopes, {BLOCK_COLUMNS} from block
                where canonical and slot between %s and %s order by slot limit %s""",
            (*slots, limit),
        )
        return [StoredBlock(slot, block_of(block), scopes) for slot, scopes, *block in rows]

    def block(self, slot: int) -> StoredBlock | None:
        return next(iter(self.blocks(SlotRange(slot, slot), 1)), None)

    def extent(self) -> SlotRange | None:
        """From the first slot that holds a delivered block or transaction to the last."""
        ((first, last),) = self._database.rows(
            """select min(slot), max(slot) from delivery
               where scope is not null or block_hash is null"""
        )
        return None if first is None else SlotRange(first, last)
