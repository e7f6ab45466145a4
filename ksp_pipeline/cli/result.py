"""The closing report of a campaign, a repair or a dry run."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

import typer

from ksp_pipeline.cli.output import EXIT_GAPS, count, duration, note, say, size
from ksp_pipeline.cli.verdict import verdict_lines
from ksp_pipeline.ingest.fetcher import Progress

if TYPE_CHECKING:
    from ksp_pipeline.backfill.estimate import Estimate
    from ksp_pipeline.backfill.result import Result

_MOST_VERDICTS = 20
_EXITS = {"complete": 0, "incomplete": EXIT_GAPS, "failed": 1, "cancelled": 1}


def finish(result: Result) -> NoReturn:
    """Prints the result and exits with its status."""
    verdicts = sorted(result.verdicts, key=lambda it: not it.gaps)
    lines = [
        line
        for verdict in verdicts[:_MOST_VERDICTS]
        for line in verdict_lines(verdict, result.causes, short=bool(result.shortfalls))
    ]
    if rest := verdicts[_MOST_VERDICTS:]:
        lines.append(f"And {len(rest):,} more, {sum(bool(it.gaps) for it in rest):,} with gaps.")
    lines += [*result.shortfalls, *result.notes]
    if result.missing:
        lines.append(f"INCOMPLETE: {count(len(result.missing), 'signature')} did not come:")
        lines += [f"  {signature}: {cause}" for signature, cause in result.missing.items()]
    name = f"Campaign {result.campaign}" if result.campaign else "Repair"
    say(*lines, f"{name}, {result.state}. This run: {_work(result.progress)}.")
    if result.outage:
        note(f"ksp: {result.outage}. Run it again to resume.")
    raise typer.Exit(_EXITS[result.state])


def say_estimate(estimate: Estimate, free_bytes: int | None) -> None:
    disk = size(estimate.disk_bytes)
    if free_bytes is not None:
        fits = "" if estimate.disk_bytes < free_bytes else ": IT WILL NOT FIT"
        disk += f" ({size(free_bytes)} free{fits})"
    rows = {
        "requests": f"{estimate.requests:,.0f}",
        "transactions": f"{estimate.transactions:,.0f}",
        "download": f"{size(estimate.download_bytes)} before compression",
        "disk": disk,
        "time": f"{duration(estimate.seconds)}, bound by {estimate.bound_by}",
    }
    say(
        f"Dry run: an estimate from {count(estimate.samples, 'sample')}. Nothing was stored.",
        *(f"{name:<12}  {value}" for name, value in rows.items()),
        *estimate.notes,
    )


def _work(it: Progress) -> str:
    return (
        f"{count(it.blocks, 'block')}, {count(it.transactions, 'transaction')} "
        f"({it.new_transactions:,} new, {it.new_variants:,} differing copies) "
        f"in {duration(it.seconds)}, {it.transactions_per_second:,.0f} tx/s, "
        f"{size(it.reply_bytes)} downloaded"
    )
