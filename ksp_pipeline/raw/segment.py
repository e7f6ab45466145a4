"""Segments: many transactions of one slot, compressed together.

The body holds every member's wire bytes less the first signature, then every member's remaining
canonical bytes; binary and text compress better apart. The size of each of these parts comes
first, as a little-endian u32. Signatures lie beside the body, where SQL can read them, and the body
ends in their CRC-32: with zstd's checksum, every read notices damage to either. The digest is the
BLAKE3 of the signatures and the body, which takes well under half the time of SHA-256.
"""

import struct
import zlib
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import zstandard
from blake3 import blake3

from ksp_pipeline.errors import CorruptSegment
from ksp_pipeline.raw.canonical import Content, RawTransaction
from ksp_pipeline.raw.wire import SIGNATURE_SIZE, signature_offset

# Larger segments are smaller on disk, and slower to look one transaction up in. Mending relies on
# a stored answer being cut the same way again, so this is part of the stored format.
SEGMENT_BYTES = 1 << 20
# With a window over the whole segment, the fastest level comes within 2% of the default one.
_ZSTD = zstandard.ZstdCompressionParameters.from_level(1, window_log=21, write_checksum=1)


class Segment:
    """Ready to store. It is compressed only then, since a second copy of a block never is."""

    def __init__(self, members: Sequence[RawTransaction]) -> None:
        self.members = members
        parts: list[bytes] = []
        for member in members:
            wire = member.wire
            start = signature_offset(wire, len(wire))
            parts.append(wire[:start] + wire[start + SIGNATURE_SIZE :])
        parts += [member.rest for member in members]
        self.signatures = b"".join([member.signature for member in members])
        sizes = struct.pack(f"<{len(parts)}I", *map(len, parts))
        self._body = b"".join([sizes, *parts, _checksum(self.signatures)])
        self.digest = _digest(self.signatures, self._body)

    def compressed(self) -> bytes:
        return zstandard.ZstdCompressor(compression_params=_ZSTD).compress(self._body)


def pack(transactions: Sequence[RawTransaction]) -> list[Segment]:
    """Segments of about equal size, in order: a short last one would compress badly."""
    ends = list(accumulate([len(it.wire) + len(it.rest) for it in transactions]))
    if not ends:
        return []
    count = max(1, round(ends[-1] / SEGMENT_BYTES))
    cuts = sorted({0, len(ends), *(bisect(ends, ends[-1] * n // count) for n in range(1, count))})
    return [Segment(transactions[start:end]) for start, end in pairwise(cuts)]


class Members:
    """The members of a stored segment. `digest` asks for a check beyond zstd's own checksum."""

    def __init__(self, signatures: bytes, compressed: bytes, digest: bytes | None = None) -> None:
        self._signatures = signatures
        count = len(signatures) // SIGNATURE_SIZE
        try:
            # One flipped bit in the frame's header would turn its checksum off.
            if not zstandard.get_frame_parameters(compressed).has_checksum:
                raise CorruptSegment("a segment has lost its checksum")
            self._body = zstandard.decompress(compressed)
            sizes = struct.unpack_from(f"<{2 * count}I", self._body)
        except (zstandard.ZstdError, struct.error, MemoryError, OverflowError):
            raise CorruptSegment("a segment does not decompress") from None
        self._bounds = list(accumulate(sizes, initial=8 * count))
        if self._body[self._bounds[-1] :] != _checksum(signatures) or (
            digest is not None and digest != _digest(signatures, self._body)
        ):
            raise CorruptSegment("a segment does not match its digest")

    def __len__(self) -> int:
        return len(self._bounds) // 2

    def __getitem__(self, position: int) -> Content:
        bounds, later = self._bounds, position + len(self)
        signature = self._signatures[SIGNATURE_SIZE * position : SIGNATURE_SIZE * (position + 1)]
        unsigned = self._body[bounds[position] : bounds[position + 1]]
        at = signature_offset(unsigned, len(unsigned) + SIGNATURE_SIZE)
        rest = self._body[bounds[later] : bounds[later + 1]]
        return Content(signature, unsigned[:at] + signature + unsigned[at:], rest)

    def __iter__(self) -> Iterator[Content]:
        parts = [self._body[start:end] for start, end in pairwise(self._bounds)]
        signatures = struct.iter_unpack(f"{SIGNATURE_SIZE}s", self._signatures)
        for (signature,), unsigned, rest in zip(
            signatures, parts, parts[len(self) :], strict=False
        ):
            at = signature_offset(unsigned, len(unsigned) + SIGNATURE_SIZE)
            yield Content(signature, signature.join((unsigned[:at], unsigned[at:])), rest)


def _checksum(signatures: bytes) -> bytes:
    return zlib.crc32(signatures).to_bytes(4, "little")


def _digest(signatures: bytes, body: bytes) -> bytes:
    return blake3(signatures).update(body).digest()
