"""RAW v1: the one spelling of a transaction. These bytes must never change."""

import hashlib
from typing import Any, Final

import msgspec
from pybase64 import b64decode, b64encode, b64encode_as_string

from ksp_pipeline.errors import BadData
from ksp_pipeline.raw.jsontext import dumps
from ksp_pipeline.raw.wire import is_vote, signature

LEGACY = -1
"""Stands for `"legacy"` where a version is a number."""

OMITTED: Final = msgspec.UNSET
_BEFORE_WIRE = b'{"transaction":["'
_AFTER_WIRE = b'","base64"]'
_U32 = 2**32
_U64 = 2**64
_VERSIONS: dict[Any, tuple[bytes, int | None]] = {
    OMITTED: (b"", None),
    None: (b',"version":null', None),
    "legacy": (b',"version":"legacy"', LEGACY),
    **{number: (b',"version":%d' % number, number) for number in range(256)},
}


class Content(msgspec.Struct, gc=False):
    """The canonical bytes, held in two parts because binary compresses better than base64."""

    signature: bytes
    wire: bytes
    rest: bytes
    """The canonical bytes that follow the `transaction` field, from the comma on."""

    @property
    def payload(self) -> bytes:
        return payload(self.wire, self.rest)

    @property
    def document(self) -> bytes:
        """All but the wire bytes, as a JSON object: an empty key stands in for them."""
        return b'{"":0' + self.rest

    @property
    def hash(self) -> bytes:
        return hashlib.sha256(self.payload).digest()


class RawTransaction(Content, gc=False):
    """The canonical bytes, with the facts that people filter on. None is "not recorded"."""

    index: int | None
    version: int | None
    success: bool | None
    vote: bool
    fee: int | None
    compute_units: int | None


def payload(wire: bytes, rest: bytes) -> bytes:
    return b"".join((_BEFORE_WIRE, b64encode(wire), _AFTER_WIRE, rest))


def payload_parts(contents: list[Content], end: bytes = b"") -> list[bytes]:
    """Equally many for each, so that one join gives the payloads with each copied only once."""
    parts = [_BEFORE_WIRE, b"", _AFTER_WIRE, b"", end] * len(contents)
    parts[1::5] = [b64encode(it.wire) for it in contents]
    parts[3::5] = [it.rest for it in contents]
    return parts


def canonicalize(entry: Any, index: int | None = None) -> RawTransaction:
    """`entry` is as JSON-RPC gives it. Without `index`, its own `transactionIndex` stands."""
    wire, rest, index, version = split(entry, index)
    meta = entry.get("meta") or {}
    fee, units = meta.get("fee"), meta.get("computeUnitsConsumed")
    return RawTransaction(
        signature(wire),
        wire,
        rest,
        index,
        version,
        meta["err"] is None if "err" in meta else None,
        is_vote(wire),
        fee if type(fee) is int and 0 <= fee < _U64 else None,
        units if type(units) is int and 0 <= units < _U64 else None,
    )


def split(entry: Any, index: int | None) -> tuple[bytes, bytes, int | None, int | None]:
    """The two parts of the canonical bytes, then the index and the version that they hold."""
    try:
        text, encoding = entry["transaction"]
        wire = b64decode(text, validate=True)
    except (KeyError, TypeError, ValueError):
        raise BadData("a transaction is missing or not in base64") from None
    # Only the wire bytes are kept, so a spelling that they would not give back cannot be.
    if encoding != "base64" or b64encode_as_string(wire) != text:
        raise BadData("a transaction is missing or not in base64")

    version = entry.get("version", OMITTED)
    if type(version) in (bool, float, list, dict) or version not in _VERSIONS:
        raise BadData('a transaction\'s version is neither "legacy" nor a number up to 255')
    version_field, version = _VERSIONS[version]

    if index is None:
        index = entry.get("transactionIndex")
    if type(index) is int and 0 <= index < _U32:
        end = b',"transactionIndex":%d}' % index
    elif index is None:
        end = b',"transactionIndex":null}' if "transactionIndex" in entry else b"}"
    else:
        raise BadData("a transaction's index is not a 32-bit number")

    meta = entry.get("meta", OMITTED)
    if type(meta) is dict or meta is None:
        return wire, b"".join((b',"meta":', dumps(meta), version_field, end)), index, version
    if meta is OMITTED:
        return wire, version_field + end, index, version
    raise BadData("a transaction's meta is not an object")
