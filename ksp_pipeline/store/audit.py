"""What verification reads, and what it puts on record."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store import records
from ksp_pipeline.store.database import Connection, Database
from ksp_pipeline.store.inspection import Damage, Inspected, inspect
from ksp_pipeline.store.ranges import multirange_text, range_text, ranges_of
from ksp_pipeline.store.segments import Locator
from ksp_pipeline.store.writing import Write, run_write

_PAGE_BLOCKS = 5_000
# Across a chain break, a link further on may be what proves a skip.
_UNFOUNDED = """
    select coalesce(range_agg(run), '{}') - coalesce((
               select range_agg(int8range(parent_slot, slot, '[]')) from chain_break
               where slot >= %(first)s and parent_slot <= %(last)s), '{}')
    from (select scope, range_agg(int8range(first_slot, last_slot, '[]') * %(slots)s::int8range)
          from span where kind = 'proven' and last_slot >= %(first)s and first_slot <= %(last)s
          group by scope) proven (scope, runs),
         unnest(runs - linked(scope, %(slots)s::int8range)) run"""
_UNNOTICED_BREAKS = """
    select slot from links(%s::int8range) link
    where broken and not exists (select from chain_break known where known.slot = link.slot)"""


class Finding(NamedTuple):
    slot: int
    kind: Damage


class Testimony(NamedTuple):
    slot: int
    agrees: bool | None
    """With the canonical block. None if the endpoint has sent no block for this slot."""


class Audit:
    def __init__(self, database: Database, locator: Locator) -> None:
        self._database = database
        self._locator = locator

    def runs(self, slots: SlotRange) -> Iterator[SlotRange]:
        """They tile the range, and each fits in memory."""
        with self._database.connection() as connection:
            yield from records.runs(connection, slots)

    def inspect(self, run: SlotRange) -> Iterator[Inspected]:
        """As of one moment."""
        with self._database.snapshot() as connection:
            yield from inspect(connection, self._locator, run)

    def damage(self, slots: SlotRange) -> list[Finding]:
        """As it was last found."""
        query = "select slot, kind from damage where slot between %s and %s order by 1, 2"
        return [Finding(slot, Damage(kind)) for slot, kind in self._database.rows(query, slots)]

    def record(self, slots: SlotRange, findings: Collection[Finding]) -> None:
        """They replace what was found in these slots before. With no change, nothing is written."""
        if not (changed := set(self.damage(slots)).symmetric_difference(findings)):
            return

        def work(write: Write) -> None:
            cursor = write.connection.cursor()
            cursor.executemany(
                "delete from damage where slot = %s and kind = %s",
                [(slot, kind.value) for slot, kind in changed.difference(findings)],
            )
            cursor.executemany(
                "insert into damage values (%s, %s) on conflict do nothing",
                [(slot, kind.value) for slot, kind in findings],
            )
            write.journal.touched.update((slot, slot) for slot, _ in changed)

        run_write(self._database, self._locator, "damage", work)

    def withdraw_proofs(self, run: SlotRange) -> list[SlotRange]:
        """Of the slots that count as proven where the stored blocks do not bear it out.

        They become gaps, or lie across a chain break.
        """

        def work(write: Write) -> list[SlotRange]:
            connection, journal = write.connection, write.journal
            unfounded, breaks = _false_proofs(connection, run)
            # Where a slot is gone altogether, these would keep it from being stored again.
            journal.totals["transactions"] -= connection.execute(
                """delete from locator l where slot <@ %s::int8multirange
                     and not exists (select from delivery d where d.slot = l.slot)
                     and not exists (select from segment s where s.slot = l.slot)""",
                (multirange_text(unfounded),),
            ).rowcount
            journal.reprove += unfounded
            journal.relinked.update(breaks)
            withdrawn = sorted([*unfounded, *(SlotRange(slot, slot) for slot in breaks)])
            journal.touched.update(withdrawn)
            return withdrawn

        with self._database.connection() as connection:
            if not any(_false_proofs(connection, run)):
                return []
        return run_write(self._database, self._locator, "damage", work)

    def testimony(self, slots: SlotRange, endpoint: str) -> Iterator[Testimony]:
        """On each block held in the range, and on the next if it proves the last slots skipped."""
        first = slots.first
        while rows := self._database.rows(
            """select slot, (select bool_or(block_hash = b.hash) from delivery d
                             where d.slot = b.slot and endpoint = %(endpoint)s)
               from ((select * from block where canonical and scopes <> '{}'
                        and slot between %(from)s and %(last)s order by slot limit %(size)s)
                     union all
                     select * from (select * from block where canonical and slot > %(last)s
                                    order by slot limit 1) next
                     where parent_slot < %(last)s and slot >= %(from)s) b
               order by slot limit %(size)s""",
            {"from": first, "last": slots.last, "endpoint": endpoint, "size": _PAGE_BLOCKS},
        ):
            yield from map(Testimony._make, rows)
            first = rows[-1][0] + 1


def _false_proofs(connection: Connection, run: SlotRange) -> tuple[list[SlotRange], list[int]]:
    """What no link proves, and the blocks whose broken link is not on record."""
    ((unfounded,),) = connection.execute(_UNFOUNDED, {"slots": range_text(run), **run._asdict()})
    breaks = connection.execute(_UNNOTICED_BREAKS, (range_text(run),))
    return ranges_of(unfounded), [slot for (slot,) in breaks]
