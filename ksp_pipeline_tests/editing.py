"""One rich transaction, and copies of it with fields changed."""

import copy

from ksp_pipeline.simulator import Chain

OMIT = object()
LOGS = ["aaaa", "bbbbbb", "c", "d", "e", "ffffffffff"]
_SIGNED = Chain(seed=4, first_slot=10, skipped=()).block(10)["transactions"][0]["transaction"]
_ERROR = {"InstructionError": [0, {"BorshIoError": "Unknown"}]}
_AMOUNTS = [
    {"amount": "0", "decimals": 6, "uiAmount": None, "uiAmountString": "0"},
    {"amount": "3000", "decimals": 3, "uiAmount": 3.0, "uiAmountString": "3"},
]
RICH = {
    "transaction": _SIGNED,
    "version": "legacy",
    "transactionIndex": 0,
    "meta": {
        "err": _ERROR,
        "status": {"Err": copy.deepcopy(_ERROR)},
        "fee": 5000,
        "preBalances": [1, 2**64 - 1],
        "logMessages": LOGS,
        "innerInstructions": [{"index": 0, "instructions": [{"data": "1", "stackHeight": 2}]}],
        "preTokenBalances": [],
        "postTokenBalances": [
            {"owner": "o", "programId": "p", "uiTokenAmount": it} for it in _AMOUNTS
        ],
        "rewards": [{"lamports": 1, "commissionBps": 5}],
        "loadedAddresses": {"readonly": [], "writable": []},
        "returnData": {"data": ["AA==", "base64"], "programId": "p"},
        "computeUnitsConsumed": 0,
        "costUnits": 7,
    },
}


def edited(changes, entry=RICH):
    """`changes` maps dotted paths, such as `meta.rewards.0.lamports`, to values or `OMIT`."""
    entry = copy.deepcopy(entry)
    for path, value in changes.items():
        *parents, last = (int(step) if step.isdigit() else step for step in path.split("."))
        holder = entry
        for step in parents:
            holder = holder[step]
        if value is OMIT:
            del holder[last]
        else:
            holder[last] = value
    return entry
