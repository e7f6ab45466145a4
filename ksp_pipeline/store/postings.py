"""The address index: for each chunk of slots, the places that may mention each address."""

import struct
import zlib
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange, intersect
from ksp_pipeline.raw.wire import parse_key
from ksp_pipeline.store.database import Connection, Database
from ksp_pipeline.store.derived import Rows, read_state
from ksp_pipeline.store.pages import SEGMENT_COLUMNS, Page, read_holes
from ksp_pipeline.store.segments import Place, missing_segment

NUMBER_BITS = 25
CHUNK_SLOTS = 2 ** (32 - NUMBER_BITS)
UNDECIDED = b""
"""Stands for every address, in a transaction whose accounts are not all known."""
address_key = zlib.crc32

_ROW_BYTES = 1200
_PAGE_SLOTS = 16


class Unindexed(NamedTuple):
    slots: SlotRange


def chunk_rows(first_slot: int, lists: dict[int, bytes]) -> Rows:
    """`lists` holds each key's places."""
    count = 1 + (8 * len(lists) + sum(map(len, lists.values()))) // _ROW_BYTES
    buckets: dict[int, list[int]] = {}
    for key in lists:
        buckets.setdefault(key % count, []).append(key)
    postings = [
        (first_slot, bucket, [key - 2**31 for key in keys], [lists[key] for key in keys])
        for bucket, keys in sorted(buckets.items())
    ]
    return {"posting_chunk": [(first_slot, count)], "posting": postings}


class Postings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def page(
        self, slots: SlotRange, scope: Scope, *, newest_first: bool = False
    ) -> Page | Unindexed:
        """One end of a range: its candidates for an account scope, or the run that needs a scan."""
        edge = -1 if newest_first else 0
        with self._database.snapshot() as connection:
            # Before the snapshot is taken: a drop truncates, which no snapshot would hide.
            connection.execute("lock table posting_chunk, posting in access share mode")
            state = read_state(connection, "addresses")
            if not (state and (fresh := intersect(state.fresh, [slots]))):
                return Unindexed(slots)
            run = fresh[edge]
            if run[edge] != slots[edge]:
                return Unindexed(
                    slots._replace(first=run.last + 1)
                    if newest_first
                    else slots._replace(last=run.first - 1)
                )
            keys = {address_key(it) for it in (UNDECIDED, *map(parse_key, scope.accounts))}
            run, places = _first_places(connection, run, keys, newest_first)
            segments, others = _segments(connection, places)
            holes = read_holes(connection, run, scope, count_blocks=False)
            ((sequence,),) = connection.execute("select sequence from tally")
        holes = replace(holes, short=intersect(state.short, [run]))
        return Page(run, sequence, holes, segments, others)


def _first_places(
    connection: Connection, slots: SlotRange, keys: Iterable[int], newest_first: bool
) -> tuple[SlotRange, set[Place]]:
    """The part of the range up to the first few slots with hits, and those hits."""
    row = connection.execute(
        f"""select c.first_slot, found from posting_chunk c, lateral (
                select string_agg(places[array_position(keys, (key - 2147483648)::int)], '') found
                from unnest(%s::int8[]) key, lateral (
                    select keys, places from posting p
                    where p.first_slot = c.first_slot and p.bucket = (key %% c.buckets)::int
                    offset 0) bucket
            ) lists where c.first_slot between %s and %s and found is not null
            order by c.first_slot {"desc" if newest_first else ""} limit 1""",
        (list(keys), slots.first - slots.first % CHUNK_SLOTS, slots.last),
        binary=True,
    ).fetchone()
    if not row:
        return slots, set()
    start, packed = row
    codes = struct.unpack(f"<{len(packed) // 4}I", packed)
    hits = {start + offset for offset in {code >> NUMBER_BITS for code in codes}}
    ordered = sorted((it for it in hits if it in slots.slots), reverse=newest_first)
    chunk_end = start if newest_first else start + CHUNK_SLOTS - 1
    end = ordered[_PAGE_SLOTS - 1] if len(ordered) > _PAGE_SLOTS else chunk_end
    if newest_first:
        slots = SlotRange(max(end, slots.first), slots.last)
    else:
        slots = SlotRange(slots.first, min(end, slots.last))
    low, high = ((slot - start) << NUMBER_BITS for slot in (slots.first, slots.last + 1))
    wanted = (divmod(code, 1 << NUMBER_BITS) for code in codes if low <= code < high)
    return slots, {(start + offset, number) for offset, number in wanted}


def _segments(
    connection: Connection, places: Collection[Place]
) -> tuple[list[tuple[Any, ...]], set[Place]]:
    """Those that hold the places, and their other members."""
    if not places:
        return [], set()
    numbers: dict[int, set[int]] = {}
    for slot, number in places:
        numbers.setdefault(slot, set()).add(number)
    bounds = min(numbers), max(numbers), list(numbers)
    among = "slot between %s and %s and slot = any(%s::int8[])"
    starts, others = [], set[Place]()
    for slot, first, count in connection.execute(
        f"select slot, first_number, member_count from segment where {among}", bounds
    ):
        members = set(range(first, first + count))
        if len(unwanted := members - numbers[slot]) < count:
            starts.append((slot, first))
            others.update((slot, number) for number in unwanted)
            numbers[slot] -= members
    if lost := [slot for slot, left in numbers.items() if left]:
        raise missing_segment(min(lost))
    segments = connection.execute(
        f"""select {SEGMENT_COLUMNS} from segment where {among}
              and (slot, first_number) in (select * from unnest(%s::int8[], %s::int4[]))
            order by slot, first_number""",
        (*bounds, *map(list, zip(*starts, strict=True))),
        binary=True,
    ).fetchall()
    return segments, others
