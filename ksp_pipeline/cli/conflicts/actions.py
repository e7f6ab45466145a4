"""Decisions on one case."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from ksp_pipeline.cli.conflicts.arguments import By, Reason, Revision, Target, author, open_store
from ksp_pipeline.cli.options import Network
from ksp_pipeline.cli.output import say

if TYPE_CHECKING:
    from ksp_pipeline.store.decisions import Decisions

Slot = Annotated[int | None, typer.Option(help="Where variants in two slots have that hash.")]
_HASH_HELP = "A variant's hash, or its first digits."


@contextmanager
def _deciding(text: str, network: str | None) -> Iterator[tuple[Decisions, bytes | int]]:
    from ksp_pipeline.store.subjects import parse_target

    target = parse_target(text)
    with open_store(network) as store:
        yield store.decisions, target
        detail = store.detail(target)
        state = "open" if detail.case and detail.case.open else "resolved"
        say(f"Canonical: {detail.variants[0].hash.hex()}. The case is {state}.")
        if isinstance(target, int) and state == "resolved":
            parent = detail.variants[0].block.header.parent_slot
            if any(it.first <= target and it.last >= parent for _, it in store.coverage.gaps()):
                say("This leaves slots to fetch: run `ksp repair`.")


def promote(
    target: Target,
    hash_: Annotated[str, typer.Argument(metavar="HASH", help=_HASH_HELP)],
    slot: Slot = None,
    reason: Reason = "",
    by: By = None,
    revision: Revision = None,
    network: Network = None,
) -> None:
    """Make a variant canonical. The others stay stored."""
    with _deciding(target, network) as (decisions, subject):
        decisions.promote(subject, hash_, author(by, reason), revision, slot)


def keep(
    target: Target,
    reason: Reason = "",
    by: By = None,
    revision: Revision = None,
    network: Network = None,
) -> None:
    """Keep the canonical variant, and close the case."""
    with _deciding(target, network) as (decisions, subject):
        decisions.keep(subject, author(by, reason), revision)


def merge(
    target: Target,
    hashes: Annotated[
        list[str] | None, typer.Argument(metavar="[HASH]...", help="By default, all of them.")
    ] = None,
    reason: Reason = "",
    by: By = None,
    revision: Revision = None,
    network: Network = None,
) -> None:
    """Join variants that do not contradict each other into a synthetic one."""
    with _deciding(target, network) as (decisions, subject):
        decisions.merge(subject, author(by, reason), revision, hashes or ())


def reopen(
    target: Target,
    reason: Reason = "",
    by: By = None,
    revision: Revision = None,
    network: Network = None,
) -> None:
    """Open a case again. Only an operator closes it after that."""
    with _deciding(target, network) as (decisions, subject):
        decisions.reopen(subject, author(by, reason), revision)


def restore(
    target: Target,
    hash_: Annotated[
        str | None, typer.Argument(metavar="[HASH]", help="By default, the one before this.")
    ] = None,
    slot: Slot = None,
    reason: Reason = "",
    by: By = None,
    revision: Revision = None,
    network: Network = None,
) -> None:
    """Go back to a variant that was canonical before."""
    with _deciding(target, network) as (decisions, subject):
        decisions.restore(subject, author(by, reason), revision, hash_, slot)


def except_break(
    slot: Annotated[int, typer.Argument(min=0, max=2**62, help="The block after the break.")],
    reason: Reason = "",
    by: By = None,
    network: Network = None,
) -> None:
    """Accept that a block does not chain to the one before it."""
    with open_store(network) as store:
        store.decisions.except_break(slot, author(by, reason))
    say(f"An exception is recorded for slot {slot}.")
