"""`ksp index`: the address index and the plain tables."""

from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from ksp_pipeline.cli import options
from ksp_pipeline.cli.output import EXIT_GAPS, count, say, say_json
from ksp_pipeline.errors import UsageError

if TYPE_CHECKING:
    from ksp_pipeline.archive.building import Built

app = typer.Typer(help="Build the address index and the plain SQL tables.", no_args_is_help=True)


class Which(StrEnum):
    ADDRESSES = "addresses"
    TABLES = "tables"


Name = Annotated[Which, typer.Argument(case_sensitive=False)]


@app.command()
def build(
    name: Name,
    slots: Annotated[
        str | None,
        typer.Argument(metavar="[RANGE]", help=f"{options.RANGE_HELP} Without it, every slot."),
    ] = None,
    no_votes: options.NoVotes = None,
    accounts: options.Accounts = None,
    network: options.Network = None,
) -> None:
    """Build from stored transactions. Slots that are built and fresh are passed over."""
    from ksp_pipeline.archive.address_index import build_address_index
    from ksp_pipeline.archive.plain_tables import build_tables

    chosen = no_votes is not None or accounts
    if name is Which.ADDRESSES and chosen:
        raise UsageError("the address index takes no scope: it holds all that is stored")
    settings = options.settings_with(network=network)
    scope = settings.scope(no_votes, accounts or ())
    with settings.open_store() as store:
        wanted = options.stored_range(store, slots) if slots else None
        if name is Which.ADDRESSES:
            built = build_address_index(store, wanted, scope)
        else:
            held = None if chosen else store.derived.state("tables")
            built = build_tables(store, held.scope if held else scope, wanted)
    _report([(name, built)])


@app.command()
def refresh(network: options.Network = None) -> None:
    """Build again the slots that have changed since they were built."""
    from ksp_pipeline.archive import refresh

    settings = options.settings_with(network=network)
    with settings.open_store() as store:
        builds = [
            (name, it)
            for name in Which
            for it in refresh.refresh(store, name.value, settings.scope())
        ]
    if not builds:
        say("Nothing is stale.")
    _report(builds)


@app.command()
def status(json: options.Json = False, network: options.Network = None) -> None:
    """Show which slots are built, and which of them are stale."""
    from ksp_pipeline.raw.slots import describe

    with options.settings_with(network=network).open_store() as store:
        states = {name: store.derived.state(name.value) for name in Which}
        sizes = {name: store.derived.disk_bytes(name.value) for name in Which}
    if json:
        say_json(
            {
                name: it
                and {"scope": it.scope.id, "built": it.built, "stale": it.stale, "short": it.short}
                | {"bytes": sizes[name]}
                for name, it in states.items()
            }
        )
        return
    for name, it in states.items():
        if it and it.built:
            stale = f"stale: {describe(it.stale)}" if it.stale else "none stale"
            size = f"{sizes[name] / 1e6:,.1f} MB"
            say(f"{name}: scope {it.scope.id}, {size}, slots {describe(it.built)}; {stale}")
        else:
            say(f"{name}: not built")


@app.command()
def drop(name: Name, network: options.Network = None) -> None:
    """Remove it and free its disk. The archive is untouched."""
    with options.settings_with(network=network).open_store() as store:
        say(f"{name}: {'dropped' if store.derived.drop(name.value) else 'not built'}")


def _report(builds: list[tuple[Which, Built]]) -> None:
    from ksp_pipeline.raw.slots import describe

    for name, built in builds:
        state = "Complete" if built.complete else "INCOMPLETE"
        slots, read = describe(built.slots) or "none", count(built.transactions, "transaction")
        say(f"{state}: {name}, slots {slots}: {read} read.", *built.holes.explain())
        if built.stale:
            say(f"Changed meanwhile: {describe(built.stale)}. `ksp index refresh` takes them in.")
    raise typer.Exit(0 if all(built.complete for _, built in builds) else EXIT_GAPS)
