"""The signed bytes of a transaction: legacy, v0 and V1."""

from collections.abc import Iterator

from solders.pubkey import Pubkey
from solders.signature import Signature

from ksp_pipeline.errors import BadData, UsageError

SIGNATURE_SIZE = 64
KEY_SIZE = 32
MAX_VERSION = 1
_V0 = 0x80
_V1 = 0x81
_V1_KEYS = 42
_VOTE_PROGRAM = bytes(Pubkey.from_string("Vote111111111111111111111111111111111111111"))


def signature_offset(head: bytes, size: int) -> int:
    """Where the first signature lies in a transaction of `size` bytes that starts with `head`."""
    return size - SIGNATURE_SIZE * head[1] if head[0] == _V1 else 1


def signature(wire: bytes) -> bytes:
    """The transaction's identity."""
    size = len(wire)
    if size > SIGNATURE_SIZE:
        first = wire[0]
        if 0 < first < _V0 and size > 1 + SIGNATURE_SIZE * first:
            return wire[1:65]
        if first == _V1 and _V1_KEYS <= (start := signature_offset(wire, size)) < size:
            return wire[start : start + SIGNATURE_SIZE]
    raise BadData("a transaction is not in the legacy, v0 or V1 wire format")


def message_version(wire: bytes) -> int | None:
    """None for legacy. The wire is one that `signature` accepts."""
    prefix = wire[0] if wire[0] == _V1 else wire[1 + SIGNATURE_SIZE * wire[0]]
    return prefix - _V0 if prefix >= _V0 else None


def is_vote(wire: bytes) -> bool:
    """Agave's simple vote: legacy, under three signatures, one instruction, to the vote program."""
    if wire[0] > 2:
        return False
    message = 1 + SIGNATURE_SIZE * wire[0]
    try:
        instructions = message + 4 + KEY_SIZE * (wire[message + 3] + 1)
        return (
            wire[message] < _V0
            and wire[instructions] == 1
            and wire.startswith(_VOTE_PROGRAM, message + 4 + KEY_SIZE * wire[instructions + 1])
        )
    except IndexError:
        return False


def account_keys(wire: bytes) -> list[bytes]:
    """The keys written in the message. Those loaded from lookup tables are only in meta."""
    start, end = _keys(wire)
    return [wire[at : at + KEY_SIZE] for at in range(start, end, KEY_SIZE)]


def key_bytes(wire: bytes) -> bytes:
    """The same keys, end to end."""
    start, end = _keys(wire)
    return wire[start:end]


def loads_addresses(wire: bytes) -> bool:
    """Whether the message names accounts through lookup tables."""
    if wire[0] == _V1 or wire[1 + SIGNATURE_SIZE * wire[0]] != _V0:
        return False
    count, at = _compact(wire, _keys(wire)[1] + KEY_SIZE)
    for _ in range(count):
        accounts, at = _compact(wire, at + 1)
        data, at = _compact(wire, at + accounts)
        at += data
    return _compact(wire, at)[0] > 0


def verifies(wire: bytes) -> bool:
    """Whether the first signature is the fee payer's, over this message."""
    return next(_verdicts(wire))


def all_verify(wire: bytes) -> bool:
    """Whether each signer's signature does."""
    return all(_verdicts(wire))


def signature_text(raw: bytes) -> str:
    return str(Signature(raw))


def parse_signature(text: str) -> bytes:
    try:
        return bytes(Signature.from_string(text.strip()))
    except ValueError:
        raise UsageError(f"{text[:100]!r} is not a signature (64 bytes in base58)") from None


def parse_key(text: str) -> bytes:
    try:
        return bytes(Pubkey.from_string(text.strip()))
    except ValueError:
        raise UsageError(f"{text[:100]!r} is not an account key (32 bytes in base58)") from None


def _verdicts(wire: bytes) -> Iterator[bool]:
    try:
        signature(wire)
        keys = key_bytes(wire)
    except BadData:
        yield False
        return
    start = signature_offset(wire, len(wire))
    count = wire[1] if wire[0] == _V1 else wire[0]
    message = wire[:start] if wire[0] == _V1 else wire[start + SIGNATURE_SIZE * count :]
    for signer in range(count):
        key, at = keys[KEY_SIZE * signer : KEY_SIZE * (signer + 1)], start + SIGNATURE_SIZE * signer
        signed = Signature(wire[at : at + SIGNATURE_SIZE])
        yield len(key) == KEY_SIZE and signed.verify(Pubkey(key), message)


def _keys(wire: bytes) -> tuple[int, int]:
    try:
        if wire[0] == _V1:
            count, start = wire[_V1_KEYS - 1], _V1_KEYS
        else:
            message = 1 + SIGNATURE_SIZE * wire[0]
            count, start = _compact(wire, message + (4 if wire[message] == _V0 else 3))
    except IndexError:
        raise BadData("a transaction ends before its account keys") from None
    end = start + KEY_SIZE * count
    if end > len(wire):
        raise BadData("a transaction ends inside its account keys")
    return start, end


def _compact(wire: bytes, at: int) -> tuple[int, int]:
    """A count of one to three bytes, and the offset after it."""
    if at < len(wire) and wire[at] < 0x80:
        return wire[at], at + 1
    value = 0
    for read, byte in enumerate(wire[at : at + 3]):
        value |= (byte & 0x7F) << 7 * read
        if byte < 0x80:
            return value, at + read + 1
    raise BadData("a transaction holds a malformed count")
