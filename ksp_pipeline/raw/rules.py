"""The differences between two variants that are not contradictions, field by field.

A rule sees two differing values and the objects that hold them. It says how the second stands to
the first, or None to look inside the values; a difference that no rule explains is a conflict.
"""

from collections.abc import Callable
from enum import StrEnum
from typing import Any

from ksp_pipeline.raw import logs
from ksp_pipeline.raw.canonical import OMITTED


class Relation(StrEnum):
    """How an incoming variant, or one of its fields, stands to the one already held."""

    EXACT = "Exact"
    LESS = "CompatibleLessComplete"
    MORE = "CompatibleMoreComplete"
    INCOMPARABLE = "Incomparable"
    CONFLICT = "Conflict"


Rule = Callable[[Any, Any, Any, Any], Relation | None]
_EPSILON = 2.220446049250313e-16


def _by_rank(held: int, incoming: int) -> Relation | None:
    return None if held == incoming else Relation.MORE if incoming > held else Relation.LESS


def _recorded(held: Any, incoming: Any, *_: Any) -> Relation | None:
    """Omitted ranks below null, and null below a value."""
    for lacking in (OMITTED, None):
        if held is lacking:
            return Relation.MORE
        if incoming is lacking:
            return Relation.LESS
    return None


def _log_messages(held: Any, incoming: Any, *_: Any) -> Relation | None:
    if not all(
        type(lines) is list and all(type(line) is str for line in lines)
        for lines in (held, incoming)
    ):
        return _recorded(held, incoming)
    if logs.is_cut_from(held, incoming):
        return Relation.MORE
    if logs.is_cut_from(incoming, held):
        return Relation.LESS
    return Relation.INCOMPARABLE if logs.may_share_a_source(held, incoming) else Relation.CONFLICT


def _return_data(held: Any, incoming: Any, held_meta: Any, incoming_meta: Any) -> Relation | None:
    """Its absence means "none returned", unless the node recorded no logs either."""
    relation = _recorded(held, incoming)
    lacking = held_meta if relation is Relation.MORE else incoming_meta
    return relation if lacking.get("logMessages") is None else None


def _borsh_error(held: Any, incoming: Any, *_: Any) -> Relation | None:
    """Newer nodes drop the error's text."""
    match held, incoming:
        case [index, "BorshIoError"], [same, {"BorshIoError": str(), **more}]:
            return Relation.MORE if index == same and not more else None
        case [index, {"BorshIoError": str(), **more}], [same, "BorshIoError"]:
            return Relation.LESS if index == same and not more else None
    return None


def _ui_amount(held: Any, incoming: Any, held_in: Any, incoming_in: Any) -> Relation | None:
    """One amount: as a bare integer, as a double where Agave prints null, or as Agave does."""
    amount, decimals = held_in.get("amount"), held_in.get("decimals")
    if (amount, decimals) != (incoming_in.get("amount"), incoming_in.get("decimals")):
        return None
    try:
        value = float(int(amount)) / float(10 ** min(int(decimals), 300))
        prints_null = decimals >= 20 or abs(value) <= _EPSILON
        if prints_null:
            same = all(it in (None, 0, value) for it in (held, incoming))
        else:
            same = float(held) == float(incoming)
    except (ArithmeticError, TypeError, ValueError):
        return None
    ranks = {int: 0, float: 1, type(None): 2}
    if same and type(held) in ranks and type(incoming) in ranks:
        return _by_rank(ranks[type(held)], ranks[type(incoming)])
    return None


_TOKEN_BALANCES = ("meta.preTokenBalances", "meta.postTokenBalances")

RULES: dict[str, Rule] = {
    "meta": _recorded,
    "version": _recorded,
    "transactionIndex": _recorded,
    "meta.logMessages": _log_messages,
    "meta.returnData": _return_data,
    "meta.innerInstructions": _recorded,
    "meta.innerInstructions[].instructions[].stackHeight": _recorded,
    "meta.rewards": _recorded,
    "meta.rewards[].commissionBps": _recorded,
    "meta.costUnits": _recorded,
    "meta.computeUnitsConsumed": _recorded,
    "meta.loadedAddresses": _recorded,
    "meta.err.InstructionError": _borsh_error,
    "meta.status.Err.InstructionError": _borsh_error,
    **dict.fromkeys(_TOKEN_BALANCES, _recorded),
    **{f"{balances}[].owner": _recorded for balances in _TOKEN_BALANCES},
    **{f"{balances}[].programId": _recorded for balances in _TOKEN_BALANCES},
    **{f"{balances}[].uiTokenAmount.uiAmount": _ui_amount for balances in _TOKEN_BALANCES},
}
