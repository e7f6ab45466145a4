"""Facts about one element of a `getBlock` result's `transactions`, as solders reads them."""

from base64 import b64decode
from typing import Any

from solders.transaction import VersionedTransaction

from ksp_pipeline.simulator.accounts import VOTE_PROGRAM

Json = dict[str, Any]


def decode(transaction: Json) -> VersionedTransaction:
    return VersionedTransaction.from_bytes(b64decode(transaction["transaction"][0]))


def signature(transaction: Json) -> str:
    return str(decode(transaction).signatures[0])


def account_keys(transaction: Json) -> list[str]:
    """Static keys, then loaded ones, in the order that indexes refer to."""
    loaded = meta(transaction).get("loadedAddresses") or {}
    static = map(str, decode(transaction).message.account_keys)
    return [*static, *loaded.get("writable", ()), *loaded.get("readonly", ())]


def is_vote(transaction: Json) -> bool:
    """Agave's simple vote: legacy, one or two signatures, one instruction, to the vote program."""
    decoded = decode(transaction)
    message = decoded.message
    return (
        transaction.get("version", "legacy") == "legacy"
        and len(decoded.signatures) < 3
        and len(message.instructions) == 1
        and str(message.account_keys[message.instructions[0].program_id_index]) == VOTE_PROGRAM
    )


def meta(transaction: Json) -> Json:
    """Empty where the node did not record it."""
    return transaction.get("meta") or {}
