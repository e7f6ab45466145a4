"""The arguments that several commands take, and what they stand for."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

if TYPE_CHECKING:
    from ksp_pipeline.raw.slots import SlotRange
    from ksp_pipeline.settings import Settings
    from ksp_pipeline.store.facade import Store

RANGE_HELP = "A..B (both included), one slot, last:N or epoch:N."

Range = Annotated[str, typer.Argument(metavar="RANGE", help=RANGE_HELP)]
Network = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="mainnet, devnet, testnet or a name of your own. "
        "By default the archive's, and mainnet for a new one.",
    ),
]
Rpc = Annotated[
    list[str] | None,
    typer.Option(
        metavar="URL", help="An endpoint's URL, or its id in ksp.toml. Repeat it, best first."
    ),
]
NoVotes = Annotated[
    bool | None, typer.Option("--no-votes/--votes", help="Leave vote transactions out.")
]
Accounts = Annotated[
    list[str] | None,
    typer.Option("--account", metavar="KEY", help="Only what mentions this account. Repeatable."),
]
Proof = Annotated[
    bool, typer.Option("--proof", help="Fill an account scope from whole blocks, and prove it.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


class Commands(TyperGroup):
    """Lists each command with its whole first sentence, which Typer would cut to one line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for command in self.commands.values():
            command.short_help = re.split(r"(?<=\.)\s", command.help or "")[0]


def settings_with(**options: Any) -> Settings:
    from ksp_pipeline.settings import load_settings

    return load_settings(**options)


def new_run() -> str:
    """The id that a command's observations carry."""
    return os.urandom(16).hex()


def stored_range(store: Store, text: str) -> SlotRange:
    return store.reads.range(text, store.network)
