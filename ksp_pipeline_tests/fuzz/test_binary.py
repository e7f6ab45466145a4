"""Wire formats, segments and bincode errors."""

import struct
from base64 import b64decode, b64encode

import pytest
import zstandard
from solders.transaction import VersionedTransaction

from ksp_pipeline.errors import BadData, CorruptSegment
from ksp_pipeline.raw import wire
from ksp_pipeline.raw.canonical import canonicalize
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.segment import Members, Segment
from ksp_pipeline.raw.yellowstone.bincode import transaction_error
from ksp_pipeline.simulator import accounts
from ksp_pipeline.simulator.bincode import encode_error
from ksp_pipeline_tests.fuzz.fuzzing import entries, fuzz, mutated
from ksp_pipeline_tests.raw.yellowstone.test_bincode import EVERY_ERROR

NARROWEST = Scope.of(no_votes=True, accounts=[accounts.BUSY])
BORSH_TEXT = encode_error({"InstructionError": [1, {"BorshIoError": "déjà"}]})


def as_solders_reads(data):
    """None unless it is a sound transaction, in its one spelling."""
    try:
        parsed = VersionedTransaction.from_bytes(data)
        parsed.sanitize()
    except Exception:  # Its errors share no base class.
        return None
    return parsed if bytes(parsed) == data else None


@fuzz(4_000)
def test_wire_bytes_are_read_as_solders_reads_them(rng):
    data = mutated(rng, b64decode(rng.choice(entries())["transaction"][0]))
    if parsed := as_solders_reads(data):
        try:
            assert wire.signature(data) == bytes(parsed.signatures[0])
            assert wire.account_keys(data) == list(map(bytes, parsed.message.account_keys))
            lookups = getattr(parsed.message, "address_table_lookups", ())
            assert wire.loads_addresses(data) == bool(lookups)
        except BadData as error:
            raise AssertionError("a sound transaction was refused") from error
        assert wire.verifies(data) == parsed.verify_with_results()[0]
    wire.verifies(data)
    assert wire.signature(data) in data
    wire.message_version(data)
    NARROWEST.keeps(data, None)
    wire.loads_addresses(data)


@fuzz(1_500)
def test_whatever_has_a_signature_comes_back_from_a_segment(rng):
    entry = rng.choice(entries())
    text = b64encode(mutated(rng, b64decode(entry["transaction"][0]))).decode()
    members = [canonicalize(it) for it in (entry, entry | {"transaction": [text, "base64"]})]
    rng.shuffle(members)
    segment = Segment(members)
    back = Members(segment.signatures, segment.compressed(), segment.digest)
    payloads = [it.payload for it in members]
    assert [it.payload for it in back] == [back[0].payload, back[1].payload] == payloads


@fuzz(2_000)
def test_a_damaged_segment_is_refused_or_unchanged(rng):
    segment = Segment([canonicalize(it) for it in rng.sample(entries(), 2)])
    signatures, compressed, digest = segment.signatures, segment.compressed(), segment.digest
    match rng.randrange(8):
        case 0:
            signatures = mutated(rng, signatures)
        case 1:
            body = mutated(rng, zstandard.decompress(compressed))
            compressed = zstandard.ZstdCompressor(write_checksum=True).compress(body)
        case 2:
            compressed += rng.randbytes(rng.randrange(3))
        case _:
            # Reads pass no digest, and rely on zstd's checksum.
            compressed, digest = mutated(rng, compressed), None
    back = Members(signatures, compressed, digest)
    assert [it.payload for it in back] == [it.payload for it in segment.members]


def test_a_segment_whose_checksum_is_turned_off_is_refused():
    segment = Segment([canonicalize(entries()[0])])
    compressed = bytearray(segment.compressed())
    compressed[4] &= ~0b100
    with pytest.raises(CorruptSegment):
        Members(segment.signatures, bytes(compressed))


@fuzz(10_000)
def test_an_accepted_error_encodes_to_the_same_bytes(rng):
    sound = rng.choice([rng.choice(EVERY_ERROR), BORSH_TEXT])
    numbers = [struct.pack("<I", number) for number in (8, 25, 30, 31, 44, 2**32 - 1)]
    data = mutated(rng, sound, numbers)
    assert encode_error(transaction_error(data)) == data
