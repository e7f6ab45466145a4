"""A partition's rows as records, which need nothing else of this archive to be restored.

A record holds, by table, the rows of a run of slots. It holds no locator key, since those depend
on the archive's secret, and none of the segment columns that follow from the payloads.

Some rows must be in two places: a block whose link reaches beyond what is pruned, and a variant of
an identity that also has one elsewhere. The second copy is a *stand-in*. It has a delivery cut
down to that block or variant, which the real delivery replaces when the two meet.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from psycopg.rows import dict_row

from ksp_pipeline.raw.facts import with_facts
from ksp_pipeline.raw.segment import Segment
from ksp_pipeline.raw.slots import SlotRange, subtract, union
from ksp_pipeline.store.database import Connection
from ksp_pipeline.store.ranges import range_text, ranges_of
from ksp_pipeline.store.segments import Place, missing_segment, read_contents, unpack
from ksp_pipeline.store.slot_state import BLOCK_COLUMNS

Row = dict[str, Any]
Record = dict[str, list[Row]]

STAND_IN = b"\0"
"""In place of a stand-in delivery's digest."""
AWAY = ["pruned", "was_proven"]
"""The kinds of span that stay in the Store for what a bundle holds."""
IN_RANGE = "slot between %(first)s and %(last)s"

_RUN_SLOTS = 200
_RUN_MEMBERS = 8_000
_SOURCE = """slot, received_at, source_time, reply_bytes, block_time, provider, endpoint, protocol,
             method, origin, run"""
_ITS_IDENTITIES = f"(key, signature) in (select key, signature from variant where {IN_RANGE})"
_ITS_BLOCKS = "key between %(first)s and %(last)s and signature is null"


def _of_subjects(table: str, columns: str, order: str) -> str:
    return f"""select {columns} from {table} where {_ITS_IDENTITIES} union all
               select {columns} from {table} where {_ITS_BLOCKS} order by {order}"""


_QUERIES = {
    "block": f"""select slot, hash, canonical, passed_over, scopes, {BLOCK_COLUMNS}
                 from block where {IN_RANGE} order by slot, hash""",
    "delivery": f"""select {_SOURCE}, scope, block_hash, extras, digest, members from delivery d
                    where {IN_RANGE} order by slot, received_at, d""",
    "variant": f"""select slot, number, canonical, sidelined, passed_over, parents from variant
                   where {_ITS_IDENTITIES} order by slot, number""",
    "conflict_case": _of_subjects(
        "conflict_case",
        "slot, signature, group_id, opened_at, updated_at, revision, open, held, other_slots",
        "slot, signature",
    ),
    "history": _of_subjects(
        "history",
        """id, slot, previous_slot, group_id, recorded_at, signature, action, actor, reason,
           previous_hash, chosen_hash""",
        "id",
    ),
    "heal_ask": f"select slot, endpoint, members from heal_ask where {IN_RANGE} order by 1, 2",
    "denial": f"select slot, endpoint from denial where {IN_RANGE} order by 1, 2",
}


def runs(connection: Connection, slots: SlotRange) -> Iterator[SlotRange]:
    """Cuts a range into runs that each fit in memory, and in one transaction's locks."""
    first = slots.first
    while first <= slots.last:
        sizes = connection.execute(
            """select slot, coalesce(max(upper(members)), 0) from delivery
               where slot between %s and %s group by slot order by slot limit %s""",
            (first, slots.last, _RUN_SLOTS + 1),
        ).fetchall()
        last, members = slots.last, 0
        for position, (slot, size) in enumerate(sizes):
            if members >= _RUN_MEMBERS or position == _RUN_SLOTS:
                last = slot - 1
                break
            members += size
        yield SlotRange(first, last)
        first = last + 1


def read_run(connection: Connection, slots: SlotRange, *, bodies: bool) -> Record:
    parameters = slots._asdict()
    record = {table: _rows(connection, query, parameters) for table, query in _QUERIES.items()}
    record["segment"] = _rows(
        connection,
        f"""select slot, first_number, digest{", signatures, body" if bodies else ""}
            from segment where {IN_RANGE} order by slot, first_number""",
        parameters,
    )
    elsewhere = [
        (it["slot"], it["number"]) for it in record["variant"] if it["slot"] not in slots.slots
    ]
    segments, deliveries = variant_stand_ins(connection, elsewhere)
    record["delivery"] += deliveries
    record["segment"] += [
        {"slot": slot, "first_number": number, "digest": it.digest}
        | {"signatures": it.signatures, "body": it.compressed()}
        for (slot, number), it in segments
    ]
    groups = {it["group_id"] for table in ("conflict_case", "history") for it in record[table]}
    record["case_group"] = _rows(
        connection,
        """select id, classification, fields, endpoints from case_group
           where id = any(%s::int8[]) order by id""",
        [list(groups)],
    )
    return record


def read_coverage(connection: Connection, slots: SlotRange) -> Iterator[Record]:
    """The last two records: the block that proves any skips at the end, then the coverage."""
    following = _rows(
        connection,
        f"""select slot, hash, canonical, false as passed_over, '{{}}'::text[] as scopes,
                   {BLOCK_COLUMNS}
            from (select * from block where canonical and slot > %(last)s order by slot limit 1) b
            where parent_slot < %(last)s""",
        slots._asdict(),
    )
    deliveries = block_stand_ins(connection, [it["slot"] for it in following])
    yield {"block": following, "delivery": deliveries}
    spans = """select scope as id, no_votes, accounts, kind,
                      range_agg(int8range(first_slot, last_slot, '[]') * %(slots)s::int8range) slots
               from span join scope on scope.id = span.scope
               where last_slot >= %(first)s and first_slot <= %(last)s and kind <> all(%(away)s)
               group by 1, 2, 3, 4 order by 1, 4"""
    breaks = f"select * from chain_break where {IN_RANGE} order by slot"
    parameters = {"slots": range_text(slots), "away": AWAY, **slots._asdict()}
    yield {
        "span": _rows(connection, spans, parameters),
        "chain_break": _rows(connection, breaks, parameters),
    }


def variant_stand_ins(
    connection: Connection, places: list[Place]
) -> tuple[list[tuple[Place, Segment]], list[Row]]:
    """For each variant a segment of its own, and its deliveries."""
    if not places:
        return [], []
    contents = read_contents(connection, places)
    deliveries = _rows(
        connection,
        f"""select {_SOURCE}, null as scope, null as block_hash, null as extras,
                   %s::bytea as digest, int4multirange(int4range(number, number, '[]')) as members
            from unnest(%s::int8[], %s::int4[]) place (slot, number) join delivery d using (slot)
            where d.members @> number order by slot, number, received_at, d""",
        [STAND_IN, *map(list, zip(*places, strict=True))],
    )
    return [(it, Segment([with_facts(contents[it])])) for it in places], deliveries


def block_stand_ins(connection: Connection, slots: Collection[int]) -> list[Row]:
    """The first delivery of each slot's canonical block, as a mere witness."""
    return _rows(
        connection,
        f"""select distinct on (slot) {_SOURCE}, null as scope, block_hash, null as extras,
                   %s::bytea as digest, '{{}}'::int4multirange as members
            from delivery d where slot = any(%s::int8[])
              and block_hash = (select hash from block b where b.slot = d.slot and canonical)
            order by slot, received_at, d""",
        [STAND_IN, list(slots)],
    )


class _Kept(Segment):
    """It goes back in as the bundle has it, without being packed again."""

    def __init__(self, row: Row) -> None:
        self.signatures, self.digest, self._kept = row["signatures"], row["digest"], row["body"]
        members = unpack(row["slot"], self.signatures, self._kept, self.digest)
        self.members = list(map(with_facts, members))

    def compressed(self) -> bytes:
        return bytes(self._kept)


class Unpacked(NamedTuple):
    record: Record
    segments: dict[Place, Segment]


def unpacked(record: Record) -> Unpacked:
    rows = record.get("segment", ())
    return Unpacked(record, {(it["slot"], it["first_number"]): _Kept(it) for it in rows})


def checked(record: Record) -> Record:
    """Raises CorruptSegment unless every segment is there, and matches its digest."""
    held: dict[int, list[tuple[int, int]]] = {}
    for it in record.get("segment", ()):
        count = len(unpack(it["slot"], it["signatures"], it["body"], it["digest"]))
        held.setdefault(it["slot"], []).append((it["first_number"], it["first_number"] + count - 1))
    named = [(it["slot"], it["members"]) for it in record.get("delivery", ())]
    named += [(it["slot"], [(it["number"],) * 2]) for it in record.get("variant", ())]
    whole = {slot: union(runs) for slot, runs in held.items()}
    for slot, numbers in named:
        if subtract(union(numbers), whole.get(slot, [])):
            raise missing_segment(slot)
    return record


def fingerprint(records: Iterable[Record]) -> bytes:
    """Of every row. A segment counts by its digest, so that its body need not be read."""
    digest = hashlib.sha256()
    for record in records:
        segments = [
            (it["slot"], it["first_number"], it["digest"]) for it in record.get("segment", ())
        ]
        digest.update(msgspec.msgpack.encode({**record, "segment": segments}))
    return digest.digest()


def _rows(connection: Connection, query: str, parameters: Any) -> list[Row]:
    rows = (
        connection.cursor(row_factory=dict_row, binary=True).execute(query, parameters).fetchall()
    )
    for row in rows:
        for name in row.keys() & {"members", "slots"}:
            row[name] = [list(run) for run in ranges_of(row[name])]
    return rows
