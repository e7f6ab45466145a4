"""The methods' parameters. As in Agave, null stands for omitted and unknown keys are ignored."""

from typing import Annotated, Literal

import msgspec

MAX_SLOT_RANGE = 500_000
MAX_SIGNATURES = 1000
MAX_STATUSES = 256

Slot = Annotated[int, msgspec.Meta(ge=0)]
Encoding = Literal["json", "base64", "base58", "binary", "jsonParsed"]


class Context(msgspec.Struct, rename="camel"):
    commitment: Literal["processed", "confirmed", "finalized"] | None = None
    min_context_slot: Slot | None = None


class TransactionConfig(Context):
    encoding: Encoding | None = None
    max_supported_transaction_version: Annotated[int, msgspec.Meta(ge=0, le=255)] | None = None


class BlockConfig(TransactionConfig):
    transaction_details: Literal["full", "signatures", "none", "accounts"] | None = None
    rewards: bool | None = None


class HistoryConfig(Context):
    limit: int | None = None
    before: str | None = None
    until: str | None = None


class Params(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    pass


class OnlyContext(Params):
    config: Context | None = None


class OneSlot(Params):
    slot: Slot


class GetBlock(OneSlot):
    config: BlockConfig | Encoding | None = None


class GetBlocks(Params):
    first: Slot
    last: Slot | Context | None = None
    config: Context | None = None


class GetTransaction(Params):
    signature: str
    config: TransactionConfig | Encoding | None = None


class GetStatuses(Params):
    signatures: Annotated[list[str], msgspec.Meta(max_length=MAX_STATUSES)]
    config: Context | None = None


class GetHistory(Params):
    address: str
    config: HistoryConfig | None = None
