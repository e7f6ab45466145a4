"""The facts of a stored transaction, read again without building all of its meta."""

from typing import Any, TypedDict

import msgspec

from ksp_pipeline.raw.canonical import Content, RawTransaction, canonicalize
from ksp_pipeline.raw.jsontext import decode


class _Meta(TypedDict, total=False):
    err: Any
    fee: Any
    computeUnitsConsumed: Any


class _Entry(TypedDict, total=False):
    transaction: Any
    meta: _Meta | None
    version: Any
    transactionIndex: Any


_ENTRY = msgspec.json.Decoder(_Entry)


def with_facts(content: Content) -> RawTransaction:
    """The bytes stay as they are stored."""
    transaction = canonicalize(decode(content.payload, _ENTRY))
    transaction.rest = content.rest
    return transaction
