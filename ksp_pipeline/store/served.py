"""What the archive can tell others of the chain. A skip is read from the link that proves it."""

from enum import StrEnum
from typing import NamedTuple

from ksp_pipeline.raw.canonical import Content
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.database import Connection, Database
from ksp_pipeline.store.pages import read_page
from ksp_pipeline.store.ranges import range_text
from ksp_pipeline.store.reads import StoredBlock
from ksp_pipeline.store.segments import Locator
from ksp_pipeline.store.slot_state import BLOCK_COLUMNS, block_of

# While a block is disputed, so is a skip that one of its variants calls its parent or lies before.
_LISTING = """
    with link as (
        (select slot, parent_slot from block
         where canonical and slot between %(first)s and %(last)s)
        union all
        (select slot, parent_slot from block where canonical and slot > %(last)s
         order by slot limit 1)
    ), state as materialized (
        select int8multirange(%(slots)s::int8range) - coalesce((
                   select range_agg(int8range(least(parent_slot + 1, slot), slot, '[]')) from link
               ), '{}') as unlinked,
               doubts(%(slots)s::int8range) + coalesce((
                   select range_agg(int8range(link.parent_slot, b.parent_slot, '(]')
                                    * %(slots)s::int8range)
                   from conflict_case c join link using (slot) join block b using (slot)
                   where c.open and c.signature is null and c.slot >= %(first)s
                     and b.parent_slot > link.parent_slot
               ), '{}') as disputed
    )
    select array(select slot from link where slot <= %(last)s order by slot), hole,
           case when disputed @> hole then 'disputed'
                when exists (select from span where kind = 'pruned'
                             and hole between first_slot and last_slot) then 'pruned'
                else 'missing' end
    from state, lower(unlinked + disputed) hole
"""
# An archive filled from address history has no block, yet must not claim to reach back to slot 0.
_BOUNDS = """
    select coalesce(first_block, lower(kept), 0),
           coalesce((select max(last_slot) from span where kind <> 'asked'),
                    (select max(slot) from delivery), 0),
           coalesce(least(lower(kept), first_block), 0), coalesce(upper(kept) - 1, 0)
    from (select min(slot) as first_block from block where canonical and scopes <> '{}') blocks,
         (select range_agg(run) - coalesce(range_agg(run) filter (where kind = 'pruned'), '{}')
          from span, int8range(first_slot, last_slot, '[]') run
          where kind <> 'proven') spans (kept)
"""


class Lack(StrEnum):
    MISSING = "missing"
    PRUNED = "pruned"
    DISPUTED = "disputed"


class Hole(NamedTuple):
    slot: int
    lack: Lack


class Listing(NamedTuple):
    blocks: list[int]
    hole: Hole | None
    """The first slot that is neither a sound block nor a proven skip."""


class ServedSlot(NamedTuple):
    """With neither a hole nor a block, the slot was skipped."""

    hole: Hole | None
    stored: StoredBlock | None
    contents: list[Content]


class Bounds(NamedTuple):
    first_block: int
    tip: int
    """The highest slot accounted for: it may be a skipped one."""
    first_asked: int
    last_asked: int
    """Both leave out what was pruned."""


class Served:
    def __init__(self, database: Database, locator: Locator) -> None:
        self._database = database
        self._locator = locator

    def bounds(self) -> Bounds:
        return Bounds(*self._database.rows(_BOUNDS)[0])

    def listing(self, slots: SlotRange) -> Listing:
        with self._database.connection() as connection:
            return _listing(connection, slots)

    def slot(self, slot: int, *, contents: bool = False) -> ServedSlot:
        """As of one moment. The contents are all that the slot holds, and may not be the block."""
        slots = SlotRange(slot, slot)
        with self._database.snapshot() as connection:
            blocks, hole = _listing(connection, slots)
            if hole or not blocks:
                return ServedSlot(hole, None, [])
            ((scopes, *block),) = connection.execute(
                f"select scopes, {BLOCK_COLUMNS} from block where canonical and slot = %s", (slot,)
            )
            page = read_page(connection, slots, ALL) if contents else None
        held = [content for it in page.unpacked() for content in it.contents] if page else []
        return ServedSlot(None, StoredBlock(slot, block_of(block), scopes), held)

    def standing(self, signature: bytes, slot: int) -> tuple[bool, bool]:
        """Whether a transaction's block is disputed, and whether the canonical block lacks it."""
        ((disputed, sidelined),) = self._database.rows(
            """select exists (select from conflict_case
                              where open and signature is null and slot = %s),
                      exists (select from variant
                              where key = %s and signature = %s and canonical and sidelined)""",
            (slot, self._locator.key(signature), signature),
        )
        return disputed, sidelined


def _listing(connection: Connection, slots: SlotRange) -> Listing:
    ((blocks, hole, lack),) = connection.execute(
        _LISTING, {**slots._asdict(), "slots": range_text(slots)}, binary=True
    )
    return Listing(blocks, None if hole is None else Hole(hole, Lack(lack)))
