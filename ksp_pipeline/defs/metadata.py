"""What the UI shows. Text from the chain or from an operator goes in tables, never in Markdown."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import islice
from logging import Logger
from typing import Any

from dagster import MetadataValue, TableColumn, TableRecord, TableSchema

from ksp_pipeline.backfill.result import Result
from ksp_pipeline.ingest.fetcher import Progress
from ksp_pipeline.raw.slots import describe, total
from ksp_pipeline.settings import Settings
from ksp_pipeline.store.activity import Totals
from ksp_pipeline.store.coverage import Verdict

Metadata = dict[str, Any]

MOST_ROWS = 25
"""Nothing prunes the event log, so whole lists stay in the Store."""
CONFLICT_COUNTERS = (
    "unresolved_content_conflict_count",
    "auto_resolved_conflict_count",
    "canonical_promotion_count",
)
_FIRST_PROGRESS, _RAREST_PROGRESS = 5.0, 60.0


def table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], most: int = MOST_ROWS
) -> MetadataValue[Any]:
    records = [
        TableRecord(dict(zip(columns, map(_cell, row), strict=True))) for row in islice(rows, most)
    ]
    return MetadataValue.table(records, TableSchema([TableColumn(name) for name in columns]))


def desk_link(settings: Settings, path: str) -> MetadataValue[Any]:
    return MetadataValue.url(settings.desk_url.rstrip("/") + path)


def of_progress(progress: Progress) -> Metadata:
    return {
        "fetched_blocks": progress.blocks,
        "fetched_transactions": progress.transactions,
        "new_transactions": progress.new_transactions,
        "reply_bytes": progress.reply_bytes,
        "seconds": round(progress.seconds, 2),
        "transactions_per_second": round(progress.transactions_per_second),
    }


def of_verdict(verdict: Verdict) -> Metadata:
    return {
        "slots": str(verdict.slots),
        "scope": verdict.scope.id,
        "transactions": verdict.transactions,
        "blocks": verdict.blocks,
        "skipped_slots": verdict.skipped_slots,
        "single_witness_blocks": verdict.single_witness_blocks,
        "attested_slots": total(verdict.attested),
        "pruned_slots": total(verdict.pruned),
        "gap_slots": total(verdict.gaps),
        "gaps": describe(verdict.gaps) or "none",
        "disputed_blocks": len(verdict.disputed_slots),
        "chain_breaks": sum(not it.excepted for it in verdict.chain_breaks),
        "open_cases": verdict.open_cases,
    }


def of_conflicts(totals: Totals) -> Metadata:
    counts = (totals.open_cases, totals.auto_resolved, totals.promotions)
    return dict(zip(CONFLICT_COUNTERS, counts, strict=True))


def of_problems(result: Result) -> Metadata:
    gaps = result.gaps
    problems = [
        *((None, it) for it in filter(None, [result.outage, *result.shortfalls, *result.notes])),
        *(
            (slot, cause)
            for slot, cause in sorted(result.causes.items())
            if any(slot in it.slots for it in gaps)
        ),
        *result.missing.items(),
    ]
    return {"problems": table(("where", "what"), problems)} if problems else {}


def progress_logger(log: Logger) -> Callable[[Progress], None]:
    """A line after five seconds, then ever more rarely, down to one a minute."""
    due = _FIRST_PROGRESS

    def watch(progress: Progress) -> None:
        nonlocal due
        if progress.seconds >= due:
            due = progress.seconds + min(progress.seconds, _RAREST_PROGRESS)
            log.info(progress.describe())

    return watch


def _cell(value: object) -> str | int | float | bool | None:
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    if isinstance(value, list | frozenset):
        return ", ".join(map(str, value if isinstance(value, list) else sorted(value)))[:500]
    return value if isinstance(value, int | float | None) else str(value)[:500]
