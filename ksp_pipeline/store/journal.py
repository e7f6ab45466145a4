"""What a write transaction changes beside the data: cases, history, coverage, totals, the feed."""

import re
from collections import Counter
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange, union
from ksp_pipeline.store.database import Connection
from ksp_pipeline.store.ranges import multirange_text, range_text
from ksp_pipeline.store.scopes import scope_columns
from ksp_pipeline.store.subjects import BlockVariant, Case, Group, Subject, V, Variant

ENGINE = "ksp"
"""The actor in the history of what no person decided."""

_LONGEST_REASON = 2_000
_TOTALS = (
    "transactions",
    "blocks",
    "single_witness_blocks",
    "open_cases",
    "auto_resolved",
    "promotions",
)
_CASE_COLUMNS = {
    "key": "int8",
    "signature": "bytea",
    "slot": "int8",
    "other_slots": "int8[]",
    "group_id": "int8",
    "revision": "int4",
    "open": "bool",
    "held": "bool",
}
_HISTORY_COLUMNS = {
    "key": "int8",
    "signature": "bytea",
    "slot": "int8",
    "group_id": "int8",
    "action": "text",
    "actor": "text",
    "reason": "text",
    "chosen_hash": "bytea",
    "previous_slot": "int8",
    "previous_hash": "bytea",
}


@dataclass(frozen=True)
class Author:
    actor: str
    reason: str = ""

    def __post_init__(self) -> None:
        for text in (self.actor, self.reason):
            if len(text) > _LONGEST_REASON or re.search(r"[\x00\ud800-\udfff]", text):
                raise UsageError(
                    f"a name or reason is text of at most {_LONGEST_REASON:,} characters"
                )


class Journal:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.totals: Counter[str] = Counter()
        self.blocks_served: Counter[str] = Counter()
        self.less_complete: Counter[str] = Counter()
        self.touched: set[tuple[int, int]] = set()
        """Slot ranges to announce in the feed. With none, the transaction changed nothing."""
        self.relinked: set[int] = set()
        """Slots whose canonical block is new."""
        self.reprove: list[SlotRange] = []
        self._spans: dict[tuple[Scope, str], list[tuple[int, int]]] = {}
        self._groups: dict[int, Group] = {}
        self._cases_before: dict[Subject[Any], Case | None] = {}
        self._history: list[tuple[Any, ...]] = []

    def add_span(self, scope: Scope, kind: str, slots: tuple[int, int]) -> None:
        if slots[0] <= slots[1]:
            self._spans.setdefault((scope, kind), []).append(slots)
            self.touched.add(slots)

    def set_case(self, subject: Subject[V], group: Group | None, open_: bool, held: bool) -> None:
        """Without a group, the case stays in the one it has."""
        before = subject.case
        self._cases_before.setdefault(subject, before)
        self.totals["opened_cases"] += open_ and not (before and before.open)
        if group:
            self._groups[id_ := group.id] = group
        else:
            assert before
            id_ = before.group_id
        subject.case = Case(id_, before.revision + 1 if before else 1, open_, held)
        for variant in subject.variants:
            self.touched.add((variant.slot, variant.slot))

    def note(
        self,
        subject: Subject[Any],
        action: str,
        author: Author,
        previous: Variant | BlockVariant | None,
        group: Group | None = None,
    ) -> None:
        """One line of history. `previous` is the canonical before it.

        Its fields and endpoints are those of `group`, or else of the subject's case.
        """
        chosen = subject.canonical
        assert chosen
        id_ = subject.case.group_id if subject.case else None
        if group:
            self._groups[id_ := group.id] = group
        self._history.append(
            (
                subject.key,
                subject.signature,
                chosen.slot,
                id_,
                action,
                author.actor,
                author.reason,
                chosen.hash,
                previous and previous.slot,
                previous and previous.hash,
            )
        )
        self.touched.add((chosen.slot, chosen.slot))
        if previous:
            self.touched.add((previous.slot, previous.slot))

    def commit(self, kind: str) -> None:
        if not self.touched:
            return
        group_counts = self._save_cases()
        self._copy("history", _HISTORY_COLUMNS, self._history)
        # From here on other writers wait, so the rest is sent without waiting for replies.
        with self._connection.pipeline():
            execute = self._connection.execute
            execute(
                f"""with counted as (
                        update tally set sequence = sequence + 1,
                            {", ".join(f"{name} = {name} + %s" for name in _TOTALS)}
                        returning sequence)
                    insert into change (sequence, kind, slots, transactions, history_entries)
                    select sequence, %s, %s, %s, %s from counted""",
                (
                    *(self.totals[name] for name in _TOTALS),
                    *(kind, multirange_text(union(self.touched))),
                    *(self.totals["transactions"], len(self._history)),
                ),
            )
            self._save_coverage()
            for id_, (cases, open_cases) in group_counts.items():
                self._count_group(id_, cases, open_cases)
            for endpoint in self.blocks_served.keys() | self.less_complete:
                execute(
                    """insert into endpoint_tally as t values (%s, %s, %s)
                       on conflict (endpoint) do update set blocks = t.blocks + excluded.blocks,
                           less_complete = t.less_complete + excluded.less_complete""",
                    (endpoint, self.blocks_served[endpoint], self.less_complete[endpoint]),
                )

    def _save_coverage(self) -> None:
        execute = self._connection.execute
        for (scope, kind), spans in self._spans.items():
            if scope.filtered:
                execute(
                    "insert into scope values (%s, %s, %s) on conflict do nothing",
                    (scope.id, *scope_columns(scope)),
                )
            execute(
                """select add_span(%s, %s, lower(run), upper(run) - 1)
                   from unnest(%s::int8multirange) run""",
                (scope.id, kind, multirange_text(union(spans))),
            )
        for slots in self.reprove:
            execute("select prove_again(%s)", (range_text(slots),))
        if self.relinked:
            runs = union((slot, slot) for slot in self.relinked)
            execute("select check_links(%s)", (multirange_text(runs),))

    def _save_cases(self) -> dict[int, list[int]]:
        """Returns the change in each group's cases and open cases."""
        counts = {id_: [0, 0] for id_ in self._groups}
        new: list[tuple[Any, ...]] = []
        changed = []
        for subject, before in self._cases_before.items():
            for case, sign in ((before, -1), (subject.case, 1)):
                if case:
                    count = counts.setdefault(case.group_id, [0, 0])
                    count[0] += sign
                    count[1] += sign * case.open
            assert subject.canonical and subject.case
            slot = subject.canonical.slot
            others = [it.slot for it in subject.variants if it.slot != slot]
            row = (subject.key, subject.signature, slot, others or None, *subject.case)
            if before:
                changed.append((*row[2:], *row[:2]))
            else:
                new.append(row)
        self.totals["open_cases"] += sum(open_cases for _, open_cases in counts.values())
        # By slot and key, as two of the indexes are.
        self._copy("conflict_case", _CASE_COLUMNS, sorted(new, key=itemgetter(2, 0)))
        if changed:
            self._connection.cursor().executemany(
                """update conflict_case
                   set (slot, other_slots, group_id, revision, open, held, updated_at)
                       = (%s, %s, %s, %s, %s, %s, now())
                   where key = %s and signature is not distinct from %s""",
                changed,
            )
        return counts

    def _count_group(self, id_: int, cases: int, open_cases: int) -> None:
        if group := self._groups.get(id_):
            self._connection.execute(
                "insert into case_group values (%s, %s, %s, %s, 0, 0) on conflict do nothing",
                (id_, group.classification, list(group.fields), list(group.endpoints)),
            )
        self._connection.execute(
            "update case_group set cases = cases + %s, open_cases = open_cases + %s where id = %s",
            (cases, open_cases, id_),
        )

    def _copy(self, table: str, columns: dict[str, str], rows: list[tuple[Any, ...]]) -> None:
        if rows:
            statement = f"copy {table} ({', '.join(columns)}) from stdin (format binary)"
            with self._connection.cursor().copy(statement) as copy:
                copy.set_types(list(columns.values()))
                for row in rows:
                    copy.write_row(row)
