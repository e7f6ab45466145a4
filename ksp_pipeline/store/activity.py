"""Running totals, the change feed and the provider scorecard."""

from datetime import datetime
from typing import NamedTuple

from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.database import Database
from ksp_pipeline.store.ranges import ranges_of


class Totals(NamedTuple):
    sequence: int
    """Of the latest change."""
    transactions: int
    blocks: int
    single_witness_blocks: int
    open_cases: int
    auto_resolved: int
    promotions: int


class Change(NamedTuple):
    sequence: int
    committed_at: datetime
    kind: str
    transactions: int
    history_entries: int
    slots: list[SlotRange]


class Quality(NamedTuple):
    endpoint: str
    blocks_served: int
    less_complete: int
    conflicts: int
    false_skips: int
    requests: int
    errors: int
    mean_latency_ms: float | None
    reply_bytes: int


class Activity:
    def __init__(self, database: Database) -> None:
        self._database = database

    def totals(self) -> Totals:
        return Totals(*self._database.rows(f"select {', '.join(Totals._fields)} from tally")[0])

    def changes(self, after: int, limit: int = 10_000) -> list[Change]:
        """In commit order: no change ever appears before one that a reader has already seen."""
        rows = self._database.rows(
            f"""select {", ".join(Change._fields)} from change
                where sequence > %s order by sequence limit %s""",
            (after, limit),
        )
        return [Change._make([*row[:-1], ranges_of(row[-1])]) for row in rows]

    def provider_quality(self) -> list[Quality]:
        query = f"select {', '.join(Quality._fields)} from ksp.provider_quality order by endpoint"
        return [Quality(*row) for row in self._database.rows(query)]

    def disk_bytes(self) -> int:
        """Tables and indexes. It asks the file system about each, so it is not for hot paths."""
        rows = self._database.rows(
            """select sum(pg_total_relation_size(oid)) from pg_class
               where relnamespace = current_schema::regnamespace and relkind = 'r'"""
        )
        return int(rows[0][0])
