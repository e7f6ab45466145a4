"""The progress of a fetch: a bar on a terminal, and a line now and then anywhere else."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ksp_pipeline.cli.output import note
from ksp_pipeline.ingest.fetcher import Progress

_LOG_EVERY = 10.0


@contextmanager
def shown_progress() -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty():
        yield _logger()
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (rich.BarColumn(), rich.TextColumn("{task.description}"), rich.TimeRemainingColumn())
    with rich.Progress(
        *columns, "left", console=Console(stderr=True), transient=True, refresh_per_second=4
    ) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda it: bar.update(
            task, description=_describe(it), completed=it.slots, total=it.expected_slots or None
        )


def _logger() -> Callable[[Progress], None]:
    due = _LOG_EVERY

    def log(progress: Progress) -> None:
        nonlocal due
        if progress.seconds >= due:
            due = progress.seconds + _LOG_EVERY
            left = progress.expected_slots - progress.slots
            eta = (
                f", {progress.seconds * left / progress.slots:,.0f} s left"
                if progress.slots and left > 0
                else ""
            )
            note(_describe(progress) + eta)

    return log


def _describe(progress: Progress) -> str:
    rate = f"{progress.transactions:,} transactions, {progress.transactions_per_second:,.0f} tx/s"
    if not progress.expected_slots:
        return rate
    done = min(progress.slots, progress.expected_slots)
    return f"{done:,}/{progress.expected_slots:,} slots, {rate}"
