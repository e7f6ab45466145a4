"""`ksp export`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ksp_pipeline.cli import options
from ksp_pipeline.cli.output import EXIT_GAPS, count, note, say
from ksp_pipeline.errors import UsageError


class Format(StrEnum):
    RAW = "raw"
    PARQUET = "parquet"


def export(
    slots: options.Range,
    format_: Annotated[
        Format,
        typer.Option("--format", case_sensitive=False, help="raw is one canonical payload a line."),
    ] = Format.RAW,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A file for raw, in place of standard output; a folder for parquet.",
        ),
    ] = None,
    no_votes: options.NoVotes = None,
    accounts: options.Accounts = None,
    network: options.Network = None,
) -> None:
    """Write a range of stored transactions out."""
    from ksp_pipeline.archive.export import export_raw
    from ksp_pipeline.ingest.allocator import tune_for_reading
    from ksp_pipeline.raw.slots import describe

    tune_for_reading()
    settings = options.settings_with(network=network)
    scope = settings.scope(no_votes, accounts or ())
    with settings.open_store() as store:
        wanted = options.stored_range(store, slots)
        if format_ is Format.RAW:
            with _raw_output(output) as write:
                transactions, holes = export_raw(store, wanted, scope, write)
            summary = count(transactions, "transaction")
        else:
            from ksp_pipeline.archive.parquet import export_parquet

            folder = output or settings.home_path / "parquet" / scope.id
            done = export_parquet(store, wanted, scope, folder, settings.processes)
            holes = done.holes
            summary = (
                f"{count(done.transactions, 'transaction')} in {count(len(done.files), 'file')}, "
                f"{len(done.written):,} written now"
            )
            say(str(folder))
            for name in done.kept:
                note(f"{name} is left as it was: it holds slots that the archive now lacks.")
    state = "Complete" if holes.complete else "INCOMPLETE"
    note(f"{state}: slots {wanted}, scope {scope.id}: {summary}.", *holes.explain())
    if holes.attested:
        note(f"Attested by address history, not proven: {describe(holes.attested)}.")
    raise typer.Exit(0 if holes.complete else EXIT_GAPS)


@contextmanager
def _raw_output(path: Path | None) -> Iterator[Callable[[bytes], object]]:
    from ksp_pipeline.archive.files import replacing
    from ksp_pipeline.cli.tx import write_payload

    if path is None or str(path) == "-":
        if sys.stdout.isatty():
            yield lambda lines: write_payload(lines[:-1])
        else:
            yield sys.stdout.buffer.write
            sys.stdout.buffer.flush()
    elif path.is_dir():
        raise UsageError(f"{path} is a folder: a raw export is one file")
    elif not path.parent.is_dir():
        raise UsageError(f"the folder {path.parent} does not exist")
    else:
        # A pipe or a device is written to, never replaced.
        special = path.exists() and not path.is_file()
        with path.open("wb") if special else replacing(path.resolve()) as file:
            yield file.write
