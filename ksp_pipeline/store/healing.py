"""Which transactions each endpoint could still be asked about."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from ksp_pipeline.raw.canonical import Content
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.database import Database
from ksp_pipeline.store.ranges import numbers_of, numbers_text
from ksp_pipeline.store.segments import Locator, read_contents, read_slot

_PAGE_SLOTS = 200


class Unasked(NamedTuple):
    slot: int
    members: dict[str, frozenset[int]]
    """For each endpoint, those that it has neither sent nor been asked for."""


class Held(NamedTuple):
    content: Content
    numbers: frozenset[int]
    """Of all its identity's variants in the slot."""


class Healing:
    def __init__(self, database: Database, locator: Locator) -> None:
        self._database = database
        self._locator = locator

    def unasked(self, slots: SlotRange, endpoints: Collection[str]) -> Iterator[list[Unasked]]:
        """In pages, without reading a segment. Damaged slots are left to mending."""
        first = slots.first
        while rows := self._database.rows(
            """with held as (
                   select slot, range_agg(part) as members from delivery, unnest(members) part
                   where slot between %s and %s group by slot order by slot limit %s)
               select slot, slot in (select slot from damage), e.id, held.members - (
                   select coalesce(range_agg(run), '{}') from (
                       select members from delivery d where (d.slot, endpoint) = (held.slot, e.id)
                       union all
                       select members from heal_ask a where (a.slot, endpoint) = (held.slot, e.id)
                   ) settled, unnest(settled.members) run)
               from held, unnest(%s::text[]) e (id) order by slot""",
            (first, slots.last, _PAGE_SLOTS, list(endpoints)),
        ):
            page: dict[int, Unasked] = {}
            for slot, damaged, endpoint, members in rows:
                if members and not damaged:
                    page.setdefault(slot, Unasked(slot, {})).members[endpoint] = numbers_of(members)
            if page:
                yield list(page.values())
            first = rows[-1][0] + 1

    def canonicals(self, slot: int) -> list[list[Held]]:
        """Grouped by segment, whose members came together."""
        with self._database.snapshot() as connection:
            segments = list(read_slot(connection, slot))
            rows = connection.execute(
                """select number, canonical and not sidelined,
                          array_agg(number) over (partition by signature)
                   from variant where slot = %s""",
                (slot,),
            ).fetchall()
        hidden = {number for number, listed, _ in rows if not listed}
        siblings = {number: numbers for number, _, numbers in rows}
        return [
            [
                Held(content, frozenset(siblings.get(number, (number,))))
                for number, content in members
                if number not in hidden
            ]
            for members in segments
        ]

    def newest_copy(self, slot: int, signature: bytes) -> tuple[Content, bool] | None:
        """The latest of an identity's several variants in a slot, and whether a case is open."""
        key = self._locator.key(signature)
        with self._database.snapshot() as connection:
            ((number, disputed),) = connection.execute(
                """select max(number), exists (select from conflict_case
                                               where key = %(key)s and open)
                   from variant where key = %(key)s and slot = %(slot)s and signature = %(it)s""",
                {"key": key, "slot": slot, "it": signature},
            )
            if number is None:
                return None
            return read_contents(connection, [(slot, number)])[slot, number], disputed

    def settle(self, endpoint: str, members: Mapping[int, Collection[int]]) -> None:
        """By slot, the members that this endpoint is never asked about again."""
        with self._database.connection() as connection:
            connection.execute(
                """insert into heal_ask as a
                   select slot, %s, members::int4multirange
                   from unnest(%s::int8[], %s::text[]) n (slot, members) order by slot
                   on conflict (slot, endpoint)
                   do update set members = a.members + excluded.members""",
                (endpoint, list(members), list(map(numbers_text, members.values()))),
            )
