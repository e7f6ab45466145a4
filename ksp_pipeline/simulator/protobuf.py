"""From what JSON-RPC prints to Yellowstone's messages."""

from base64 import b64decode
from typing import Any

import gmpy2
from solders.message import MessageV0, MessageV1
from solders.pubkey import Pubkey

from ksp_pipeline.raw.yellowstone import geyser_pb2, storage_pb2
from ksp_pipeline.simulator.bincode import encode_error
from ksp_pipeline.simulator.generator import BASE58
from ksp_pipeline.simulator.shapes import Json, decode, is_vote, meta

GMP_DIGITS = str.maketrans(BASE58, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuv")
CONFIG_FIELDS = (
    "priority_fee",
    "compute_unit_limit",
    "loaded_accounts_data_size_limit",
    "heap_size",
)
#: An empty message in field 15, which no schema has: how a later version would arrive.
FUTURE_FIELD = b"\x7a\x00"


def transaction_info(
    transaction: Json, index: int, v1_config: bool = True
) -> geyser_pb2.SubscribeUpdateTransactionInfo:
    decoded = decode(transaction)
    signatures = [bytes(each) for each in decoded.signatures]
    message = _message(decoded.message, v1_config)
    if transaction.get("version", "legacy") not in ("legacy", 0, 1):
        message.MergeFromString(FUTURE_FIELD)
    return geyser_pb2.SubscribeUpdateTransactionInfo(
        signature=signatures[0],
        is_vote=is_vote(transaction),
        transaction=storage_pb2.Transaction(signatures=signatures, message=message),
        meta=_meta(meta(transaction)) if meta(transaction) else None,
        index=index,
    )


def transaction_status(
    slot: int, transaction: Json, index: int
) -> geyser_pb2.SubscribeUpdateTransactionStatus:
    return geyser_pb2.SubscribeUpdateTransactionStatus(
        slot=slot,
        signature=bytes(decode(transaction).signatures[0]),
        is_vote=is_vote(transaction),
        index=index,
        err=_error(meta(transaction).get("err")),
    )


def block_header(slot: int, block: Json, transaction_count: int) -> Json:
    """The fields that a block update and a block meta update have in common."""
    return {
        "slot": slot,
        "blockhash": block["blockhash"],
        "rewards": {
            "rewards": [_reward(each) for each in block.get("rewards") or ()],
            "num_partitions": _wrapped("num_partitions", block.get("numRewardPartitions")),
        },
        "block_time": _wrapped("timestamp", block.get("blockTime")),
        "block_height": _wrapped("block_height", block.get("blockHeight")),
        "parent_slot": block["parentSlot"],
        "parent_blockhash": block["previousBlockhash"],
        "executed_transaction_count": transaction_count,
    }


def _wrapped(name: str, value: int | None) -> Json | None:
    return None if value is None else {name: value}


def _message(source: Any, v1_config: bool) -> storage_pb2.Message:
    header = source.header
    message = storage_pb2.Message(
        header=storage_pb2.MessageHeader(
            num_required_signatures=header.num_required_signatures,
            num_readonly_signed_accounts=header.num_readonly_signed_accounts,
            num_readonly_unsigned_accounts=header.num_readonly_unsigned_accounts,
        ),
        account_keys=[bytes(key) for key in source.account_keys],
        recent_blockhash=bytes(source.recent_blockhash),
        versioned=isinstance(source, MessageV0 | MessageV1),
    )
    for each in source.instructions:
        message.instructions.add(
            program_id_index=each.program_id_index, accounts=each.accounts, data=each.data
        )
    if isinstance(source, MessageV0):
        for lookup in source.address_table_lookups:
            message.address_table_lookups.add(
                account_key=bytes(lookup.account_key),
                writable_indexes=lookup.writable_indexes,
                readonly_indexes=lookup.readonly_indexes,
            )
    if isinstance(source, MessageV1) and v1_config:
        values = {name: getattr(source.config, name) for name in CONFIG_FIELDS}
        message.config.CopyFrom(storage_pb2.TransactionConfig(**values))
    return message


def _meta(source: Json) -> storage_pb2.TransactionStatusMeta:
    loaded = source.get("loadedAddresses") or {}
    encoded = storage_pb2.TransactionStatusMeta(
        err=_error(source["err"]),
        fee=source["fee"],
        pre_balances=source["preBalances"],
        post_balances=source["postBalances"],
        inner_instructions_none=source.get("innerInstructions") is None,
        log_messages=source.get("logMessages"),
        log_messages_none=source.get("logMessages") is None,
        pre_token_balances=map(_token_balance, source.get("preTokenBalances") or ()),
        post_token_balances=map(_token_balance, source.get("postTokenBalances") or ()),
        rewards=map(_reward, source.get("rewards") or ()),
        loaded_writable_addresses=map(_key, loaded.get("writable", ())),
        loaded_readonly_addresses=map(_key, loaded.get("readonly", ())),
        return_data_none=not source.get("returnData"),
        compute_units_consumed=source.get("computeUnitsConsumed"),
        cost_units=source.get("costUnits"),
    )
    for group in source.get("innerInstructions") or ():
        instructions = encoded.inner_instructions.add(index=group["index"]).instructions
        for each in group["instructions"]:
            instructions.add(
                program_id_index=each["programIdIndex"],
                accounts=bytes(each["accounts"]),
                data=_from_base58(each["data"]),
                stack_height=each.get("stackHeight"),
            )
    if returned := source.get("returnData"):
        encoded.return_data.program_id = _key(returned["programId"])
        encoded.return_data.data = b64decode(returned["data"][0])
    return encoded


def _error(error: object) -> storage_pb2.TransactionError | None:
    return None if error is None else storage_pb2.TransactionError(err=encode_error(error))


def _token_balance(source: Json) -> storage_pb2.TokenBalance:
    amount = source["uiTokenAmount"]
    return storage_pb2.TokenBalance(
        account_index=source["accountIndex"],
        mint=source["mint"],
        ui_token_amount=storage_pb2.UiTokenAmount(
            ui_amount=amount["uiAmount"],
            decimals=amount["decimals"],
            amount=amount["amount"],
            ui_amount_string=amount["uiAmountString"],
        ),
        owner=source.get("owner"),
        program_id=source.get("programId"),
    )


def _reward(source: Json) -> storage_pb2.Reward:
    commission, basis_points = source.get("commission"), source.get("commissionBps")
    return storage_pb2.Reward(
        pubkey=source["pubkey"],
        lamports=source["lamports"],
        post_balance=source["postBalance"],
        reward_type=source["rewardType"],
        commission=None if commission is None else str(commission),
        commission_bps=None if basis_points is None else str(basis_points),
    )


def _key(text: str) -> bytes:
    return bytes(Pubkey.from_string(text))


def _from_base58(text: str) -> bytes:
    digits = text.lstrip("1")
    number = int(gmpy2.mpz(digits.translate(GMP_DIGITS) or "0", 58))
    return bytes(len(text) - len(digits)) + number.to_bytes((number.bit_length() + 7) // 8)
