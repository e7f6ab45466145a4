"""Canonical transactions and blocks."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ksp_pipeline.errors import CorruptSegment, UsageError
from ksp_pipeline.raw.canonical import Content
from ksp_pipeline.raw.delivery import Block
from ksp_pipeline.raw.scope import ALL, Scope
from ksp_pipeline.raw.slots import SlotRange, parse_range
from ksp_pipeline.store.database import Connection, Database
from ksp_pipeline.store.pages import Holes, Page, first_pages, read_holes, read_page
from ksp_pipeline.store.ranges import multirange_text, ranges_of
from ksp_pipeline.store.segments import Locator, read_members
from ksp_pipeline.store.slot_state import BLOCK_COLUMNS, block_of


class StoredTransaction(NamedTuple):
    slot: int
    block_time: int | None
    content: Content


class StoredBlock(NamedTuple):
    slot: int
    block: Block
    scopes: list[str]
    """Those it was delivered for. With none, only its header and signature digest are stored."""


class Reads:
    def __init__(self, database: Database, locator: Locator) -> None:
        self._database = database
        self._locator = locator
        self.archive_id = locator.key(b"archive").to_bytes(8, signed=True).hex()
        """Tells one archive's change feed from another's."""

    def transaction(self, signature: bytes) -> StoredTransaction | None:
        with suppress(CorruptSegment), self._database.connection() as connection:
            return self._look_up(connection, signature)
        # A prune or a mending may have come between its two queries. In a snapshot none can.
        with self._database.snapshot() as connection:
            return self._look_up(connection, signature)

    def slots_of(self, signatures: Iterable[bytes]) -> dict[bytes, int]:
        """The slot that each was first stored in, if it is stored. It unpacks no segment."""
        by_key = {self._locator.key(it): it for it in signatures}
        query = "select distinct slot from locator where key = any(%b::int8[])"
        if not (slots := [slot for (slot,) in self._database.rows(query, (list(by_key),))]):
            return {}
        rows = self._database.rows(
            """select key, l.slot, substr(signatures, (number - first_number) * 64 + 1, 64)
               from locator l join segment s on s.slot = l.slot
                    and number >= first_number and number < first_number + member_count
               where key = any(%b::int8[]) and s.slot = any(%b::int8[]) and not exists (
                   select from variant v
                   where (v.slot, v.number) = (l.slot, l.number) and sidelined)""",
            (list(by_key), slots),
        )
        return {found: slot for key, slot, found in rows if by_key[key] == found}

    def pages(self, slots: SlotRange, scope: Scope = ALL) -> Iterator[Page]:
        """They tile the range. The scope decides their holes, and filters nothing."""
        while slots.first <= slots.last:
            with self._database.snapshot() as connection:
                page = read_page(connection, slots, scope)
            yield page
            slots = SlotRange(page.slots.last + 1, slots.last)

    def runs(self, slots: SlotRange, pages: int) -> Iterator[SlotRange]:
        """The range, cut into runs of about so many pages."""
        while slots.first <= slots.last:
            with self._database.connection() as connection:
                run = first_pages(connection, slots, pages)
            yield run
            slots = SlotRange(run.last + 1, slots.last)

    def holes(self, slots: SlotRange, scope: Scope = ALL, *, count_blocks: bool = True) -> Holes:
        with self._database.connection() as connection:
            return read_holes(connection, slots, scope, count_blocks=count_blocks)

    def pieces(self, slots: SlotRange, width: int) -> Iterator[tuple[SlotRange, bool]]:
        """The range, cut at multiples of `width`, and whether each piece holds transactions.

        Pieces that hold none are joined, so an endless range costs no more than its data.
        """
        first = slots.first
        while first <= slots.last:
            ((held,),) = self._database.rows(
                "select min(slot) from segment where slot between %s and %s", (first, slots.last)
            )
            start = slots.last + 1 if held is None else max(first, held - held % width)
            if start > first:
                yield SlotRange(first, start - 1), False
            first = start - start % width + width
            if held is not None:
                yield SlotRange(start, min(first - 1, slots.last)), True

    def changed(self, after: int, slots: list[SlotRange]) -> bool:
        """Whether the feed names any of these slots since that sequence."""
        query = """select from change where sequence > %s and slots && %s::int8multirange
                   order by sequence desc limit 1"""
        return bool(self._database.rows(query, (after, multirange_text(slots))))

    def known(self) -> list[SlotRange]:
        """The slots that were asked for, or that anything was delivered in."""
        ((runs,),) = self._database.rows(
            """with spanned as materialized (
                   select coalesce(range_agg(int8range(first_slot, last_slot, '[]')), '{}') as runs
                   from span)
               select runs + coalesce((
                   select range_agg(int8range(slot, slot, '[]'))
                   from unnest(int8multirange(int8range(0, null)) - runs) rest join delivery
                   on slot >= lower(rest) and slot < coalesce(upper(rest), 9223372036854775807)
                   where block_hash is null), '{}')
               from spanned"""
        )
        return ranges_of(runs)

    def range(self, text: str, network: str) -> SlotRange:
        """For readers, who ask no endpoint, `last:N` counts back from the newest stored slot."""

        def newest() -> int:
            if not (extent := self.extent()):
                raise UsageError("nothing is stored yet, so last:N has no end")
            return extent.last

        return parse_range(text, network, newest)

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

    def _look_up(self, connection: Connection, signature: bytes) -> StoredTransaction | None:
        place = connection.execute(
            "select slot, number, block_time from find_place(%b, %b::int8)",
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
