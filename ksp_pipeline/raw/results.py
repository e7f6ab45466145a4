"""The results of `getBlock` and `getTransaction`, read into canonical transactions."""

from typing import Any

import msgspec
from pybase64 import b64decode
from solders.signature import Signature

from ksp_pipeline.errors import BadData
from ksp_pipeline.raw import wire as wires
from ksp_pipeline.raw.canonical import RawTransaction, canonicalize
from ksp_pipeline.raw.delivery import Block, BlockTime, Slot, make_block
from ksp_pipeline.raw.jsontext import decode, loads
from ksp_pipeline.raw.scope import Scope

PARITY_OPTIONS = {
    "encoding": "base64",
    "commitment": "finalized",
    "maxSupportedTransactionVersion": wires.MAX_VERSION,
}


class _Loaded(msgspec.Struct, rename="camel"):
    loaded_addresses: Any = None


class _Outline(msgspec.Struct):
    """Enough of a transaction to filter it, without building its meta."""

    transaction: tuple[str, str]
    meta: _Loaded | None = None


class _Place(msgspec.Struct, rename="camel"):
    slot: Slot
    block_time: BlockTime | None = None


_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ENTRIES = msgspec.json.Decoder(list[msgspec.Raw])
_OUTLINES = msgspec.json.Decoder(list[_Outline])
_TEXTS = msgspec.json.Decoder(list[str])
_PLACE = msgspec.json.Decoder(_Place)

Fields = dict[str, msgspec.Raw]
"""A block's top-level fields, each still unparsed."""


def split_fields(result: bytes | msgspec.Raw) -> Fields:
    return decode(result, _FIELDS)


def read_block(slot: int, fields: Fields, scope: Scope) -> tuple[Block, list[RawTransaction]]:
    """The block, and those of its transactions that the scope keeps, with their true indexes."""
    if "transactions" not in fields:
        raise BadData("a block has no list of transactions")
    # One transaction's objects stay in the CPU's cache; a whole block's take twice as long.
    entries = decode(fields["transactions"], _ENTRIES)
    if scope.filtered:
        outlines = _outlines(fields["transactions"])
        signatures = [wires.signature(wire) for wire, _ in outlines]
        transactions = [
            canonicalize(loads(entries[index]), index)
            for index, (wire, loaded) in enumerate(outlines)
            if scope.keeps(wire, loaded)
        ]
    else:
        transactions = [canonicalize(loads(entry), index) for index, entry in enumerate(entries)]
        signatures = [transaction.signature for transaction in transactions]
    return _block(slot, fields, signatures), transactions


def read_witness(slot: int, fields: Fields) -> Block:
    """A block asked for with its signatures alone. Some providers send it whole all the same."""
    if "signatures" in fields:
        try:
            texts = decode(fields["signatures"], _TEXTS)
            signatures = [bytes(Signature.from_string(text)) for text in texts]
        except ValueError:
            raise BadData("a block lists a malformed signature") from None
    elif "transactions" in fields:
        signatures = [wires.signature(wire) for wire, _ in _outlines(fields["transactions"])]
    else:
        raise BadData("a block has no list of signatures")
    return _block(slot, fields, signatures)


def read_transaction(
    result: bytes | msgspec.Raw, signature: bytes
) -> tuple[int, int | None, RawTransaction]:
    """The slot, the block time and the transaction, which must be the one asked for."""
    place = decode(result, _PLACE)
    transaction = canonicalize(loads(result))
    if transaction.signature != signature:
        raise BadData("the reply holds another transaction than the one asked for")
    return place.slot, place.block_time, transaction


def _outlines(transactions: msgspec.Raw) -> list[tuple[bytes, Any]]:
    try:
        return [
            (b64decode(it.transaction[0], validate=True), it.meta and it.meta.loaded_addresses)
            for it in decode(transactions, _OUTLINES)
        ]
    except ValueError:
        raise BadData("a transaction is not in base64") from None


def _block(slot: int, fields: Fields, signatures: list[bytes]) -> Block:
    lists = ("transactions", "signatures")
    header = {key: loads(value) for key, value in fields.items() if key not in lists}
    return make_block(slot, header, signatures)
