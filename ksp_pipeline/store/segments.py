"""Segment rows, and the locator that finds a signature among them."""

import struct
from bisect import bisect
from collections.abc import Collection, Iterable, Iterator, Sequence
from hashlib import sha256
from operator import attrgetter
from typing import Any

import orjson

from ksp_pipeline.errors import CorruptSegment
from ksp_pipeline.raw.canonical import Content, RawTransaction
from ksp_pipeline.raw.segment import Members, Segment
from ksp_pipeline.store.database import Connection

Place = tuple[int, int]
"""A slot, and a member's number in it."""

FACT_COLUMNS = ("index_shifts", "versions", "successes", "votes", "fees", "compute_units")
_FACTS = attrgetter("version", "success", "vote", "fee", "compute_units")
_COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_COPY_TRAILER = b"\xff\xff"
# A binary COPY row of three fields, each after its size.
_LOCATOR_ROW = struct.Struct(">hi8siqii")


class Locator:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret

    def key(self, signature: bytes) -> int:
        return int.from_bytes(sha256(self._secret + signature).digest()[:8], signed=True)

    def insert(self, connection: Connection, entries: Iterable[tuple[bytes, int, int]]) -> None:
        """Each entry is a signature and its place. A key already taken raises UniqueViolation."""
        secret, pack = self._secret, _LOCATOR_ROW.pack
        # In key order the index is walked once, and two writers cannot wait on each other.
        rows = sorted(
            [
                pack(3, 8, sha256(secret + signature).digest(), 8, slot, 4, number)
                for signature, slot, number in entries
            ]
        )
        if rows:
            with connection.cursor().copy("copy locator from stdin (format binary)") as copy:
                copy.write(b"".join([_COPY_HEADER, *rows, _COPY_TRAILER]))


def rows_by_key(
    connection: Connection, table: str, columns: str, keys: Collection[int], where: str = "true"
) -> list[tuple[Any, ...]]:
    """One probe of the table's index for each key.

    Until a fast-growing table is analyzed, `key = any(...)` is planned as a scan of all of it.
    """
    return connection.execute(
        f"""select found.* from unnest(%s::int8[]) wanted (key), lateral (
                select {columns} from {table} where key = wanted.key and {where} offset 0) found""",
        (array_text(sorted(set(keys))),),
        binary=True,
    ).fetchall()


def digest_segments(segments: Iterable[Segment]) -> bytes:
    return sha256(b"".join(segment.digest for segment in segments)).digest()


def fact_columns(members: Sequence[RawTransaction]) -> list[Sequence[Any]]:
    """The arrays of FACT_COLUMNS. Positions count from 1, as they do in SQL."""
    shifts = [None if it.index is None else it.index - at for at, it in enumerate(members, 1)]
    return [shifts, *zip(*map(_FACTS, members), strict=True)]


def insert_segments(connection: Connection, placed: Sequence[tuple[Place, Segment]]) -> None:
    """Each segment with the place of its first member."""
    connection.cursor().executemany(
        "insert into segment values (%s, %s, %s, %b, %s, %s, %s, %s, %s, %s, %b, %b)",
        [
            (
                *place,
                len(segment.members),
                segment.digest,
                *map(array_text, fact_columns(segment.members)),
                segment.signatures,
                segment.compressed(),
            )
            for place, segment in placed
        ],
    )


def read_contents(connection: Connection, places: Collection[Place]) -> dict[Place, Content]:
    """Unpacks each segment that holds one of the places once."""
    if not places:
        return {}
    starts: dict[int, list[int]] = {}
    slots = list({slot for slot, _ in places})
    listing = "select slot, first_number from segment where slot = any(%s::int8[]) order by 1, 2"
    for slot, start in connection.execute(listing, (slots,)):
        starts.setdefault(slot, []).append(start)
    wanted: dict[Place, list[int]] = {}
    for slot, number in places:
        firsts = starts.get(slot, [])
        if not (position := bisect(firsts, number)):
            raise missing_segment(slot)
        wanted.setdefault((slot, firsts[position - 1]), []).append(number)
    contents = {}
    for (slot, start), numbers in wanted.items():
        members = read_members(connection, slot, max(numbers))[1]
        contents.update({(slot, number): members[number - start] for number in numbers})
    return contents


def read_slot(connection: Connection, slot: int) -> Iterator[Iterator[tuple[int, Content]]]:
    """For each segment, its members with their numbers."""
    query = "select first_number, signatures, body from segment where slot = %s order by 1"
    for first, signatures, body in connection.execute(query, (slot,), binary=True):
        yield enumerate(unpack(slot, signatures, body), first)


def read_members(connection: Connection, slot: int, number: int) -> tuple[int, Members]:
    """The segment that holds a place: its first number, and its members."""
    row = connection.execute(
        """select first_number, signatures, body from segment
           where slot = %s and %s between first_number and first_number + member_count - 1""",
        (slot, number),
        binary=True,
    ).fetchone()
    if not row:
        raise missing_segment(slot)
    return row[0], unpack(slot, row[1], row[2])


def unpack(slot: int, signatures: bytes, body: bytes, digest: bytes | None = None) -> Members:
    try:
        return Members(signatures, body, digest)
    except CorruptSegment as error:
        raise _corrupt(slot, str(error)) from None


def missing_segment(slot: int) -> CorruptSegment:
    return _corrupt(slot, "a segment is missing")


def _corrupt(slot: int, cause: str) -> CorruptSegment:
    return CorruptSegment(
        f"slot {slot} is damaged ({cause}): run `ksp verify {slot}`, then `ksp repair`"
    )


def array_text(values: Sequence[Any]) -> str:
    # JSON's numbers, booleans and null are also Postgres's, and orjson prints them fastest.
    return f"{{{orjson.dumps(values)[1:-1].decode()}}}"
