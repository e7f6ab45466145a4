"""A few thousand transactions, read at one moment with all that is missing among them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from ksp_pipeline.raw.canonical import Content
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange, describe, intersect, union
from ksp_pipeline.store.database import Connection
from ksp_pipeline.store.ranges import ranges_of
from ksp_pipeline.store.scopes import coverage_parameters
from ksp_pipeline.store.segments import Place, unpack

_PAGE_MEMBERS = 4096
_PAGE_SEGMENTS = 1024
UNKNOWN_INDEX = 2**32
SEGMENT_COLUMNS = "slot, slot_time(slot), first_number, index_shifts, signatures, body"

# A filtered block has no count of its own: its fullest delivery stands in.
_SHORT = """
    select coalesce(range_agg(int8range(slot, slot, '[]')), '{}') from block b
    where canonical and slot between %(first)s and %(last)s
      and (select coalesce(sum(member_count), 0) from segment s
           where s.slot = b.slot and s.slot between %(first)s and %(last)s)
          - (select count(*) from variant v
             where v.slot = b.slot and (v.sidelined or not v.canonical))
          < case when 'all' = any(scopes) then transaction_count else (
              select max((select sum(upper(run) - lower(run)) from unnest(members) run))
              from delivery d where d.slot = b.slot and d.block_hash = b.hash) end
"""


@dataclass(frozen=True)
class Holes:
    """Where a read of a range did not, or may not, give all that its scope keeps."""

    gaps: list[SlotRange] = field(default_factory=list)
    pruned: list[SlotRange] = field(default_factory=list)
    short: list[SlotRange] = field(default_factory=list)
    """Blocks with fewer transactions stored in their slot than they were delivered with."""
    attested: list[SlotRange] = field(default_factory=list)
    """Not missing, but whole only by address history."""

    @classmethod
    def joined(cls, parts: Iterable["Holes"]) -> "Holes":
        kinds = zip(*(vars(it).values() for it in parts), strict=True)
        return cls(*(union(run for runs in kind for run in runs) for kind in kinds))

    def within(self, *slots: SlotRange) -> "Holes":
        return Holes(*(intersect(runs, union(slots)) for runs in vars(self).values()))

    @property
    def missing(self) -> list[SlotRange]:
        return union([*self.gaps, *self.pruned, *self.short])

    @property
    def complete(self) -> bool:
        return not (self.gaps or self.pruned or self.short)

    def explain(self) -> list[str]:
        kinds = (
            ("Gaps", self.gaps, "`ksp backfill` or `ksp repair` fills them"),
            ("Pruned", self.pruned, "`ksp restore` brings them back"),
            ("Blocks that lack transactions", self.short, "`ksp verify` says why"),
        )
        return [f"{name}: {describe(runs)}. {remedy}." for name, runs, remedy in kinds if runs]


class NumberedSlot(NamedTuple):
    slot: int
    block_time: int | None
    contents: list[Content]
    """By index. Those whose index is not recorded come last."""
    numbers: list[int]
    """Of each content, as a member of its slot."""


@dataclass(frozen=True)
class Page:
    slots: SlotRange
    sequence: int
    """Of the latest change that it reflects."""
    holes: Holes
    _segments: list[tuple[Any, ...]]
    _hidden: set[Place]

    @property
    def empty(self) -> bool:
        return not self._segments

    def unpacked(self, *, newest_first: bool = False) -> Iterator[NumberedSlot]:
        """The slots that hold transactions, whatever the scope."""
        rows = sorted(self._segments, key=itemgetter(0), reverse=newest_first)
        for (slot, block_time), segments in groupby(rows, itemgetter(0, 1)):
            contents: list[Content] = []
            numbers: list[int] = []
            indexes: list[int] = []
            for _, _, start, shifts, signatures, body in segments:
                contents += unpack(slot, signatures, body)
                numbers += range(start, start + len(shifts))
                indexes += [
                    UNKNOWN_INDEX if it is None else it + at for at, it in enumerate(shifts, 1)
                ]
            # A block delivered whole, and never contradicted, is already in order.
            if self._hidden or indexes != list(range(len(indexes))):
                order = sorted(
                    (index, contents[at].signature, at)
                    for at, index in enumerate(indexes)
                    if (slot, numbers[at]) not in self._hidden
                )
                contents = [contents[at] for _, _, at in order]
                numbers = [numbers[at] for _, _, at in order]
            if contents:
                yield NumberedSlot(slot, block_time, contents, numbers)


def first_pages(connection: Connection, slots: SlotRange, count: int = 1) -> SlotRange:
    ((last,),) = connection.execute(
        """select coalesce(min(slot), %(last)s) from (
               select slot, sum(member_count) over ahead as members, count(*) over ahead as segments
               from (select slot, member_count from segment
                     where slot between %(first)s and %(last)s
                     order by slot limit %(segments)s) head
               window ahead as (order by slot)
           ) counted where members >= %(members)s or segments >= %(segments)s""",
        {**slots._asdict(), "members": count * _PAGE_MEMBERS, "segments": count * _PAGE_SEGMENTS},
    )
    return SlotRange(slots.first, last)


def read_page(connection: Connection, slots: SlotRange, scope: Scope) -> Page:
    """The first page of a range. The connection must hold a snapshot."""
    page = first_pages(connection, slots)
    segments = connection.execute(
        f"""select {SEGMENT_COLUMNS} from segment
            where slot between %s and %s order by slot, first_number""",
        page,
        binary=True,
    ).fetchall()
    hidden = connection.execute(
        """select slot, number from variant
           where slot between %s and %s and (sidelined or not canonical)""",
        page,
    ).fetchall()
    ((sequence,),) = connection.execute("select sequence from tally")
    return Page(page, sequence, read_holes(connection, page, scope), segments, set(hidden))


def read_holes(
    connection: Connection, slots: SlotRange, scope: Scope, *, count_blocks: bool = True
) -> Holes:
    """Without `count_blocks`, `short` stays empty and the cost does not grow with the range."""
    spans = "spans(%(no_votes)s, %(accounts)s::text[], '{{{}}}', %(slots)s::int8range)".format
    (kinds,) = connection.execute(
        f"""select gaps, {spans("pruned")} - {spans("proven")} - gaps,
                   ({_SHORT if count_blocks else "int8multirange()"}) - gaps,
                   {spans("attested")} - {spans("proven,pruned")} - gaps
            from unsettled(%(no_votes)s, %(accounts)s::text[], %(slots)s::int8range) gaps""",
        coverage_parameters(scope, slots),
    )
    return Holes(*map(ranges_of, kinds))
