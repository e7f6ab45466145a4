"""Merges a bundle's records with whatever the Store holds, through the engine."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from ksp_pipeline.raw.segment import Segment
from ksp_pipeline.raw.slots import SlotRange, union
from ksp_pipeline.store.database import Connection
from ksp_pipeline.store.journal import ENGINE
from ksp_pipeline.store.ranges import multirange_text, numbers_of
from ksp_pipeline.store.records import STAND_IN, Record, Row
from ksp_pipeline.store.segments import Place, insert_segments, rows_by_key
from ksp_pipeline.store.slot_state import BLOCK_COLUMNS, Receipt, block_of
from ksp_pipeline.store.subjects import BlockVariant, Case, Subject, Target, Variant
from ksp_pipeline.store.writing import Write

_BLOCK_FIELDS = [name.strip() for name in BLOCK_COLUMNS.split(",")]
_DELIVERY = """slot received_at source_time reply_bytes block_time provider endpoint protocol method
               origin run scope block_hash extras digest members"""
_CASE = "key slot signature group_id opened_at updated_at revision open held other_slots"
_HISTORY = """key slot previous_slot group_id recorded_at signature action actor reason
              previous_hash chosen_hash"""
_SAME_ANSWER = """slot = %(slot)s and received_at = %(received_at)s and endpoint = %(endpoint)s
                  and method = %(method)s"""
_SAME_ENTRY = ("key", "signature", "recorded_at", "action", "chosen_hash")
_ONLY_VARIANT = {"canonical": True, "sidelined": False, "passed_over": False, "parents": None}

_Pair = tuple[Variant | BlockVariant, Row, bool]
"""A variant in the Store, its row in the bundle, and whether the Store lacked it."""


def merge_run(record: Record, segments: dict[Place, Segment], ours: bool, write: Write) -> Write:
    """Variants are numbered afresh, which in an empty slot gives the numbers that they had."""
    slots = {it["slot"] for it in record["delivery"]} | {slot for slot, _ in segments}
    whole = {it["slot"] for it in record["delivery"] if it["digest"] != STAND_IN}
    write.slots.load(slots)
    direct = _store_unseen(write, record, segments)
    members = {
        (slot, number): member
        for (slot, first), segment in segments.items()
        if slot not in direct
        for number, member in enumerate(segment.members, first)
    }
    write.identities.load(it.signature for it in members.values())
    write.journal.touched.update((slot, slot) for slot in slots)
    blocks_before = {slot: write.slots[slot].block.canonical for slot in slots}

    pairs: dict[Subject[Any], list[_Pair]] = {}
    rows = {(it["slot"], it["number"]): it for it in record.get("variant", ())}
    numbers = {}
    for place, transaction in members.items():
        variant, is_new = write.identities.add(place[0], transaction)
        numbers[place] = variant.number
        row = rows.get(place, _ONLY_VARIANT)
        if is_new:
            variant.parents, variant.sidelined = row["parents"], row["sidelined"]
        pairs.setdefault(write.identities[transaction.signature], []).append((variant, row, is_new))
    hashes = _add_blocks(write, record, whole, pairs)
    _add_deliveries(write, record, direct, numbers, hashes)

    decided = _decided(write, [it for it, own in pairs.items() if _was_stored(it, own)])
    unsettled = {it for it, own in pairs.items() if _merge_standing(it, own, it in decided)}
    _add_cases(write, record, ours)
    for slot, previous in blocks_before.items():
        state = write.slots[slot]
        if state.block in unsettled:
            unsettled.remove(state.block)
            write.settle(state.block)
        unsettled.update(write.follow_block(state, previous))
    # A variant that the bundle has as sidelined is not, if its block is the canonical one now.
    sidelined = {slot: write.slots[slot].sidelined() for slot in whole}
    for place in rows:
        identity = write.identities[members[place].signature]
        for it in identity.variants:
            if it.sidelined and it.slot in whole and it.number not in sidelined[it.slot]:
                it.sidelined = False
                unsettled.add(identity)
    for identity in sorted(unsettled, key=lambda it: it.key):
        write.settle(identity)
    return write


def insert_deliveries(connection: Connection, rows: Iterable[Row]) -> None:
    """One that is already there is left out. A real one replaces its stand-ins."""
    rows = [it | {"members": multirange_text(it["members"]), "mark": STAND_IN} for it in rows]
    cursor = connection.cursor()
    cursor.executemany(
        f"""delete from delivery
            where {_SAME_ANSWER} and digest = %(mark)s
              and members <@ %(members)s::int4multirange""",
        [it for it in rows if it["digest"] != STAND_IN],
    )
    cursor.executemany(
        _insert("delivery", _DELIVERY)
        + f""" where not exists (
                   select from delivery where {_SAME_ANSWER}
                     and members @> %(members)s::int4multirange
                     and (%(block_hash)s::bytea is null or block_hash = %(block_hash)s)
                     and (%(digest)s = %(mark)s or scope is not distinct from %(scope)s))""",
        rows,
    )


def _store_unseen(write: Write, record: Record, segments: dict[Place, Segment]) -> set[int]:
    """The usual case, as in the engine: a slot that is still empty, with one variant of each.

    Returns those slots. The locator refuses a signature that is stored elsewhere by now.
    """
    slots = {slot for slot, _ in segments if not (write.retried or write.slots[slot].receipts)}
    slots -= {it["slot"] for it in record.get("variant", ())}
    placed = [(place, it) for place, it in segments.items() if place[0] in slots]
    homes = [
        (member.signature, slot, number)
        for (slot, first), segment in placed
        for number, member in enumerate(segment.members, first)
    ]
    write.locator.insert(write.connection, homes)
    insert_segments(write.connection, placed)
    write.journal.totals["transactions"] += len(homes)
    return slots


def _add_blocks(
    write: Write, record: Record, whole: set[int], pairs: dict[Subject[Any], list[_Pair]]
) -> dict[tuple[int, bytes], bytes]:
    """Returns what each block's hash is in the Store."""
    hashes = {}
    stored = {it["slot"] for it in record["block"] if write.slots[it["slot"]].block.variants}
    for row in record["block"]:
        state = write.slots[row["slot"]]
        block = block_of([row[name] for name in _BLOCK_FIELDS])
        if state.slot not in stored:
            variant, is_new = BlockVariant(row["hash"], block, slot=state.slot), True
            state.block.variants.append(variant)
        elif state.slot in whole:
            known = len(state.block.variants)
            variant = state.match_block(block)
            if is_new := len(state.block.variants) > known:
                variant.hash = row["hash"]
        else:
            continue
        variant.scopes |= set(row["scopes"])
        hashes[state.slot, row["hash"]] = variant.hash
        pairs.setdefault(state.block, []).append((variant, row, is_new))
    return hashes


def _add_deliveries(
    write: Write,
    record: Record,
    direct: set[int],
    numbers: dict[Place, int],
    hashes: dict[tuple[int, bytes], bytes],
) -> None:
    def renumbered(row: Row) -> list[SlotRange]:
        if row["slot"] in direct:
            return union(row["members"])
        places = (
            (row["slot"], n) for first, last in row["members"] for n in range(first, last + 1)
        )
        return union((numbers[it], numbers[it]) for it in places if it in numbers)

    connection = write.connection
    insert_deliveries(
        connection,
        (
            row
            | {"members": renumbered(row)}
            | {"block_hash": hashes.get((row["slot"], row["block_hash"]))}
            for row in record["delivery"]
            if not row["block_hash"] or (row["slot"], row["block_hash"]) in hashes
        ),
    )
    slots = list({row["slot"] for row in record["delivery"]})
    for slot in slots:
        write.slots[slot].receipts.clear()
    for slot, *receipt, members in connection.execute(
        f"select slot, {', '.join(Receipt._fields)} from delivery where slot = any(%s::int8[])",
        (slots,),
    ):
        write.slots[slot].receipts.append(Receipt._make([*receipt, numbers_of(members)]))
    cursor = connection.cursor()
    cursor.executemany(
        """insert into heal_ask as a values (%s, %s, %s)
           on conflict (slot, endpoint) do update set members = a.members + excluded.members""",
        [
            (it["slot"], it["endpoint"], multirange_text(renumbered(it)))
            for it in record.get("heal_ask", ())
        ],
    )
    cursor.executemany(
        "insert into denial values (%(endpoint)s, %(slot)s) on conflict do nothing",
        record.get("denial", ()),
    )


def _was_stored(subject: Subject[Any], pairs: list[_Pair]) -> bool:
    return len(subject.variants) > sum(is_new for *_, is_new in pairs)


def _decided(write: Write, subjects: list[Subject[Any]]) -> set[Subject[Any]]:
    """Those that an operator has acted on in this Store, which outranks the bundle."""
    keys, acted = [it.key for it in subjects], f"actor <> '{ENGINE}' and action <> 'exception'"
    found = set(rows_by_key(write.connection, "history", "key, signature", keys, acted))
    return {it for it in subjects if (it.key, it.signature) in found}


def _merge_standing(subject: Subject[Any], pairs: list[_Pair], decided: bool) -> bool:
    """Returns whether the engine must judge it again."""
    was_stored = _was_stored(subject, pairs)
    binding = not decided and any(row["passed_over"] for _, row, _ in pairs)
    changed = False
    for variant, row, is_new in pairs:
        if is_new or (binding and variant.passed_over != row["passed_over"]):
            variant.passed_over, changed = row["passed_over"], True
        if not was_stored:
            variant.canonical = row["canonical"]
        elif binding and row["canonical"] and not variant.canonical:
            # As if it had never left: what came since must be fuller to displace a decision.
            subject.crown(variant)
            changed = True
    return was_stored and changed


def _add_cases(write: Write, record: Record, ours: bool) -> None:
    def subject_of(row: Row) -> Subject[Any]:
        target: Target = row["signature"] or row["slot"]
        return write.load([target])[0]

    cursor = write.connection.cursor()
    cases = [(subject_of(it), it) for it in record.get("conflict_case", ())]
    cases = [(subject, row) for subject, row in cases if not subject.case]
    for subject, row in cases:
        subject.case = Case(*(row[name] for name in Case._fields))
    cursor.executemany(
        _insert("conflict_case", _CASE), [row | {"key": it.key} for it, row in cases]
    )
    # Another archive's numbers may be taken here, or yet to be.
    columns = f"id {_HISTORY}" if ours else _HISTORY
    entries = [row | {"key": subject_of(row).key} for row in record.get("history", ())]
    cursor.executemany(_insert("history", columns), [*_unseen(write.connection, entries)])
    if groups := record.get("case_group"):
        added = Counter(row["group_id"] for _, row in cases)
        cursor.execute("select from tally for update")
        cursor.executemany(
            """insert into case_group as g
               values (%(id)s, %(classification)s, %(fields)s, %(endpoints)s, %(added)s, 0)
               on conflict (id) do update set cases = g.cases + excluded.cases""",
            [it | {"added": added[it["id"]]} for it in groups],
        )


def _unseen(connection: Connection, entries: list[Row]) -> Iterator[Row]:
    """They are counted, since one commit may have written the same entry twice."""
    keys = [it["key"] for it in entries]
    present = Counter(rows_by_key(connection, "history", ", ".join(_SAME_ENTRY), keys))
    for entry in entries:
        present[same := tuple(entry[name] for name in _SAME_ENTRY)] -= 1
        if present[same] < 0:
            yield entry


def _insert(table: str, columns: str) -> str:
    names = columns.split()
    casts = {"members": "::int4multirange"}
    values = ", ".join(f"%({name})s{casts.get(name, '')}" for name in names)
    return f"insert into {table} ({', '.join(names)}) select {values}"
