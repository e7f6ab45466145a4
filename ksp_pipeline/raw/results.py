"""The results of `getBlock` and `getTransaction`, read into canonical transactions."""

from typing import Annotated, Any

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
SUMMARY_KEY = "kspSignatures"
"""Where a KSP that does not hold a block's signatures gives their count and digest."""


class _Loaded(msgspec.Struct, rename="camel"):
    loaded_addresses: Any = None


class _Outline(msgspec.Struct):
    """Enough of a transaction to filter it, without building its meta."""

    transaction: tuple[str, str]
    meta: _Loaded | None = None


class _Summary(msgspec.Struct):
    count: Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
    digest: Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]


class _Place(msgspec.Struct, rename="camel"):
    slot: Slot
    block_time: BlockTime | None = None


Fields = dict[str, list[msgspec.Raw] | dict[str, Any] | str | int | float | bool | None]
"""A block, with the elements of its lists still unparsed.

One transaction's objects stay in the CPU's cache; a whole block's take twice as long to build.
"""

_FIELDS = msgspec.json.Decoder(Fields)
_OUTLINE = msgspec.json.Decoder(_Outline)
_TEXT = msgspec.json.Decoder(str)


def split_fields(result: bytes | msgspec.Raw) -> Fields:
    return decode(result, _FIELDS)


def read_block(slot: int, fields: Fields, scope: Scope) -> tuple[Block, list[RawTransaction]]:
    """The block, and those of its transactions that the scope keeps, with their true indexes."""
    entries = fields.get("transactions")
    if not isinstance(entries, list):
        raise BadData("a block has no list of transactions")
    if scope.filtered:
        outlines = list(map(_outline, entries))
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
    return _block(slot, fields, read_signatures(fields))


def summary_of(block: Block) -> _Summary:
    return _Summary(block.transaction_count, block.signatures_digest)


def read_summary(slot: int, fields: Fields) -> Block:
    """A block asked for with no details, as another KSP gives it."""
    try:
        summary = msgspec.convert(fields.get(SUMMARY_KEY), _Summary)
    except msgspec.ValidationError:
        raise BadData("a block has no list of signatures") from None
    block = _block(slot, {key: it for key, it in fields.items() if key != SUMMARY_KEY}, [])
    return Block(block.header, summary.count, summary.digest, block.extras)


def read_signatures(fields: Fields) -> list[bytes]:
    match fields:
        case {"signatures": list(texts)}:
            try:
                signatures = [bytes(Signature.from_string(decode(it, _TEXT))) for it in texts]
            except ValueError:
                raise BadData("a block lists a malformed signature") from None
        case {"transactions": list(entries)}:
            signatures = [wires.signature(_outline(entry)[0]) for entry in entries]
        case _:
            raise BadData("a block has no list of signatures")
    return signatures


def read_transaction(
    result: dict[str, Any], signature: bytes
) -> tuple[int, int | None, RawTransaction]:
    """The slot, the block time and the transaction, which must be the one asked for."""
    try:
        place = msgspec.convert(result, _Place)
    except msgspec.ValidationError:
        raise BadData("a transaction's slot or time is missing or malformed") from None
    transaction = canonicalize(result)
    if transaction.signature != signature:
        raise BadData("the reply holds another transaction than the one asked for")
    return place.slot, place.block_time, transaction


def _outline(entry: msgspec.Raw) -> tuple[bytes, Any]:
    outline = decode(entry, _OUTLINE)
    try:
        wire = b64decode(outline.transaction[0], validate=True)
    except ValueError:
        raise BadData("a transaction is not in base64") from None
    return wire, outline.meta and outline.meta.loaded_addresses


def _block(slot: int, fields: Fields, signatures: list[bytes]) -> Block:
    header = {
        key: list(map(loads, value)) if isinstance(value, list) else value
        for key, value in fields.items()
        if key not in ("transactions", "signatures")
    }
    return make_block(slot, header, signatures)
