"""Stored transactions as Agave prints them. In base64 the stored bytes are spliced, not parsed."""

import re
from typing import Any

import msgspec
from solders.message import MessageV0, MessageV1
from solders.pubkey import Pubkey
from solders.transaction import VersionedTransaction

from ksp_pipeline.desk.rpc.errors import INTERNAL, UNSUPPORTED_VERSION, RpcError, invalid
from ksp_pipeline.desk.rpc.params import TransactionConfig
from ksp_pipeline.raw.base58 import to_base58
from ksp_pipeline.raw.canonical import Content, payload
from ksp_pipeline.raw.wire import message_version, signature_text

_VERSION_KEY = b',"version":'
_INDEX_KEY = b',"transactionIndex":'
# What follows meta in the canonical bytes. Meta ends in a brace or null, so it cannot pass for it.
_ENDING = re.compile(rb'(,"version":(?:"legacy"|null|(\d+)))?(,"transactionIndex":\w+)?\}')
_META_KEY = b',"meta":'
_SHALLOW = msgspec.json.Decoder(dict[str, msgspec.Raw])
_MEMO_PROGRAMS = {
    Pubkey.from_string("Memo1UhkJRfHyvLMcVucJwxXeuD728EqVDDwQDxFMNo"),
    Pubkey.from_string("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr"),
}


def check_encoding(config: TransactionConfig) -> None:
    if config.encoding not in (None, "json", "base64"):
        raise invalid(f"the encoding {config.encoding} is not served: ask for json or base64")


def entry(
    content: Content, config: TransactionConfig, *, in_block: bool, rewards: bool = True
) -> bytes:
    """One transaction as a JSON object. In a block, its position stands for its index."""
    rest = content.rest
    meta_end = len(rest) - 1
    for key in (_INDEX_KEY, _VERSION_KEY):
        at = rest.rfind(key, max(0, meta_end - 32), meta_end)
        if at >= 0 and _ENDING.fullmatch(rest, at):
            meta_end = at
    ending = _ENDING.fullmatch(rest, meta_end)
    assert ending
    version_field, number, index_field = ending.groups(b"")

    highest = config.max_supported_transaction_version
    version = int(number) if number else message_version(content.wire)
    if version is not None and (highest is None or version > highest):
        raise RpcError(
            UNSUPPORTED_VERSION,
            f"Transaction version ({version}) is not supported by the requesting client. "
            "Please try the request again with the following configuration parameter: "
            f'"maxSupportedTransactionVersion": {version}',
        )
    meta = rest[:meta_end] if rewards else _without_rewards(rest[:meta_end])
    rest = b"".join(
        (meta, b"" if highest is None else version_field, b"" if in_block else index_field, b"}")
    )
    if config.encoding == "base64":
        return payload(content.wire, rest)
    return b'{"transaction":' + msgspec.json.encode(_spelled_out(content)) + rest


def memo(content: Content) -> str | None:
    """Each memo instruction's text, after its length."""
    try:
        message = VersionedTransaction.from_bytes(content.wire).message
    except ValueError:
        return None
    programs = {at for at, key in enumerate(message.account_keys) if key in _MEMO_PROGRAMS}
    memos = [it.data for it in message.instructions if it.program_id_index in programs]
    return "; ".join(f"[{len(data)}] {_memo_text(data)}" for data in memos) or None


def _memo_text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeError:
        return "(unparseable)"


def _without_rewards(meta_field: bytes) -> bytes:
    if not meta_field.startswith(_META_KEY + b"{"):
        return meta_field
    meta = _SHALLOW.decode(memoryview(meta_field)[len(_META_KEY) :])
    return _META_KEY + msgspec.json.encode({**meta, "rewards": None})


def _spelled_out(content: Content) -> dict[str, Any]:
    try:
        transaction = VersionedTransaction.from_bytes(content.wire)
    except ValueError:
        name = signature_text(content.signature)
        raise RpcError(INTERNAL, f"Transaction {name} does not decode: ask for base64") from None
    message = transaction.message
    header = message.header
    fields: dict[str, Any] = {
        "header": {
            "numRequiredSignatures": header.num_required_signatures,
            "numReadonlySignedAccounts": header.num_readonly_signed_accounts,
            "numReadonlyUnsignedAccounts": header.num_readonly_unsigned_accounts,
        },
        "accountKeys": [*map(str, message.account_keys)],
        "recentBlockhash": str(message.recent_blockhash),
        "instructions": [
            {
                "programIdIndex": it.program_id_index,
                "accounts": [*it.accounts],
                "data": to_base58(it.data),
                "stackHeight": 1,
            }
            for it in message.instructions
        ],
    }
    if isinstance(message, MessageV0):
        fields["addressTableLookups"] = [
            {
                "accountKey": str(it.account_key),
                "writableIndexes": [*it.writable_indexes],
                "readonlyIndexes": [*it.readonly_indexes],
            }
            for it in message.address_table_lookups
        ]
    elif isinstance(message, MessageV1):
        config = message.config
        fields["transactionConfig"] = {
            "priorityFee": config.priority_fee,
            "computeUnitLimit": config.compute_unit_limit,
            "loadedAccountsDataSizeLimit": config.loaded_accounts_data_size_limit,
            "heapSize": config.heap_size,
        }
    return {"signatures": [*map(str, transaction.signatures)], "message": fields}
