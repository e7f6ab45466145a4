"""What the `ksp conflicts` commands share."""

from __future__ import annotations

import getpass
import os
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ksp_pipeline.cli.options import RANGE_HELP, settings_with, stored_range

if TYPE_CHECKING:
    from ksp_pipeline.store.cases import CaseFilter
    from ksp_pipeline.store.facade import Store
    from ksp_pipeline.store.journal import Author

Status = Literal["open", "resolved", "all"]

Target = Annotated[
    str, typer.Argument(metavar="SIG|SLOT", help="A transaction's signature, or a block's slot.")
]
Reason = Annotated[str, typer.Option(help="Why, for the history.")]
By = Annotated[str | None, typer.Option(help="Who, for the history. By default, your login.")]
Revision = Annotated[
    int | None, typer.Option(help="Refuse if the case is no longer at the revision `show` gave.")
]
Field = Annotated[str | None, typer.Option(help="Only those that differ on this, as `meta.fee`.")]
Endpoint = Annotated[str | None, typer.Option(metavar="ID", help="Only those it took part in.")]
Slots = Annotated[str | None, typer.Option("--range", "--slots", metavar="RANGE", help=RANGE_HELP)]
Limit = Annotated[int, typer.Option(min=1, help="At most this many.")]


def open_store(network: str | None) -> Store:
    return settings_with(network=network).open_store()


def author(by: str | None, reason: str) -> Author:
    from ksp_pipeline.store.journal import Author

    # A container's user may have no name.
    with suppress(KeyError, OSError):
        by = by or getpass.getuser()
    return Author(by or f"uid {os.getuid()}", reason)


def case_filter(
    store: Store, status: Status, field: str | None, endpoint: str | None, slots: str | None
) -> CaseFilter:
    from ksp_pipeline.raw.slots import EVERY_SLOT
    from ksp_pipeline.store.cases import CaseFilter

    return CaseFilter(status, field, endpoint, stored_range(store, slots) if slots else EVERY_SLOT)
