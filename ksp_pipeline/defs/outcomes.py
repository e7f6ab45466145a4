"""A run succeeds only when its work is complete, and otherwise says what is missing."""

from collections.abc import Iterable

from dagster import Failure, OpExecutionContext

from ksp_pipeline.backfill.result import Result
from ksp_pipeline.defs.metadata import Metadata, of_problems, of_progress, table
from ksp_pipeline.raw.slots import SlotRange, describe, total


def failure(
    headline: str, gaps: list[SlotRange], causes: Iterable[str | None], shown: Metadata
) -> Failure:
    missing = f"Gaps ({total(gaps):,} of its slots): {describe(gaps)}." if gaps else None
    return Failure(" ".join(filter(None, [headline, missing, *causes])), shown)


def conclude(context: OpExecutionContext, name: str, result: Result) -> None:
    columns = ("slots", "scope", "blocks", "single_witness_blocks", "transactions", "gap_slots")
    verdicts = (
        (str(it.slots), it.scope.id, it.blocks, it.single_witness_blocks, it.transactions, gaps)
        for it in result.verdicts
        for gaps in [total(it.gaps)]
    )
    shown = of_progress(result.progress) | of_problems(result)
    shown["verdicts"] = table(columns, verdicts)
    if not result.complete:
        missing = f"Signatures missing: {len(result.missing):,}." if result.missing else None
        causes = [missing, *result.shortfalls, result.outage]
        raise failure(f"{name}: {result.state}.", result.gaps, causes, shown)
    context.log.info(
        f"{name}: complete, with {result.progress.new_transactions:,} new transactions."
    )
    context.add_output_metadata(shown)
