"""Where each gap stands with automatic repair."""

from datetime import datetime
from typing import NamedTuple

from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.coverage import Gap
from ksp_pipeline.store.database import Database
from ksp_pipeline.store.ranges import range_text
from ksp_pipeline.store.scopes import scope_of


class GapState(NamedTuple):
    scope: Scope
    slots: SlotRange
    state: str
    """fetching, due, waiting or parked."""
    reason: str | None
    """Why it is parked."""
    attempts: int
    next_attempt_at: datetime | None


class Repairs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def gaps(self) -> list[GapState]:
        rows = self._database.rows(
            """select no_votes, accounts, first_slot, last_slot, state, reason, attempts,
                      next_attempt_at
               from ksp.gaps g join scope on scope.id = g.scope order by first_slot, id"""
        )
        return [
            GapState(scope_of(no_votes, accounts), SlotRange(first, last), *rest)
            for no_votes, accounts, first, last, *rest in rows
        ]

    def set_cap(self, slots: int) -> None:
        """Kept in the Store, so that SQL and `ksp status` show what it parks."""
        self._database.rows(
            "update repair_cap set slots = %(it)s where slots <> %(it)s returning slots",
            {"it": slots},
        )

    def count_try(self, gap: Gap, delays: list[float]) -> None:
        """The gap then waits for the next of `delays`, or is parked if they are used up."""
        self._database.rows(
            "select count_repair(%s, %s, %s::float8[])",
            (gap.scope.id, range_text(gap.slots), delays),
        )

    def release(self, gap: Gap) -> None:
        """Forgets its attempts and its parking."""
        self._database.rows("select release_gaps(%s, %s)", (gap.scope.id, range_text(gap.slots)))
