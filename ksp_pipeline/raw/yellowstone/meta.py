"""A transaction's meta as JSON-RPC prints it, by the rules with which Agave reads its own storage.

This is the hot path of a gRPC source. Repeated fields are sliced before use, because protobuf
builds a list several times faster than Python iterates its containers.
"""

import math
import sys
from typing import Any

import pybase64
from solders.pubkey import Pubkey

from ksp_pipeline.errors import BadData, Unconvertible
from ksp_pipeline.raw.base58 import to_base58
from ksp_pipeline.raw.yellowstone.bincode import transaction_error
from ksp_pipeline.raw.yellowstone.storage_pb2 import (
    InnerInstruction,
    Reward,
    TokenBalance,
    TransactionStatusMeta,
)

_EPSILON = sys.float_info.epsilon
_REWARD_TYPES = dict(enumerate([None, "Fee", "Rent", "Staking", "Voting", "DeactivatedStake"]))


def convert_meta(meta: TransactionStatusMeta) -> dict[str, Any]:
    error = transaction_error(meta.err.err) if meta.HasField("err") else None
    result = {
        "err": error,
        "fee": meta.fee,
        "innerInstructions": None
        if meta.inner_instructions_none
        else [
            {"index": _u8(group.index), "instructions": _inner(group.instructions[:])}
            for group in meta.inner_instructions[:]
        ],
        "loadedAddresses": {
            "readonly": _addresses(meta.loaded_readonly_addresses[:]),
            "writable": _addresses(meta.loaded_writable_addresses[:]),
        },
        "logMessages": None if meta.log_messages_none else meta.log_messages[:],
        "postBalances": meta.post_balances[:],
        "postTokenBalances": _token_balances(meta.post_token_balances[:]),
        "preBalances": meta.pre_balances[:],
        "preTokenBalances": _token_balances(meta.pre_token_balances[:]),
        "rewards": [*map(convert_reward, meta.rewards[:])],
        "status": {"Ok": None} if error is None else {"Err": error},
    }
    if (units := meta.compute_units_consumed) or meta.HasField("compute_units_consumed"):
        result["computeUnitsConsumed"] = units
    if (units := meta.cost_units) or meta.HasField("cost_units"):
        result["costUnits"] = units
    if not meta.return_data_none and meta.HasField("return_data"):
        returned = meta.return_data
        result["returnData"] = {
            "data": [pybase64.b64encode_as_string(returned.data), "base64"],
            "programId": _addresses([returned.program_id])[0],
        }
    return result


def convert_reward(reward: Reward) -> dict[str, Any]:
    if reward.reward_type not in _REWARD_TYPES:
        raise Unconvertible(f"reward type {reward.reward_type} is newer than KSP")
    result = {
        "commission": _unsigned(reward.commission, 8) if reward.commission else None,
        "lamports": reward.lamports,
        "postBalance": reward.post_balance,
        "pubkey": reward.pubkey,
        "rewardType": _REWARD_TYPES[reward.reward_type],
    }
    if reward.commission_bps:
        result["commissionBps"] = _unsigned(reward.commission_bps, 16)
    return result


def _inner(instructions: list[InnerInstruction]) -> list[dict[str, Any]]:
    return [
        {
            "accounts": [*each.accounts],
            "data": to_base58(each.data),
            "programIdIndex": _u8(each.program_id_index),
            "stackHeight": each.stack_height or (0 if each.HasField("stack_height") else None),
        }
        for each in instructions
    ]


def _token_balances(balances: list[TokenBalance]) -> list[dict[str, Any]]:
    results = []
    for balance in balances:
        token = balance.ui_token_amount
        index, decimals, ui_amount = balance.account_index, token.decimals, token.ui_amount
        if index > 255 or decimals > 255:
            raise BadData("a token balance's index or decimals do not fit a byte")
        result = {
            "accountIndex": index,
            "mint": balance.mint,
            "uiTokenAmount": {
                "amount": token.amount,
                "decimals": decimals,
                "uiAmount": ui_amount if _EPSILON < abs(ui_amount) < math.inf else None,
                "uiAmountString": token.ui_amount_string or _decimal(token.amount, decimals),
            },
        }
        if owner := balance.owner:
            result["owner"] = owner
        if program := balance.program_id:
            result["programId"] = program
        results.append(result)
    return results


def _addresses(keys: list[bytes]) -> list[str]:
    try:
        return [*map(str, map(Pubkey, keys))] if keys else []
    except ValueError:
        raise BadData("an address in a transaction's meta has the wrong length") from None


def _decimal(amount: str, decimals: int) -> str:
    whole, fraction = divmod(_unsigned(amount, 64), 10**decimals)
    return f"{whole}.{fraction:0{decimals}}".rstrip("0").rstrip(".")


def _unsigned(text: str, bits: int) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 20) or int(text) >> bits:
        raise BadData(f"an amount or a commission is not a u{bits}")
    return int(text)


def _u8(number: int) -> int:
    if number > 255:
        raise BadData("an instruction's index does not fit a byte")
    return number
