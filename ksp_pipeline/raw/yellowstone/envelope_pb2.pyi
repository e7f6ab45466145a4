import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from ksp_pipeline.raw.yellowstone import geyser_pb2 as _geyser_pb2
from ksp_pipeline.raw.yellowstone import storage_pb2 as _storage_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Label(_message.Message):
    __slots__ = ("slot", "transaction", "block", "ping", "block_meta", "pong", "transaction_status")
    SLOT_FIELD_NUMBER: _ClassVar[int]
    TRANSACTION_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    PING_FIELD_NUMBER: _ClassVar[int]
    BLOCK_META_FIELD_NUMBER: _ClassVar[int]
    PONG_FIELD_NUMBER: _ClassVar[int]
    TRANSACTION_STATUS_FIELD_NUMBER: _ClassVar[int]
    slot: SlotLabel
    transaction: TransactionLabel
    block: BlockLabel
    ping: _geyser_pb2.SubscribeUpdatePing
    block_meta: BlockMetaLabel
    pong: _geyser_pb2.SubscribeUpdatePong
    transaction_status: _geyser_pb2.SubscribeUpdateTransactionStatus
    def __init__(self, slot: _Optional[_Union[SlotLabel, _Mapping]] = ..., transaction: _Optional[_Union[TransactionLabel, _Mapping]] = ..., block: _Optional[_Union[BlockLabel, _Mapping]] = ..., ping: _Optional[_Union[_geyser_pb2.SubscribeUpdatePing, _Mapping]] = ..., block_meta: _Optional[_Union[BlockMetaLabel, _Mapping]] = ..., pong: _Optional[_Union[_geyser_pb2.SubscribeUpdatePong, _Mapping]] = ..., transaction_status: _Optional[_Union[_geyser_pb2.SubscribeUpdateTransactionStatus, _Mapping]] = ...) -> None: ...

class SlotLabel(_message.Message):
    __slots__ = ("slot",)
    SLOT_FIELD_NUMBER: _ClassVar[int]
    slot: int
    def __init__(self, slot: _Optional[int] = ...) -> None: ...

class BlockLabel(_message.Message):
    __slots__ = ("slot", "blockhash", "executed_transaction_count")
    SLOT_FIELD_NUMBER: _ClassVar[int]
    BLOCKHASH_FIELD_NUMBER: _ClassVar[int]
    EXECUTED_TRANSACTION_COUNT_FIELD_NUMBER: _ClassVar[int]
    slot: int
    blockhash: str
    executed_transaction_count: int
    def __init__(self, slot: _Optional[int] = ..., blockhash: _Optional[str] = ..., executed_transaction_count: _Optional[int] = ...) -> None: ...

class BlockMetaLabel(_message.Message):
    __slots__ = ("slot", "blockhash", "executed_transaction_count")
    SLOT_FIELD_NUMBER: _ClassVar[int]
    BLOCKHASH_FIELD_NUMBER: _ClassVar[int]
    EXECUTED_TRANSACTION_COUNT_FIELD_NUMBER: _ClassVar[int]
    slot: int
    blockhash: str
    executed_transaction_count: int
    def __init__(self, slot: _Optional[int] = ..., blockhash: _Optional[str] = ..., executed_transaction_count: _Optional[int] = ...) -> None: ...

class TransactionLabel(_message.Message):
    __slots__ = ("transaction", "slot")
    TRANSACTION_FIELD_NUMBER: _ClassVar[int]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    transaction: InfoLabel
    slot: int
    def __init__(self, transaction: _Optional[_Union[InfoLabel, _Mapping]] = ..., slot: _Optional[int] = ...) -> None: ...

class InfoLabel(_message.Message):
    __slots__ = ("signature", "is_vote", "index")
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    IS_VOTE_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    signature: bytes
    is_vote: bool
    index: int
    def __init__(self, signature: _Optional[bytes] = ..., is_vote: _Optional[bool] = ..., index: _Optional[int] = ...) -> None: ...

class Contents(_message.Message):
    __slots__ = ("transaction", "block", "block_meta", "created_at")
    TRANSACTION_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    BLOCK_META_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    transaction: TransactionContents
    block: BlockContents
    block_meta: _geyser_pb2.SubscribeUpdateBlockMeta
    created_at: _timestamp_pb2.Timestamp
    def __init__(self, transaction: _Optional[_Union[TransactionContents, _Mapping]] = ..., block: _Optional[_Union[BlockContents, _Mapping]] = ..., block_meta: _Optional[_Union[_geyser_pb2.SubscribeUpdateBlockMeta, _Mapping]] = ..., created_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class TransactionContents(_message.Message):
    __slots__ = ("transaction",)
    TRANSACTION_FIELD_NUMBER: _ClassVar[int]
    transaction: bytes
    def __init__(self, transaction: _Optional[bytes] = ...) -> None: ...

class BlockContents(_message.Message):
    __slots__ = ("slot", "blockhash", "rewards", "block_time", "block_height", "transactions", "parent_slot", "parent_blockhash", "executed_transaction_count")
    SLOT_FIELD_NUMBER: _ClassVar[int]
    BLOCKHASH_FIELD_NUMBER: _ClassVar[int]
    REWARDS_FIELD_NUMBER: _ClassVar[int]
    BLOCK_TIME_FIELD_NUMBER: _ClassVar[int]
    BLOCK_HEIGHT_FIELD_NUMBER: _ClassVar[int]
    TRANSACTIONS_FIELD_NUMBER: _ClassVar[int]
    PARENT_SLOT_FIELD_NUMBER: _ClassVar[int]
    PARENT_BLOCKHASH_FIELD_NUMBER: _ClassVar[int]
    EXECUTED_TRANSACTION_COUNT_FIELD_NUMBER: _ClassVar[int]
    slot: int
    blockhash: str
    rewards: _storage_pb2.Rewards
    block_time: _storage_pb2.UnixTimestamp
    block_height: _storage_pb2.BlockHeight
    transactions: _containers.RepeatedScalarFieldContainer[bytes]
    parent_slot: int
    parent_blockhash: str
    executed_transaction_count: int
    def __init__(self, slot: _Optional[int] = ..., blockhash: _Optional[str] = ..., rewards: _Optional[_Union[_storage_pb2.Rewards, _Mapping]] = ..., block_time: _Optional[_Union[_storage_pb2.UnixTimestamp, _Mapping]] = ..., block_height: _Optional[_Union[_storage_pb2.BlockHeight, _Mapping]] = ..., transactions: _Optional[_Iterable[bytes]] = ..., parent_slot: _Optional[int] = ..., parent_blockhash: _Optional[str] = ..., executed_transaction_count: _Optional[int] = ...) -> None: ...
