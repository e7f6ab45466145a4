"""The progress of a fetch: a bar on a terminal, and a line now and then anywhere else."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ksp_pipeline.cli.output import note
from ksp_pipeline.errors import KspError

if TYPE_CHECKING:
    from ksp_pipeline.ingest.fetcher import Progress

_LOG_EVERY = 10.0


@contextmanager
def interruptible() -> Iterator[None]:
    """SIGTERM ends the work as Ctrl-C does."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        raise KspError("interrupted. What was stored is kept: run it again to resume") from None
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def shown_progress() -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty():
        yield _logger()
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (rich.BarColumn(bar_width=20), rich.TextColumn("{task.description}"))
    with rich.Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
    ) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda it: bar.update(
            task,
            description=it.describe(),
            completed=it.slots,
            total=it.expected_slots or None,
        )


def _logger() -> Callable[[Progress], None]:
    due, paused = _LOG_EVERY, False

    def log(progress: Progress) -> None:
        nonlocal due, paused
        if progress.seconds >= due or paused != bool(progress.paused):
            due, paused = progress.seconds + _LOG_EVERY, bool(progress.paused)
            note(progress.describe())

    return log
