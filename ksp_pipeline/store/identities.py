"""The identities that one write transaction has locked, with all their variants.

An identity is locked by locking the slot that its locator row names.
"""

from collections.abc import Collection, Iterable
from itertools import chain

from ksp_pipeline.raw.canonical import RawTransaction
from ksp_pipeline.raw.segment import Segment, pack
from ksp_pipeline.store.database import Connection
from ksp_pipeline.store.segments import (
    Locator,
    Place,
    insert_segments,
    read_contents,
    read_slot,
    rows_by_key,
)
from ksp_pipeline.store.slot_state import Slots
from ksp_pipeline.store.subjects import Case, Subject, Variant

Identity = Subject[Variant]

_VARIANT_COLUMNS = "slot, number, signature, hash, parents, canonical, sidelined, passed_over"


class Identities:
    def __init__(self, connection: Connection, locator: Locator, slots: Slots) -> None:
        self._connection = connection
        self._locator = locator
        self._slots = slots
        self._identities: dict[bytes, Identity] = {}
        self._homes: dict[int, Place] = {}
        self._new_homes: list[tuple[bytes, int, int]] = []
        self._new_members: dict[int, list[RawTransaction]] = {}
        self._listed_before = 0
        self.packed: dict[int, list[Segment]] = {}
        """By slot, a delivery's own segments: they serve again if they hold just what is new."""

    def __getitem__(self, signature: bytes) -> Identity:
        return self._identities[signature]

    def load_beside(self, slot: int, signatures: Collection[bytes]) -> None:
        """Loads those that lie in this locked slot and have one variant, with no look-up.

        For a block, reading the slot is cheaper. A member with no row in `variant` is its own home.
        """
        execute, key = self._connection.execute, self._locator.key
        rows = execute("select number from variant where slot = %s", (slot,), binary=True)
        several = {number for (number,) in rows}
        for number, content in chain.from_iterable(read_slot(self._connection, slot)):
            signature = content.signature
            if number in several or signature not in signatures or signature in self._identities:
                continue
            only = Variant(number, content, slot=slot, canonical=True)
            identity = self._identities[signature] = Subject(key(signature), signature, [only])
            self._homes[identity.key] = slot, number
            self._listed_before += 1

    def load(self, signatures: Iterable[bytes]) -> None:
        """A signature that is not stored gets an identity without variants."""
        key = self._locator.key
        fresh: dict[bytes, Identity] = {
            it: Subject(key(it), it) for it in signatures if it not in self._identities
        }
        if not fresh:
            return
        self._identities |= fresh
        keys = [it.key for it in fresh.values()]
        found = rows_by_key(self._connection, "locator", "key, slot, number", keys)
        if not found:
            return
        homes = {key: (slot, number) for key, slot, number in found}
        self._homes |= homes
        self._slots.load(slot for slot, _ in homes.values())

        rows = rows_by_key(self._connection, "variant", _VARIANT_COLUMNS, homes)
        rows = sorted(row for row in rows if row[2] in fresh)
        self._slots.load(row[0] for row in rows)
        contents = read_contents(self._connection, {*homes.values(), *(row[:2] for row in rows)})
        for slot, number, signature, hash_, parents, *flags in rows:
            variant = Variant(number, contents[slot, number], parents, hash_, slot=slot)
            variant.saved = variant.canonical, variant.sidelined, variant.passed_over = tuple(flags)
            fresh[signature].variants.append(variant)
        for place in homes.values():
            identity = fresh.get(contents[place].signature)
            if identity and not identity.variants:
                only = Variant(place[1], contents[place], slot=place[0], canonical=True)
                identity.variants.append(only)
        if rows:
            self._load_cases(fresh)
        self._listed_before += sum(map(_is_listed, fresh.values()))

    def add(self, slot: int, transaction: RawTransaction) -> tuple[Variant, bool]:
        """The variant with these bytes in this slot, and whether it is new."""
        identity = self[transaction.signature]
        for variant in identity.variants:
            held = variant.content
            if (
                variant.slot == slot
                and held.rest == transaction.rest
                and held.wire == transaction.wire
            ):
                return variant, False
        variant = Variant(self._slots[slot].take_numbers(1)[0], transaction, slot=slot)
        identity.variants.append(variant)
        self._new_members.setdefault(slot, []).append(transaction)
        if identity.key not in self._homes:
            self._homes[identity.key] = slot, variant.number
            self._new_homes.append((transaction.signature, slot, variant.number))
        return variant, True

    def unsaved(self, slot: int) -> dict[Place, RawTransaction]:
        """The members that this transaction adds to a slot, in order."""
        members = self._new_members.get(slot, [])
        first = self._slots[slot].next_number - len(members)
        return {(slot, number): member for number, member in enumerate(members, first)}

    def save(self) -> int:
        """Writes what changed, and returns how many more transactions the archive lists."""
        self._locator.insert(self._connection, self._new_homes)
        placed = []
        for slot, members in self._new_members.items():
            number = self._slots[slot].next_number - len(members)
            segments = self.packed.get(slot, [])
            if [it for segment in segments for it in segment.members] != members:
                segments = pack(members)
            for segment in segments:
                placed.append(((slot, number), segment))
                number += len(segment.members)
        if placed:
            insert_segments(self._connection, placed)
        self._save_variants()
        return sum(map(_is_listed, self._identities.values())) - self._listed_before

    def _load_cases(self, fresh: dict[bytes, Identity]) -> None:
        keys = [it.key for it in fresh.values() if len(it.variants) > 1]
        columns = ", ".join(["signature", *Case._fields])
        for signature, *case in rows_by_key(self._connection, "conflict_case", columns, keys):
            if signature in fresh:
                fresh[signature].case = Case(*case)

    def _save_variants(self) -> None:
        new, changed = [], []
        for identity in self._identities.values():
            for it in identity.variants:
                flags = it.canonical, it.sidelined, it.passed_over
                if it.saved is not None:
                    if flags != it.saved:
                        changed.append((*flags, it.slot, it.number))
                elif (
                    len(identity.variants) > 1
                    or it.sidelined
                    or self._homes[identity.key] != (it.slot, it.number)
                ):
                    place = identity.key, it.slot, it.number
                    new.append((*place, *flags, identity.signature, it.hash, it.parents))
        cursor = self._connection.cursor()
        if new:
            with cursor.copy("copy variant from stdin (format binary)") as copy:
                copy.set_types(["int8", "int8", "int4", *["bool"] * 3, "bytea", "bytea", "bytea[]"])
                for row in new:
                    copy.write_row(row)
        if changed:
            cursor.execute(
                """update variant v set (canonical, sidelined, passed_over) = (n.c, n.s, n.p)
                   from unnest(%b::bool[], %b::bool[], %b::bool[], %b::int8[], %b::int4[])
                        n (c, s, p, slot, number)
                   where (v.slot, v.number) = (n.slot, n.number)""",
                [list(column) for column in zip(*changed, strict=True)],
            )


def _is_listed(identity: Identity) -> bool:
    canonical = identity.canonical
    return canonical is not None and not canonical.sidelined
