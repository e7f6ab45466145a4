"""Serialized `SubscribeUpdate` frames: route them cheaply, then unpack and convert them.

A *transaction info* is a serialized `SubscribeUpdateTransactionInfo`. Everything here raises
`Unconvertible` for what only HTTP can give faithfully, and `BadData` for what is malformed.
"""

from typing import Any, NamedTuple, TypeVar

import pybase64
from google.protobuf.message import DecodeError, Message

from ksp_pipeline.errors import BadData, Unconvertible
from ksp_pipeline.raw.yellowstone.envelope_pb2 import Contents, InfoLabel, Label
from ksp_pipeline.raw.yellowstone.geyser_pb2 import SubscribeUpdateTransactionInfo
from ksp_pipeline.raw.yellowstone.message import rebuild
from ksp_pipeline.raw.yellowstone.meta import convert_meta, convert_reward

_M = TypeVar("_M", bound=Message)


class Member(NamedTuple):
    """A transaction's place in its block."""

    transaction_index: int
    signature: bytes
    is_vote: bool


class Update(NamedTuple):
    # slot, transaction, transaction_status, block, block_meta, ping, pong or unknown
    kind: str
    slot: int | None = None
    member: Member | None = None


class Block(NamedTuple):
    slot: int
    # What `getBlock` gives beside its transactions, for `make_block` to check.
    header: dict[str, Any]
    # Of the whole block, whatever the filter.
    transaction_count: int
    # Transaction infos, in no particular order. A block meta has none.
    transactions: list[bytes]
    # The server's own clock, in seconds since 1970.
    sent_at: float | None = None


class Outline(NamedTuple):
    blockhash: str
    transaction_count: int


def peek(frame: bytes) -> Update:
    """What a frame is about, without parsing its payload."""
    label = _parse(Label, frame)
    kind = label.WhichOneof("kind")
    if kind is None or kind in ("ping", "pong"):
        return Update(kind or "unknown")
    body = getattr(label, kind)
    if kind == "transaction":
        return Update(kind, body.slot, _member(body.transaction))
    return Update(kind, body.slot, _member(body) if kind == "transaction_status" else None)


def outline(frame: bytes) -> Outline:
    """Of a `block` or `block_meta` frame, also when it cannot be converted."""
    label = _parse(Label, frame)
    block = label.block if label.HasField("block") else label.block_meta
    return Outline(block.blockhash, block.executed_transaction_count)


def unpack_block(frame: bytes) -> Block:
    """The contents of a `block` or `block_meta` frame."""
    contents = _parse(Contents, frame)
    is_meta = contents.HasField("block_meta")
    if not is_meta and not contents.HasField("block"):
        raise BadData("the update holds no block")
    block = contents.block_meta if is_meta else contents.block
    header: dict[str, Any] = {
        "blockhash": block.blockhash,
        "previousBlockhash": block.parent_blockhash,
        "parentSlot": block.parent_slot,
        "blockTime": block.block_time.timestamp if block.HasField("block_time") else None,
        "blockHeight": block.block_height.block_height if block.HasField("block_height") else None,
    }
    if block.HasField("rewards"):
        _refuse_unknown_fields(block.rewards)
        header["rewards"] = [*map(convert_reward, block.rewards.rewards[:])]
        if block.rewards.HasField("num_partitions"):
            header["numRewardPartitions"] = block.rewards.num_partitions.num_partitions
    transactions = [] if is_meta else contents.block.transactions[:]
    created = contents.created_at
    sent_at = created.seconds + created.nanos / 1e9 if 0 < created.seconds < 2**37 else None
    return Block(block.slot, header, block.executed_transaction_count, transactions, sent_at)


def unpack_transaction(frame: bytes) -> bytes:
    """The transaction info of a `transaction` frame."""
    info = _parse(Contents, frame).transaction.transaction
    if not info:
        raise BadData("the update holds no transaction")
    return info


def identify(info: bytes) -> Member:
    """Which transaction an info is about, also when it cannot be converted."""
    return _member(_parse(InfoLabel, info))


def convert(info: bytes) -> tuple[dict[str, Any], int]:
    """A transaction info as an entry of `getBlock`, and its index: `canonicalize`'s arguments."""
    parsed = _parse(SubscribeUpdateTransactionInfo, info)
    parsed.DiscardUnknownFields()
    # One measurement clears the usual case. A new field beside these two changes no RAW bytes.
    if parsed.ByteSize() != len(info):
        whole = _parse(SubscribeUpdateTransactionInfo, info)
        _refuse_unknown_fields(whole.transaction)
        _refuse_unknown_fields(whole.meta)
    index = parsed.index
    if index >> 32 or not parsed.HasField("meta"):
        raise BadData("a transaction update has no meta, or an index that is too large")
    rebuilt, version = rebuild(parsed.transaction, parsed.signature)
    entry = {
        "transaction": [pybase64.b64encode_as_string(rebuilt), "base64"],
        "meta": convert_meta(parsed.meta),
        "version": version,
    }
    return entry, index


def _parse(schema: type[_M], data: bytes) -> _M:
    try:
        return schema.FromString(data)
    except DecodeError:
        raise BadData("an update is not valid protobuf") from None


def _member(body: Any) -> Member:
    index, signature = body.index, body.signature
    if len(signature) != 64 or index >> 32:
        raise BadData("a transaction update has a bad signature or index")
    return Member(index, signature, body.is_vote)


def _refuse_unknown_fields(message: Message) -> None:
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() != size:
        raise Unconvertible("an update has a field that is newer than KSP")
