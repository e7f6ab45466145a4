"""What another endpoint's copy of a transaction might add, told from its bytes without parsing.

Inside a JSON string every quote is escaped, so no log line can imitate a key.
"""

from collections.abc import Callable, Sequence

from ksp_pipeline.raw.logs import MARKER

TRUNCATED = "truncated logs"
INDEX = "transactionIndex"

_MARKER = f'"{MARKER}"'.encode()
_Test = Callable[[bytes], bool]


def _null(field: str) -> _Test:
    needle = f'"{field}":null'.encode()
    return lambda rest: needle in rest


def _omitted(field: str) -> _Test:
    needle = f'"{field}":'.encode()
    return lambda rest: needle not in rest


def _truncated(rest: bytes) -> bool:
    return _MARKER in rest and (b"," + _MARKER in rest or b"[" + _MARKER in rest)


def _ownerless(rest: bytes) -> bool:
    """Old token balances name neither their owner nor their program."""
    balances = rest.count(b'"uiTokenAmount":')
    return balances > 0 and (
        rest.count(b'"owner":') < balances or rest.count(b'"programId":') < balances
    )


_NEVER_LOADED = ("logMessages", "innerInstructions")
_NULLABLE = (*_NEVER_LOADED, "preTokenBalances", "postTokenBalances", "rewards", "stackHeight")
_IN_META: dict[str, _Test] = {
    TRUNCATED: _truncated,
    "owner": _ownerless,
    **{field: _null(field) for field in _NULLABLE},
    **{it: _omitted(it) for it in ("computeUnitsConsumed", "costUnits", "loadedAddresses")},
}


def lacks(rest: bytes) -> frozenset[str]:
    if rest.startswith(b',"meta":{'):
        found = [name for name, test in _IN_META.items() if test(rest)]
    else:
        found = ["meta"]
    if not rest[-2:-1].isdigit() or b'"transactionIndex":' not in rest[-32:]:
        found.append(INDEX)
    return frozenset(found)


def lacks_together(rests: Sequence[bytes]) -> list[frozenset[str]]:
    """For transactions that one node sent.

    A transaction that failed to load truly has null logs. That is the reading wherever the node
    recorded the logs of another.
    """
    found = list(map(lacks, rests))
    if all(it & {"meta", "logMessages"} for it in found):
        return found
    return [
        it.difference(_NEVER_LOADED) if "logMessages" in it and b'"err":null' not in rest else it
        for it, rest in zip(found, rests, strict=True)
    ]
