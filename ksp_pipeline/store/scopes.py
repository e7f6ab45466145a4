"""Scopes, to and from the two columns that describe one."""

from typing import Any

from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.ranges import range_text


def scope_of(no_votes: bool, accounts: list[str] | None) -> Scope:
    return Scope(no_votes, frozenset(accounts or ()))


def scope_columns(scope: Scope) -> tuple[bool, list[str] | None]:
    return scope.no_votes, sorted(scope.accounts) or None


def coverage_parameters(scope: Scope, slots: SlotRange) -> dict[str, Any]:
    """For a query that calls `spans` or `unsettled`."""
    no_votes, accounts = scope_columns(scope)
    return {
        "no_votes": no_votes,
        "accounts": accounts,
        "slots": range_text(slots),
        **slots._asdict(),
    }
