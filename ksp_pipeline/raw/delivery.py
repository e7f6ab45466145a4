"""What a producer hands to the Store: one answer of one endpoint about one slot."""

import hashlib
from collections.abc import Container, Sequence
from typing import Annotated, Any, Literal

import msgspec

from ksp_pipeline.errors import BadData
from ksp_pipeline.raw.canonical import RawTransaction
from ksp_pipeline.raw.jsontext import dumps
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import MAX_SLOT

Origin = Literal["backfill", "live", "repair", "replay"]
Slot = Annotated[int, msgspec.Meta(ge=0, le=MAX_SLOT)]
# The years that both Python and Postgres can show.
BlockTime = Annotated[int, msgspec.Meta(ge=-62_135_596_800, le=253_402_300_799)]
_Hash = Annotated[str, msgspec.Meta(pattern=r"^[!-~]{1,64}\Z")]


class Provenance(msgspec.Struct, frozen=True):
    provider: str
    endpoint: str
    protocol: str
    method: str
    origin: Origin
    run: str
    received_at: float
    reply_bytes: int
    source_time: float | None = None


class Header(msgspec.Struct, rename="camel"):
    blockhash: _Hash
    previous_blockhash: _Hash
    parent_slot: Slot
    block_time: BlockTime | None = None
    block_height: Slot | None = None


class Block(msgspec.Struct):
    """All that `getBlock` gives beside the transactions, whatever the scope left out of them."""

    header: Header
    transaction_count: int
    signatures_digest: bytes
    extras: bytes
    """The other fields, such as rewards, as canonical JSON."""


class Delivery(msgspec.Struct):
    """With a block and a scope it covers the slot for that scope.

    With a block and no scope it is only a witness: the header and the list of signatures.
    Without a block it is loose transactions, which prove nothing about their slot.
    """

    slot: int
    provenance: Provenance
    transactions: list[RawTransaction]
    block: Block | None = None
    scope: Scope | None = None
    block_time: int | None = None
    """For loose transactions; a block has its own."""


_HEADER_KEYS = Header.__struct_encode_fields__


def make_block(slot: int, fields: dict[str, Any], signatures: Sequence[bytes]) -> Block:
    """`fields` is a `getBlock` result less its transactions; `signatures` all, in block order."""
    try:
        header = msgspec.convert(fields, Header)
    except msgspec.ValidationError:
        raise BadData("a block's hash, parent, time or height is missing or malformed") from None
    if header.parent_slot >= max(slot, 1):
        raise BadData("a block's parent does not come before it")
    if len(set(signatures)) != len(signatures):
        raise BadData("a block holds the same signature twice")
    extras = {key: value for key, value in fields.items() if key not in _HEADER_KEYS}
    return Block(header, len(signatures), digest_signatures(signatures), dumps(extras))


def part_of(whole: Delivery, signatures: Container[bytes]) -> Delivery:
    """As loose transactions, which widen no scope."""
    kept = [it for it in whole.transactions if it.signature in signatures]
    block_time = whole.block.header.block_time if whole.block else whole.block_time
    return Delivery(whole.slot, whole.provenance, kept, block_time=block_time)


def digest_signatures(signatures: Sequence[bytes]) -> bytes:
    return hashlib.sha256(b"".join(signatures)).digest()
