"""The typed parts of a transaction's open meta.

A field that does not have Agave's shape is left out whole and named in `unread`: nothing is
coerced, and the canonical bytes still hold it.
"""

from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec

from ksp_pipeline.raw.canonical import Content
from ksp_pipeline.raw.jsontext import dumps, loads

T = TypeVar("T")
M = TypeVar("M", bound="Meta")

_U8 = Annotated[int, msgspec.Meta(ge=0, le=255)]
_U32 = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
# msgspec takes no bound past 2**63, so the upper one is checked after decoding.
_U64 = Annotated[int, msgspec.Meta(ge=0)]
_NOT_RECORDED = msgspec.Raw()
_NULL = msgspec.Raw(b"null")


class _Camel(msgspec.Struct, rename="camel", gc=False, omit_defaults=True):
    pass


class Loaded(_Camel):
    writable: list[str]
    readonly: list[str]


class TokenAmount(_Camel):
    amount: str
    decimals: _U8


class TokenBalance(_Camel, kw_only=True):
    account_index: _U8
    mint: str
    owner: str | None = None
    program_id: str | None = None
    ui_token_amount: TokenAmount


class InnerInstruction(_Camel):
    program_id_index: _U8
    accounts: list[_U8]
    data: str
    stack_height: _U32 | None = None


class InnerGroup(_Camel):
    index: _U8
    instructions: list[InnerInstruction]


class Meta(_Camel):
    """None is "not recorded". Only a checked record's numbers are sure to fit a u64."""

    err: msgspec.Raw = _NOT_RECORDED
    fee: _U64 | None = None
    compute_units_consumed: _U64 | None = None
    cost_units: _U64 | None = None
    loaded_addresses: Loaded | None = None

    @property
    def error(self) -> str | None:
        """As JSON."""
        return None if self.err in (_NULL, _NOT_RECORDED) else str(self.err, "utf-8")

    @property
    def success(self) -> bool | None:
        return self.err == _NULL if self.err else None


class ColumnsMeta(Meta):
    """Still unchecked: Arrow checks whole columns far faster."""

    log_messages: list[str] | None = None
    pre_balances: list[_U64] | None = None
    post_balances: list[_U64] | None = None
    pre_token_balances: list[TokenBalance] | None = None
    post_token_balances: list[TokenBalance] | None = None


class _CheckedMeta(ColumnsMeta):
    def __post_init__(self) -> None:
        tokens = [*(self.pre_token_balances or ()), *(self.post_token_balances or ())]
        amounts = [it.ui_token_amount.amount for it in tokens]
        if not all(it.isascii() and it.isdigit() for it in amounts):
            raise ValueError
        lamports = [*(self.pre_balances or ()), *(self.post_balances or ())]
        units = filter(None, (self.fee, self.compute_units_consumed, self.cost_units))
        if max([0, *lamports, *units, *map(int, amounts)]) >> 64:
            raise ValueError


class FullMeta(_CheckedMeta):
    inner_instructions: list[InnerGroup] | None = None


class Record(_Camel, Generic[M]):
    meta: M | None = None
    version: Literal["legacy"] | int | None = None
    transaction_index: int | None = None
    unread: list[str] | None = None


class _OnlyLoaded(_Camel):
    loaded_addresses: Any = None


class _Outline(_Camel):
    meta: _OnlyLoaded | None = None


_RECORD = msgspec.json.Decoder(Record[Meta])
_COLUMNS_RECORD = msgspec.json.Decoder(Record[ColumnsMeta])
_CHECKED_RECORD = msgspec.json.Decoder(Record[_CheckedMeta])
_FULL_RECORD = msgspec.json.Decoder(Record[FullMeta])
_OUTLINE = msgspec.json.Decoder(_Outline)


def read_record(content: Content) -> Record[Meta]:
    return _read(content, _RECORD)


def read_columns_record(content: Content) -> Record[ColumnsMeta]:
    return _read(content, _COLUMNS_RECORD)


def read_checked_record(content: Content) -> Record[_CheckedMeta]:
    return _read(content, _CHECKED_RECORD)


def read_full_record(content: Content) -> Record[FullMeta]:
    return _read(content, _FULL_RECORD)


def loaded_addresses(content: Content) -> Any:
    """As stored, whatever its shape."""
    meta = _OUTLINE.decode(content.document).meta
    return meta and meta.loaded_addresses


def read_loaded(content: Content) -> Loaded | None:
    """None where they are not recorded, or have another shape."""
    try:
        return msgspec.convert(loaded_addresses(content), Loaded)
    except msgspec.ValidationError:
        return None


def _read(content: Content, decoder: msgspec.json.Decoder[T]) -> T:
    document = content.document
    try:
        return decoder.decode(document)
    except msgspec.ValidationError:
        fields = loads(document)
    unread = []
    for key, value in list(fields["meta"].items()):
        try:
            decoder.decode(dumps({"meta": {key: value}}))
        except msgspec.ValidationError:
            unread.append(key)
            del fields["meta"][key]
    return decoder.decode(dumps({**fields, "unread": unread}))
