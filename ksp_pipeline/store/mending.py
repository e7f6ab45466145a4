"""Mends a damaged slot: with the bytes that it held, or else with another copy and a record."""

from collections.abc import Sequence
from contextlib import suppress

from psycopg import errors

from ksp_pipeline.raw.delivery import Block, Delivery, part_of
from ksp_pipeline.raw.segment import pack
from ksp_pipeline.raw.slots import SlotRange, union
from ksp_pipeline.store import records
from ksp_pipeline.store.convergence import converge, prepare
from ksp_pipeline.store.database import LOCKS, WRITERS_LOCK, Database
from ksp_pipeline.store.inspection import (
    Damage,
    Inspected,
    first_hashes,
    inspect,
    read_segments,
    unlocated,
)
from ksp_pipeline.store.journal import ENGINE, Author
from ksp_pipeline.store.ranges import numbers_text
from ksp_pipeline.store.recovery import Numbered, recover
from ksp_pipeline.store.segments import Locator, insert_segments
from ksp_pipeline.store.subjects import BlockVariant
from ksp_pipeline.store.writing import Write, run_write


class Mending:
    def __init__(self, database: Database, locator: Locator) -> None:
        self._database = database
        self._locator = locator

    def mend(self, slot: int, copies: Sequence[Delivery], *, give_up: bool = False) -> int | None:
        """Returns how many variants were given up, or None if these whole blocks do not suffice.

        With `give_up`, a variant that cannot be had again gives way to a copy that can.
        """
        return run_write(
            self._database, self._locator, "mend", lambda it: _mend(it, slot, copies, give_up)
        )

    def salvage(self, partition: SlotRange) -> None:
        """Postgres cannot delete a row on a damaged page, so the others move to a new table."""
        name = f"segment_{partition.first}"

        def work(write: Write) -> None:
            connection = write.connection
            connection.execute("select pg_advisory_xact_lock(%s, %s)", (LOCKS, WRITERS_LOCK))
            # Rows that only a damaged index hides must not be left behind.
            with suppress(errors.DataCorrupted), connection.transaction():
                connection.execute(f"reindex table {name}")
                return
            connection.execute("create table salvaged (like segment including all)")
            for run in records.runs(connection, partition):
                rows, unreadable = read_segments(connection, run)
                connection.execute(
                    f"""insert into salvaged select s.*
                        from unnest(%s::int8[], %s::int4[]) kept (slot, number), lateral (
                            select * from {name}
                            where (slot, first_number) = (kept.slot, kept.number) offset 0) s""",
                    ([row[0] for row in rows], [row[1] for row in rows]),
                )
                connection.execute(
                    "insert into damage select unnest(%s::int8[]), %s on conflict do nothing",
                    (list(unreadable), Damage.SEGMENT.value),
                )
                write.journal.touched.update((slot, slot) for slot in unreadable)
            connection.execute(
                f"""drop table {name}; alter table salvaged rename to {name};
                    alter index salvaged_pkey rename to {name}_pkey;
                    alter table segment attach partition {name}
                        for values from ({partition.first}) to ({partition.last + 1})"""
            )

        run_write(self._database, self._locator, "mend", work)


def _mend(write: Write, slot: int, copies: Sequence[Delivery], give_up: bool) -> int | None:
    write.slots.load([slot])
    found = next(inspect(write.connection, write.locator, SlotRange(slot, slot)), Inspected(slot))
    homes = _homes(write, slot, copies)
    recovered = recover(found, copies, homes)
    lost = found.lost - recovered.keys()
    offered = {it: copy.block for copy in copies if copy.block for it in first_hashes(copy.block)}
    missing = {it.block_hash for it in found.receipts if it.block_hash}
    missing -= {it.hash for it in found.blocks}
    if missing - offered.keys() or (lost and not give_up):
        return None
    # A lesser variant may go without a replacement.
    needed = {it for it in lost if it not in found.variants or found.variants[it].listed}
    homes |= {found.variants[it].signature: it for it in needed & found.variants.keys()}
    stand_by = next((it for it in copies if _replaces(it, found, homes, needed)), None)
    if not stand_by and (needed or Damage.MEMBERS in found.damage):
        return None

    write.journal.touched.add((slot, slot))
    if Damage.BLOCK in found.damage:
        _rewrite_blocks(write, found, {it: offered[it] for it in missing})
    found.members |= recovered
    if found.damage & {Damage.SEGMENT, Damage.COLUMNS}:
        _rewrite_segments(write, slot, found.members)
    _rewrite_lookups(write, found)
    notes = _give_up(write, found, lost) if lost else {}
    unsettled = [it.signature for n, it in found.members.items() if _lacks_a_canonical(found, n)]
    for identity in write.load([*notes, *unsettled]):
        if identity.variants:
            write.settle(identity)
    if stand_by and (needed or Damage.MEMBERS in found.damage):
        wanted = {signature for signature, number in homes.items() if number in needed}
        part = part_of(stand_by, wanted or {it.signature for it in stand_by.transactions})
        converge(write, [prepare(part)])
        notes = {it: _lost_note(found, homes[it]) for it in wanted} | notes
    for identity, reason in zip(write.load(list(notes)), notes.values(), strict=True):
        if identity.variants:
            write.journal.note(identity, "lost", Author(ENGINE, reason), None)
    return len(lost)


def _homes(write: Write, slot: int, copies: Sequence[Delivery]) -> dict[bytes, int]:
    signatures = {it.signature for copy in copies for it in copy.transactions}
    by_key = {write.locator.key(it): it for it in signatures}
    query = "select key, number from locator where key = any(%b::int8[]) and slot = %s"
    return {by_key[key]: n for key, n in write.connection.execute(query, (list(by_key), slot))}


def _replaces(copy: Delivery, found: Inspected, homes: dict[bytes, int], needed: set[int]) -> bool:
    """Whether it is the canonical block, or else has every transaction that is needed."""
    if found.block and copy.block and found.block.hash in first_hashes(copy.block):
        return True
    return bool(needed) and needed <= {homes.get(it.signature) for it in copy.transactions}


def _rewrite_blocks(write: Write, found: Inspected, missing: dict[bytes, Block]) -> None:
    state, sound = write.slots[found.slot], [it.hash for it in found.blocks]
    write.connection.execute(
        "delete from block where slot = %s and hash <> all(%s::bytea[])", (found.slot, sound)
    )
    before = {it.hash: it for it in state.block.variants}
    state.block.variants = [before[it] for it in sound]
    for hash_, block in missing.items():
        scopes = frozenset(it.scope for it in state.receipts if it.block_hash == hash_ and it.scope)
        variant = before.get(hash_) or BlockVariant(
            hash_, block, scopes, slot=found.slot, canonical=not state.block.canonical
        )
        variant.block, variant.saved = block, None
        state.block.variants.append(variant)
        first = min(block.header.parent_slot + 1, found.slot)
        write.journal.reprove.append(SlotRange(first, found.slot))
    write.journal.relinked.add(found.slot)
    write.journal.touched.update(write.journal.reprove)
    # The totals never stopped counting it.
    state.counted = state.counts()


def _rewrite_segments(write: Write, slot: int, members: Numbered) -> None:
    write.connection.execute("delete from segment where slot = %s", (slot,))
    placed = []
    for number, last in union((it, it) for it in members):
        for segment in pack([members[it] for it in range(number, last + 1)]):
            placed.append(((slot, number), segment))
            number += len(segment.members)
    insert_segments(write.connection, placed)


def _rewrite_lookups(write: Write, found: Inspected) -> None:
    """The locator's rows, and the columns of a variant that follow from its bytes."""
    cursor, key, members = write.connection.cursor(), write.locator.key, found.members
    cursor.executemany(
        """insert into locator values (%s, %s, %s)
           on conflict (key) do update set (slot, number) = (excluded.slot, excluded.number)""",
        [
            (key(members[number].signature), found.slot, number)
            for number in unlocated(write.connection, write.locator, found)
        ],
    )
    if Damage.VARIANT in found.damage:
        cursor.executemany(
            """update variant set (key, signature, hash) = (%s, %s, %s)
               where slot = %s and number = %s""",
            [
                (key(it.signature), it.signature, it.hash, found.slot, number)
                for number, it in members.items()
                if number in found.variants
            ],
        )


def _lacks_a_canonical(found: Inspected, number: int) -> bool:
    return number in found.variants and found.variants[number].canonicals != 1


def _give_up(write: Write, found: Inspected, lost: set[int]) -> dict[bytes, str]:
    """Nothing names these members any more. Returns a note for each that had a variant's row."""
    execute, state = write.connection.execute, write.slots[found.slot]
    rows = {number: found.variants[number] for number in lost & found.variants.keys()}
    keys = [it.key for it in rows.values()]
    homes = execute("select slot from locator where key = any(%b::int8[])", (keys,)).fetchall()
    write.slots.load(slot for (slot,) in homes)
    place = {"slot": found.slot, "lost": numbers_text(lost)}
    execute(
        "delete from variant where slot = %(slot)s and number <@ %(lost)s::int4multirange", place
    )
    execute("select delete_homes(int8range(%(slot)s, %(slot)s, '[]'), %(lost)s)", place)
    # Without its digest, a delivery is no longer taken for the same answer.
    execute(
        """update delivery set members = members - %(lost)s::int4multirange,
               digest = case digest when %(mark)s then digest else '' end
           where slot = %(slot)s and members && %(lost)s::int4multirange""",
        place | {"mark": records.STAND_IN},
    )
    state.receipts = [
        it._replace(members=it.members - lost, digest=b"") if it.members & lost else it
        for it in state.receipts
    ]
    execute("select from tally for update")
    ((closed,),) = execute(
        "select delete_cases(%s::int8[], %s::bytea[])",
        (keys, [it.signature for it in rows.values()]),
    )
    listed = len(lost) - sum(not it.listed for it in rows.values())
    write.journal.totals.subtract({"transactions": listed, "open_cases": closed})
    return {row.signature: _lost_note(found, number) for number, row in rows.items()}


def _lost_note(found: Inspected, number: int) -> str:
    name = (
        f"variant {found.variants[number].hash.hex()}" if number in found.variants else "a variant"
    )
    senders = ", ".join(sorted({it.endpoint for it in found.receipts if number in it.members}))
    return f"{name} from {senders[:1000] or 'a merge'} was damaged, and no endpoint gave it again"
