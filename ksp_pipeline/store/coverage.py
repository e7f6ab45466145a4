"""What was asked for, what is proven, and what is missing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange, subtract, total, union
from ksp_pipeline.store.cases import Cases
from ksp_pipeline.store.database import Database
from ksp_pipeline.store.ranges import ranges_of
from ksp_pipeline.store.scopes import coverage_parameters, scope_of
from ksp_pipeline.store.segments import Locator
from ksp_pipeline.store.writing import Write, run_write

_SCOPE = "%(no_votes)s, %(accounts)s::text[]"
_SLOTS = "%(slots)s::int8range"
_BETWEEN = "slot between %(first)s and %(last)s"


class Gap(NamedTuple):
    scope: Scope
    slots: SlotRange


class ChainBreak(NamedTuple):
    slot: int
    parent_slot: int
    cause: str
    excepted: bool


@dataclass(frozen=True)
class Verdict:
    slots: SlotRange
    scope: Scope
    gaps: list[SlotRange]
    attested: list[SlotRange]
    """Filled from address history, which no block proves."""
    pruned: list[SlotRange]
    blocks: int
    skipped_slots: int
    single_witness_blocks: int
    transactions: int
    """All that is stored in these slots, whatever the scope."""
    open_cases: int
    disputed_slots: list[int]
    chain_breaks: list[ChainBreak]

    @property
    def acquisition_complete(self) -> bool:
        return not self.gaps

    @property
    def canonical_complete(self) -> bool:
        return not self.open_cases


class Coverage:
    def __init__(self, database: Database, locator: Locator, cases: Cases) -> None:
        self._database = database
        self._locator = locator
        self._cases = cases

    def ask(self, scope: Scope, slots: SlotRange) -> None:
        """From now on, whatever is not proven in these slots is a gap."""
        self._add(scope, "asked", slots)

    def bundles_away(self) -> list[str]:
        """The names of those that are pruned and not restored."""
        query = "select name from bundle where restored_at is null"
        return [name for (name,) in self._database.rows(query)]

    def attest(self, scope: Scope, slots: SlotRange, away: Sequence[str] = ()) -> None:
        """Every transaction that address history lists in these slots is committed.

        `away` is `bundles_away` from before the first was looked up. Slots that were pruned since
        have lost theirs again, and stay a gap.
        """

        def work(write: Write) -> None:
            since = write.connection.execute(
                """select first_slot, last_slot from bundle
                   where restored_at is null and name <> all(%s::text[])""",
                (list(away),),
            )
            for run in subtract(union([slots]), union(since)):
                write.journal.add_span(scope, "attested", run)

        run_write(self._database, self._locator, "attested", work)

    def unproven(self, scope: Scope, slots: SlotRange) -> list[SlotRange]:
        """The slots that no block covers, or did before it was pruned."""
        spans = f"spans({_SCOPE}, '{{proven,was_proven}}', {_SLOTS})"
        return self._ranges(f"int8multirange({_SLOTS}) - {spans}", scope, slots)

    def unsettled(self, scope: Scope, slots: SlotRange) -> list[SlotRange]:
        """The gaps among these slots, whether or not they were asked for."""
        return self._ranges(f"unsettled({_SCOPE}, {_SLOTS})", scope, slots)

    def spans(self, scope: Scope, kind: str, slots: SlotRange) -> list[SlotRange]:
        """`asked`, `proven`, `attested` or `pruned`, in this scope or a wider one."""
        return self._ranges(f"spans({_SCOPE}, array[%(kind)s], {_SLOTS})", scope, slots, kind=kind)

    def gaps(self) -> list[Gap]:
        rows = self._database.rows(
            """select no_votes, accounts, first_slot, last_slot
               from gap join scope on scope.id = gap.scope order by first_slot, id"""
        )
        return [Gap(scope_of(*row[:2]), SlotRange(*row[2:])) for row in rows]

    def asked(self) -> dict[Scope, list[SlotRange]]:
        rows = self._database.rows(
            """select no_votes, accounts, range_agg(int8range(first_slot, last_slot, '[]'))
               from span join scope on scope.id = span.scope where kind = 'asked'
               group by id order by id"""
        )
        return {scope_of(*row[:2]): ranges_of(row[2]) for row in rows}

    def chain_breaks(self, slots: SlotRange) -> list[ChainBreak]:
        rows = self._database.rows(
            """select slot, parent_slot, cause, excepted from chain_break
               where slot >= %s and parent_slot < %s order by slot""",
            slots,
        )
        return [ChainBreak(*row) for row in rows]

    def witnesses(self, slots: SlotRange, *, whole: bool = False) -> dict[int, frozenset[str]]:
        """Who sent each slot's block. `whole` leaves out those that sent only its signatures."""
        rows = self._database.rows(
            """select slot, array_agg(distinct endpoint) from delivery
               where slot between %s and %s and block_hash is not null
                 and (scope is not null or not %s)
               group by slot order by slot""",
            (*slots, whole),
        )
        return {slot: frozenset(endpoints) for slot, endpoints in rows}

    def dissenters(self, slots: SlotRange) -> dict[int, frozenset[str]]:
        """Who has only sent blocks that are not canonical."""
        rows = self._database.rows(
            """select slot, array_agg(endpoint) from (
                   select d.slot, endpoint from delivery d
                   join block b on (b.slot, b.hash) = (d.slot, d.block_hash)
                   where d.slot between %s and %s group by 1, 2 having not bool_or(canonical)
               ) dissent group by slot""",
            slots,
        )
        return {slot: frozenset(endpoints) for slot, endpoints in rows}

    def verdict(self, scope: Scope, slots: SlotRange) -> Verdict:
        proven = f"spans({_SCOPE}, '{{proven}}', {_SLOTS})"
        ((gaps, attested, pruned, sound, blocks, single, settled, transactions, disputed),) = (
            self._database.rows(
                f"""with runs as materialized (
                        select unsettled({_SCOPE}, {_SLOTS}) as gaps, {proven} as proven),
                    blocks as (
                        select slot, (select count(distinct endpoint) from delivery d
                                      where d.slot = b.slot and d.block_hash = b.hash) as witnesses
                        from block b where canonical and scopes <> '{{}}' and {_BETWEEN})
                    select gaps,
                        spans({_SCOPE}, '{{attested}}', {_SLOTS}) - proven - gaps,
                        spans({_SCOPE}, '{{pruned}}', {_SLOTS}) - proven - gaps,
                        proven - gaps,
                        (select count(*) from blocks),
                        (select count(*) from blocks where witnesses = 1),
                        (select count(*) from blocks where slot <@ proven and not slot <@ gaps),
                        (select coalesce(sum(member_count), 0) from segment where {_BETWEEN})
                        - (select count(*) from variant
                           where {_BETWEEN} and (sidelined or not canonical)),
                        array(select slot from conflict_case
                              where open and signature is null and {_BETWEEN} order by slot)
                    from runs""",
                coverage_parameters(scope, slots),
            )
        )
        return Verdict(
            *(slots, scope, ranges_of(gaps), ranges_of(attested), ranges_of(pruned)),
            blocks=blocks,
            skipped_slots=total(ranges_of(sound)) - settled,
            single_witness_blocks=single,
            transactions=transactions,
            open_cases=self._cases.count_open(slots),
            disputed_slots=disputed,
            chain_breaks=self.chain_breaks(slots),
        )

    def _add(self, scope: Scope, kind: str, slots: SlotRange) -> None:
        run_write(
            self._database, self._locator, kind, lambda it: it.journal.add_span(scope, kind, slots)
        )

    def _ranges(
        self, expression: str, scope: Scope, slots: SlotRange, **more: str
    ) -> list[SlotRange]:
        rows = self._database.rows(f"select {expression}", coverage_parameters(scope, slots) | more)
        return ranges_of(rows[0][0])
