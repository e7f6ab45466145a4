"""`ksp prune` and `ksp restore`."""

from pathlib import Path
from typing import Annotated

import typer

from ksp_pipeline.cli import options
from ksp_pipeline.cli.output import EXIT_GAPS, count, note, say
from ksp_pipeline.cli.progress import interruptible
from ksp_pipeline.errors import UsageError

Folder = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="Where bundles are, in place of the setting archive_folder."),
]


def prune(
    slots: Annotated[str | None, typer.Argument(metavar="[RANGE]", help=options.RANGE_HELP)] = None,
    keep_last: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="In place of RANGE: all before the newest N slots. "
            "Without either, the setting keep_last_slots.",
        ),
    ] = None,
    folder: Folder = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the partitions that would go.")
    ] = False,
    network: options.Network = None,
) -> None:
    """Move the whole partitions in a range out of Postgres, into bundles.

    It exits with 1 if a partition has to stay.
    """
    with interruptible():
        from ksp_pipeline.archive.prune import before_last, foresee
        from ksp_pipeline.archive.prune import prune as prune_range

        settings = options.settings_with(network=network, keep_last_slots=keep_last)
        kept = settings.keep_last_slots
        if (slots is None and not kept) or (slots is not None and keep_last):
            raise UsageError("give either a RANGE or --keep-last N")
        with settings.open_store() as store:
            wanted = (
                before_last(store, kept or 0)
                if slots is None
                else options.stored_range(store, slots)
            )
            into = (folder or settings.archive_path).absolute()
            outcomes = []
            if wanted:
                for it in foresee(store, wanted) if dry_run else prune_range(store, into, wanted):
                    outcomes.append(it)
                    if it.refusal:
                        say(f"KEPT {it.slots}: {it.refusal}.")
                    else:
                        held = f"{it.slots}: {count(it.transactions, 'transaction')}"
                        say(f"Would prune {held}." if dry_run else f"Pruned {held}, to {it.bundle}")
            width = store.retention.width()
    if not outcomes:
        where = f"in {wanted}" if slots else f"before the newest {count(kept or 0, 'slot')}"
        why = f"no whole partition ({count(width, 'slot')}) {where} holds anything"
        say(f"Nothing to prune: {why if width else 'nothing is stored'}.")
    raise typer.Exit(1 if any(it.refusal for it in outcomes) else 0)


def restore(
    slots: options.Range,
    folder: Folder = None,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Take other archives' bundles of this network too.")
    ] = False,
    network: options.Network = None,
) -> None:
    """Bring back every pruned partition that touches a range."""
    with interruptible():
        from ksp_pipeline.archive.restore import restore as restore_range
        from ksp_pipeline.raw.slots import describe, intersect, union

        settings = options.settings_with(network=network)
        with settings.open_store() as store:
            wanted = options.stored_range(store, slots)
            restored = []
            source = (folder or settings.archive_path).absolute()
            for it in restore_range(store, source, wanted, adopt=adopt):
                restored.append(it.slots)
                held = count(it.transactions, "transaction")
                say(f"Restored {it.slots}: {held}, from {it.bundle}")
            gaps = intersect(union(gap.slots for gap in store.coverage.gaps()), union(restored))
            cases = sum(map(store.cases.count_open, union(restored)))
    if not restored:
        say(f"Nothing to restore: no slot in {wanted} is pruned.")
    elif settings.keep_last_slots:
        note("keep_last_slots is set, so the retention schedule may prune these slots again.")
    if cases:
        say(f"Open cases: {cases:,}. See `ksp conflicts list`.")
    if gaps:
        say(f"Gaps: {describe(gaps)}. `ksp repair` tries them again.")
    raise typer.Exit(EXIT_GAPS if gaps else 0)
