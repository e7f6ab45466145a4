"""Lists of cases and of history. Nothing here reads a payload."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from ksp_pipeline.raw.comparison import field_name
from ksp_pipeline.raw.slots import EVERY_SLOT, SlotRange
from ksp_pipeline.store.database import Database
from ksp_pipeline.store.journal import ENGINE
from ksp_pipeline.store.segments import Locator
from ksp_pipeline.store.subjects import Target

Cursor = tuple[int, int]

# A field also matches what lies inside it.
_GROUP_MATCHES = """
    (%(field)s::text is null or exists (
        select from unnest(g.fields) name
        where starts_with(replace(name, '[]', '') || '.', replace(%(field)s, '[]', '') || '.')))
    and (%(endpoint)s::text is null or %(endpoint)s = any(g.endpoints))"""
_STATUSES = {
    "open": ("c.open", "g.open_cases"),
    "resolved": ("not c.open", "g.cases - g.open_cases"),
}
_IN_RANGE = "c.slot between %(first)s and %(last)s"
_REACHES_RANGE = f"""c.open and c.other_slots is not null and not {_IN_RANGE}
    and exists (select from unnest(c.other_slots) it where it between %(first)s and %(last)s)"""


@dataclass(frozen=True)
class CaseFilter:
    status: Literal["open", "resolved", "all"] = "open"
    field: str | None = None
    endpoint: str | None = None
    slots: SlotRange = EVERY_SLOT

    def parameters(self) -> dict[str, Any]:
        field = field_name(self.field) if self.field else None
        return {"field": field, "endpoint": self.endpoint, **self.slots._asdict()}


class CaseSummary(NamedTuple):
    slot: int
    key: int
    signature: bytes | None
    """None for a block's case."""
    open: bool
    revision: int
    opened_at: datetime
    updated_at: datetime
    classification: str
    fields: list[str]
    endpoints: list[str]

    @property
    def target(self) -> Target:
        return self.signature or self.slot

    @property
    def cursor(self) -> Cursor:
        return self.slot, self.key


class CaseGroup(NamedTuple):
    classification: str
    fields: list[str]
    endpoints: list[str]
    cases: int
    open_cases: int


class HistoryEntry(NamedTuple):
    id: int
    recorded_at: datetime
    signature: bytes | None
    slot: int
    action: str
    actor: str
    reason: str
    previous_hash: bytes | None
    chosen_hash: bytes
    fields: list[str]
    endpoints: list[str]


class Standing(NamedTuple):
    id: int
    field: str
    preferred: str
    other: str
    actor: str
    reason: str
    created_at: datetime


_CASE = """c.slot, c.key, c.signature, c.open, c.revision, c.opened_at, c.updated_at,
           g.classification, g.fields, g.endpoints"""
_ENTRY = """h.id, recorded_at, signature, slot, action, actor, reason, previous_hash,
            chosen_hash, coalesce(g.fields, '{}'), coalesce(g.endpoints, '{}')"""
_HISTORY = f"select {_ENTRY} from history h left join case_group g on g.id = h.group_id"


class Cases:
    def __init__(self, database: Database, locator: Locator) -> None:
        self._database = database
        self._locator = locator

    def page(self, wanted: CaseFilter, size: int, after: Cursor | None = None) -> list[CaseSummary]:
        """In slot order. `after` is the cursor of the last case of the page before."""
        slot, key = after or (-1, 0)
        later = "(c.slot, c.key) > (%(slot)s::int8, %(key)s::int8)"
        # Given two lower bounds, the index may start from the earlier one.
        onward = f"{later} and slot <= %(last)s" if slot >= wanted.slots.first else _IN_RANGE
        order = "order by slot, key limit %(size)s"
        # The first few of each group, so that a rare group is found as fast as a common one.
        parts = [
            f"""(select {_CASE} from case_group g, lateral (
                     select * from conflict_case c
                     where c.group_id = g.id and {status} and {onward} {order}) c
                 where {counted} > 0 and {_GROUP_MATCHES})"""
            for name, (status, counted) in _STATUSES.items()
            if wanted.status in (name, "all")
        ]
        if wanted.status != "resolved":
            parts.append(
                f"""(select {_CASE} from conflict_case c join case_group g on g.id = c.group_id
                     where {_REACHES_RANGE} and {later} and {_GROUP_MATCHES})"""
            )
        query = f"select * from ({' union all '.join(parts)}) found {order}"
        parameters = wanted.parameters() | {"slot": slot, "key": key, "size": size}
        return [CaseSummary(*row) for row in self._database.rows(query, parameters)]

    def pages(self, wanted: CaseFilter, size: int) -> Iterator[list[CaseSummary]]:
        after = None
        while page := self.page(wanted, size, after):
            yield page
            after = page[-1].cursor

    def groups(self, wanted: CaseFilter) -> list[CaseGroup]:
        """Counts, largest first. Over every slot they are read, not counted."""
        counts = "case_group"
        if wanted.slots != EVERY_SLOT:
            counts = f"""(
                select group_id as id, count(*) as cases, count(*) filter (where open) as open_cases
                from conflict_case c where {_IN_RANGE} or ({_REACHES_RANGE}) group by 1)"""
        number = {"open": "n.open_cases", "resolved": "n.cases - n.open_cases", "all": "n.cases"}
        rows = self._database.rows(
            f"""select g.classification, g.fields, g.endpoints, n.cases, n.open_cases
                from case_group g join {counts} n using (id)
                where {number[wanted.status]} > 0 and {_GROUP_MATCHES}
                order by {number[wanted.status]} desc, id""",
            wanted.parameters(),
        )
        return [CaseGroup(*row) for row in rows]

    def now(self) -> datetime:
        """On the clock that dates cases."""
        moment: datetime = self._database.rows("select now()")[0][0]
        return moment

    def count_open(self, slots: SlotRange) -> int:
        return sum(group.open_cases for group in self.groups(CaseFilter(slots=slots)))

    def of(self, target: Target) -> CaseSummary | None:
        rows = self._database.rows(
            f"""select {_CASE} from conflict_case c join case_group g on g.id = c.group_id
                where key = %s and signature is not distinct from %s""",
            self._identify(target),
        )
        return CaseSummary(*rows[0]) if rows else None

    def history(
        self,
        wanted: CaseFilter,
        size: int,
        before: int | None = None,
        *,
        by_operators: bool = False,
    ) -> list[HistoryEntry]:
        """Newest first. `before` is the id of the last entry of the page before."""
        actors = f"actor <> '{ENGINE}'" if by_operators else "true"
        wanted_rows = f"h.id < %(before)s and slot between %(first)s and %(last)s and {actors}"
        order = "order by h.id desc limit %(size)s"
        query = f"{_HISTORY} where {wanted_rows} {order}"
        if wanted.field or wanted.endpoint:
            # With the group as a range, only its own index gives this order: no scan by id can.
            query = f"""select {_ENTRY} from case_group g, lateral (
                            select * from history h
                            where h.group_id between g.id and g.id and {wanted_rows}
                            order by h.group_id desc, h.id desc limit %(size)s) h
                        where {_GROUP_MATCHES} {order}"""
        parameters = wanted.parameters() | {"size": size, "before": before or 2**63 - 1}
        return [HistoryEntry(*row) for row in self._database.rows(query, parameters)]

    def history_of(self, target: Target) -> list[HistoryEntry]:
        """Oldest first."""
        query = f"{_HISTORY} where key = %s and signature is not distinct from %s order by h.id"
        return [HistoryEntry(*row) for row in self._database.rows(query, self._identify(target))]

    def standing(self) -> list[Standing]:
        query = f"""select {", ".join(Standing._fields)} from standing_decision
                    where revoked_at is null order by id"""
        return [Standing(*row) for row in self._database.rows(query)]

    def _identify(self, target: Target) -> tuple[int, bytes | None]:
        return (target, None) if isinstance(target, int) else (self._locator.key(target), target)
