"""`ksp doctor`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from ksp_pipeline.cli import options
from ksp_pipeline.cli.output import count, say, say_json, say_table

if TYPE_CHECKING:
    from ksp_pipeline.backfill.parity import Parity


def doctor(
    rpc: options.Rpc = None,
    sources: Annotated[
        list[str] | None,
        typer.Option("--source", metavar="KIND=URL", help="A live source. Repeatable."),
    ] = None,
    parity: Annotated[
        bool, typer.Option("--parity", help="Also compare a few recent blocks, byte for byte.")
    ] = False,
    json: options.Json = False,
    network: options.Network = None,
) -> None:
    """Try each endpoint and source, and say what it can do. Exit status 1 if one fails."""
    from ksp_pipeline.backfill.doctor import examine
    from ksp_pipeline.backfill.parity import check_parity

    settings = options.settings_with(rpc=rpc, sources=sources, network=network)
    with settings.open_store() as store:
        endpoints, streams = settings.remotes(store.network)
        findings = examine(store, endpoints, streams)
        failed = {it.id for it in findings if it.problem}
        if not json:
            rows = [it.cells() for it in findings]
            say_table(list(rows[0]), [list(row.values()) for row in rows])
            for it in findings:
                if it.problem:
                    say(f"{it.id}: {it.problem}")
        compared = []
        if parity and (sound := [it for it in endpoints if it.id not in failed]):
            compared = check_parity(store, sound, [it for it in streams if it.id not in failed])
    if json:
        say_json({"inventory": findings, "parity": compared if parity else None})
    elif parity:
        lines = [line for it in compared for line in _parity_lines(it)]
        say("", *lines or ["Parity needs a working endpoint, and another or a source of blocks."])
    if failed or (parity and not (compared and all(it.holds for it in compared))):
        raise typer.Exit(1)


def _parity_lines(it: Parity) -> list[str]:
    state = "FAILED" if it.problem else "identical" if it.holds else "DIFFERENT"
    counts = [
        count(len(it.slots), "block"),
        f"{count(it.identical, 'transaction')} identical",
        *([f"{it.differing:,} differing"] if it.differing else []),
        *([f"{it.over_http:,} left to HTTP"] if it.over_http else []),
    ]
    return [
        f"{it.id} against {it.against}: {state}: {', '.join(counts)}.",
        *(f"  {what} in {n:,}, such as {it.examples[what]}" for what, n in it.fields.most_common()),
        *([f"  {it.problem}"] if it.problem else []),
    ]
