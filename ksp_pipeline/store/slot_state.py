"""The blocks and deliveries of the slots that one write transaction has locked."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ksp_pipeline.raw.delivery import Block, Delivery, Header
from ksp_pipeline.raw.jsontext import dumps, loads
from ksp_pipeline.raw.rules import Relation
from ksp_pipeline.raw.segment import pack
from ksp_pipeline.store.database import LOCKS, Connection
from ksp_pipeline.store.ranges import numbers_of, numbers_text
from ksp_pipeline.store.segments import digest_segments
from ksp_pipeline.store.subjects import BlockVariant, Case, Subject, Variant

BLOCK_COLUMNS = """blockhash, previous_blockhash, parent_slot, block_time, block_height,
                   transaction_count, signatures_digest, extras"""
_FEW_DELIVERIES = 16


class Receipt(NamedTuple):
    """A stored delivery, less the provenance that no decision depends on."""

    endpoint: str
    protocol: str
    method: str
    scope: str | None
    block_hash: bytes | None
    block_time: int | None
    extras: bytes | None
    digest: bytes
    members: frozenset[int]


@dataclass(slots=True)
class SlotState:
    slot: int
    block: Subject[BlockVariant]
    receipts: list[Receipt] = field(default_factory=list)
    next_number: int = 0
    counted: tuple[bool, bool] = (False, False)
    """What `counts` gave when the slot was loaded."""

    def take_numbers(self, count: int) -> range:
        self.next_number += count
        return range(self.next_number - count, self.next_number)

    def endpoints(self, variant: Variant | BlockVariant) -> set[str]:
        if isinstance(variant, Variant):
            return {it.endpoint for it in self.receipts if variant.number in it.members}
        return {it.endpoint for it in self.receipts if it.block_hash == variant.hash}

    def counts(self) -> tuple[bool, bool]:
        """Whether it holds a block, and whether that rests on a single witness."""
        canonical = self.block.canonical
        if not (canonical and canonical.scopes):
            return False, False
        return True, len(self.endpoints(canonical)) == 1

    def sidelined(self) -> frozenset[int]:
        """The members that only came in variants of the block that are not canonical."""
        rejected = {it.hash for it in self.block.variants if not it.canonical}
        inside = (it.members for it in self.receipts if it.block_hash in rejected)
        outside = (it.members for it in self.receipts if it.block_hash not in rejected)
        return frozenset().union(*inside).difference(*outside) if rejected else frozenset()

    def match_block(self, block: Block) -> BlockVariant:
        """The variant that this is a copy of, with what it lacked filled in; or a new one."""
        incoming = BlockVariant(block_hash(block), block, slot=self.slot)
        for held in sorted(self.block.variants, key=lambda it: not it.canonical):
            if held.compare(incoming).relation is Relation.EXACT:
                held.block = _filled_in(held.block, block)
                return held
        self.block.variants.append(incoming)
        return incoming


class Slots:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._states: dict[int, SlotState] = {}
        self._new_deliveries: list[tuple[Delivery, Receipt]] = []

    def __getitem__(self, slot: int) -> SlotState:
        return self._states[slot]

    def loaded(self) -> Iterable[SlotState]:
        return self._states.values()

    def load(self, wanted: Iterable[int]) -> None:
        """Locks the slots for the rest of the transaction, and reads them."""
        slots = sorted(set(wanted) - self._states.keys())
        if not slots:
            return
        self._connection.execute(
            """select pg_advisory_xact_lock(%s, mod(slot, 2147483648)::int)
               from unnest(%s::int8[]) slot""",
            (LOCKS, slots),
        )
        self._states |= {slot: SlotState(slot, Subject(slot, None)) for slot in slots}
        for slot, *receipt, members in self._connection.execute(
            f"select slot, {', '.join(Receipt._fields)} from delivery where slot = any(%s::int8[])",
            (slots,),
        ):
            self[slot].receipts.append(Receipt._make([*receipt, numbers_of(members)]))
        # Nothing else is ever stored in a slot before its first delivery.
        if known := [slot for slot in slots if self[slot].receipts]:
            self._load_known(known)

    def record(
        self,
        delivery: Delivery,
        variant: BlockVariant | None,
        digest: bytes,
        members: Iterable[int],
    ) -> bool:
        """Notes the observation, unless the same source gave this answer before."""
        state, source = self[delivery.slot], delivery.provenance
        block = delivery.block
        receipt = Receipt(
            source.endpoint,
            source.protocol,
            source.method,
            delivery.scope.id if delivery.scope else None,
            variant.hash if variant else None,
            block.header.block_time if block else delivery.block_time,
            block.extras if block and variant and block.extras != variant.block.extras else None,
            digest,
            frozenset(members),
        )
        earlier = [it for it in state.receipts if it[:5] == receipt[:5]]
        if block:
            if any((it.extras, it.members) == (receipt.extras, receipt.members) for it in earlier):
                return False
        else:
            # A retry may group loose transactions differently.
            unseen = receipt.members.difference(*(it.members for it in earlier))
            timed = any(it.block_time is not None for it in state.receipts if not it.block_hash)
            if not unseen and (timed or receipt.block_time is None):
                return False
            if unseen != receipt.members:
                receipt = receipt._replace(members=unseen, digest=b"")
        state.receipts.append(receipt)
        self._new_deliveries.append((delivery, receipt))
        return True

    def save(self) -> None:
        cursor = self._connection.cursor()
        if self._new_deliveries:
            cursor.executemany(
                f"""insert into delivery (slot, received_at, source_time, reply_bytes,
                                          provider, origin, run, {", ".join(Receipt._fields)})
                    values (%s, to_timestamp(%s), to_timestamp(%s){", %s" * 13})""",
                [_delivery_row(*it) for it in self._joined()],
            )
        changed = [
            (variant.slot, variant.hash, *row)
            for state in self.loaded()
            for variant in state.block.variants
            if (row := _block_row(variant)) != variant.saved
        ]
        if changed:
            cursor.executemany(
                f"""insert into block (slot, hash, canonical, passed_over, scopes, {BLOCK_COLUMNS})
                    values (%s{", %s" * 12}) on conflict (slot, hash) do update set
                    (canonical, passed_over, scopes, block_time, block_height, extras) =
                    (excluded.canonical, excluded.passed_over, excluded.scopes,
                     excluded.block_time, excluded.block_height, excluded.extras)""",
                changed,
            )

    def _joined(self) -> Iterator[tuple[Delivery, Receipt]]:
        """In a slot with more than a few, one run's single transactions share a delivery.

        Each write reads all of a slot's deliveries, so a row for each transaction of a busy account
        would take time as the square of their number.
        """
        alike: dict[tuple[Any, ...], list[tuple[Delivery, Receipt]]] = {}
        for delivery, receipt in self._new_deliveries:
            single = not delivery.block and len(receipt.members) == len(delivery.transactions) == 1
            if single and len(self[delivery.slot].receipts) > _FEW_DELIVERIES:
                source = replace(delivery.provenance, received_at=0, reply_bytes=0)
                key = delivery.slot, source, receipt.scope, receipt.block_time
                alike.setdefault(key, []).append((delivery, receipt))
            else:
                yield delivery, receipt
        yield from map(_as_one, alike.values())

    def _load_known(self, slots: list[int]) -> None:
        execute = self._connection.execute
        for slot, hash_, canonical, passed_over, scopes, *block in execute(
            f"""select slot, hash, canonical, passed_over, scopes, {BLOCK_COLUMNS}
                from block where slot = any(%s::int8[])""",
            (slots,),
        ):
            variant = BlockVariant(hash_, block_of(block), frozenset(scopes), slot=slot)
            variant.canonical, variant.passed_over = canonical, passed_over
            variant.saved = _block_row(variant)
            self[slot].block.variants.append(variant)
        for slot, next_number in execute(
            """select slot, max(first_number + member_count) from segment
               where slot = any(%s::int8[]) group by slot""",
            (slots,),
        ):
            self[slot].next_number = next_number
        if disputed := [slot for slot in slots if len(self[slot].block.variants) > 1]:
            for slot, *case in execute(
                f"""select key, {", ".join(Case._fields)} from conflict_case
                    where key = any(%s::int8[]) and signature is null""",
                (disputed,),
            ):
                self[slot].block.case = Case(*case)
        for slot in slots:
            state = self[slot]
            state.counted = state.counts()
            # A lost segment's numbers are still named by its deliveries, and must not be reused.
            named = max((max(it.members) for it in state.receipts if it.members), default=-1)
            state.next_number = max(state.next_number, named + 1)


def block_hash(block: Block) -> bytes:
    header = dumps(msgspec.to_builtins(block.header))
    return hashlib.sha256(header + block.signatures_digest).digest()


def block_of(row: list[Any] | tuple[Any, ...]) -> Block:
    """From `BLOCK_COLUMNS`."""
    return Block(Header(*row[:5]), *row[5:])


def _as_one(singles: list[tuple[Delivery, Receipt]]) -> tuple[Delivery, Receipt]:
    delivery, receipt = singles[0]
    members = {min(its.members): it.transactions[0] for it, its in singles}
    size = sum(it.provenance.reply_bytes for it, _ in singles)
    # In the order of their numbers, in which mending checks them against the digest.
    digest = digest_segments(pack([members[number] for number in sorted(members)]))
    return (
        replace(delivery, provenance=replace(delivery.provenance, reply_bytes=size)),
        receipt._replace(digest=digest, members=frozenset(members)),
    )


def _delivery_row(delivery: Delivery, receipt: Receipt) -> tuple[Any, ...]:
    source = delivery.provenance
    return (
        *(delivery.slot, source.received_at, source.source_time, source.reply_bytes),
        *(source.provider, source.origin, source.run),
        *receipt[:-1],
        numbers_text(receipt.members),
    )


def _block_row(variant: BlockVariant) -> tuple[Any, ...]:
    header, *rest = msgspec.structs.astuple(variant.block)
    standing = (variant.canonical, variant.passed_over, sorted(variant.scopes))
    return (*standing, *msgspec.structs.astuple(header), *rest)


def _filled_in(held: Block, incoming: Block) -> Block:
    ours, theirs = (msgspec.structs.asdict(it.header) for it in (held, incoming))
    extras = held.extras
    if extras != incoming.extras:
        extras = dumps(_with_missing(loads(extras), loads(incoming.extras)))
    return replace(held, header=Header(**_with_missing(ours, theirs)), extras=extras)


def _with_missing(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    return ours | {key: value for key, value in theirs.items() if ours.get(key) is None}
