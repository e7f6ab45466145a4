"""The engine that every producer writes through."""

from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from ksp_pipeline.raw.delivery import Delivery
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.segment import Segment, pack
from ksp_pipeline.store.segments import Place, digest_segments, insert_segments
from ksp_pipeline.store.slot_state import SlotState
from ksp_pipeline.store.subjects import BlockVariant, Subject, V, Variant
from ksp_pipeline.store.writing import Write

_CREDITED = ("opened_cases", "auto_resolved", "promotions")


class Packed(NamedTuple):
    delivery: Delivery
    segments: list[Segment]
    digest: bytes


class Stored(NamedTuple):
    """What one delivery added."""

    new_transactions: int
    new_variants: int
    """Differing copies of transactions that were already stored."""
    observed: bool
    """False when the same source had given the same answer before."""
    opened_cases: int = 0
    auto_resolved: int = 0
    promotions: int = 0


def prepare(delivery: Delivery) -> Packed:
    segments = pack(delivery.transactions)
    return Packed(delivery, segments, digest_segments(segments))


def converge(write: Write, batch: Sequence[Packed]) -> list[Stored]:
    write.slots.load(it.delivery.slot for it in batch)
    states = {it.delivery.slot: write.slots[it.delivery.slot] for it in batch}
    blocks_before = {
        slot: (it.block.canonical, len(it.block.variants)) for slot, it in states.items()
    }
    revisited = [slot for slot, state in states.items() if state.receipts]

    stored = _store_unseen(write, batch)
    arrivals: dict[Subject[Variant], list[Variant]] = {}
    rest = {at: it for at, it in enumerate(batch) if at not in stored}
    _load_identities(
        write,
        [it.delivery for it in rest.values() if _same_answer(states[it.delivery.slot], it) is None],
    )
    for at, packed in rest.items():
        stored[at] = _store_compared(write, packed, arrivals)

    latest = {it.delivery.slot: at for at, it in enumerate(batch)}

    def settle(slot: int, subjects: Iterable[tuple[Subject[V], list[V]]]) -> None:
        """What comes of it is credited to the slot's latest delivery."""
        totals = write.journal.totals
        before = [totals[name] for name in _CREDITED]
        for subject, arrived in subjects:
            write.settle(subject, arrived)
        if before != (after := [totals[name] for name in _CREDITED]):
            credit = stored[at := latest.get(slot, len(batch) - 1)]
            gains = zip(_CREDITED, before, after, strict=True)
            stored[at] = credit._replace(
                **{name: getattr(credit, name) + new - old for name, old, new in gains}
            )

    for slot, state in states.items():
        previous, known = blocks_before[slot]
        if state.block.variants:
            settle(slot, [(state.block, state.block.variants[known:])])
        for identity in write.follow_block(state, previous):
            arrivals.setdefault(identity, [])
    for it in batch:
        _prove(write, it.delivery)
    # One more witness of a variant can bring a case under a standing decision.
    witnessed = {it.delivery.slot for at, it in enumerate(batch) if stored[at].observed}
    for identity in _open_cases(write, witnessed.intersection(revisited)):
        arrivals.setdefault(identity, [])
    for slot, identities in groupby(arrivals.items(), lambda it: it[0].variants[-1].slot):
        settle(slot, identities)
    return [stored[at] for at in range(len(batch))]


def _store_unseen(write: Write, batch: Sequence[Packed]) -> dict[int, Stored]:
    """The usual case, with no look-up: the first delivery in a slot is taken to be all new.

    Should one of its signatures be stored elsewhere, the locator refuses it, and the whole
    transaction is tried again without this short cut.
    """
    stored = {}
    homes: list[tuple[bytes, int, int]] = []
    placed: list[tuple[Place, Segment]] = []
    for at, packed in enumerate(() if write.retried else batch):
        slot, transactions = packed.delivery.slot, packed.delivery.transactions
        state = write.slots[slot]
        if state.receipts:
            continue
        homes += [(it.signature, slot, number) for number, it in enumerate(transactions)]
        placed += [((slot, state.take_numbers(len(it.members))[0]), it) for it in packed.segments]
        stored[at] = Stored(len(transactions), 0, _observe(write, packed, range(len(transactions))))
    if placed:
        write.locator.insert(write.connection, homes)
        insert_segments(write.connection, placed)
        write.journal.totals["transactions"] += len(homes)
    return stored


def _load_identities(write: Write, deliveries: list[Delivery]) -> None:
    for it in deliveries:
        if it.block and it.transactions:
            write.identities.load_beside(it.slot, {member.signature for member in it.transactions})
    write.identities.load(member.signature for it in deliveries for member in it.transactions)


def _store_compared(
    write: Write, packed: Packed, arrivals: dict[Subject[Variant], list[Variant]]
) -> Stored:
    slot = packed.delivery.slot
    if (same := _same_answer(write.slots[slot], packed)) is not None:
        return Stored(0, 0, _observe(write, packed, same))
    write.identities.packed[slot] = packed.segments
    members, new_transactions, new_variants = [], 0, 0
    for transaction in packed.delivery.transactions:
        variant, is_new = write.identities.add(slot, transaction)
        members.append(variant.number)
        if is_new:
            identity = write.identities[transaction.signature]
            arrivals.setdefault(identity, []).append(variant)
            new_transactions += len(identity.variants) == 1
            new_variants += len(identity.variants) > 1
    return Stored(new_transactions, new_variants, _observe(write, packed, members))


def _same_answer(state: SlotState, packed: Packed) -> frozenset[int] | None:
    """The members of an earlier delivery of exactly these transactions."""
    return next((it.members for it in state.receipts if it.digest == packed.digest), None)


def _observe(write: Write, packed: Packed, members: Collection[int]) -> bool:
    delivery = packed.delivery
    variant: BlockVariant | None = None
    if delivery.block:
        variant = write.slots[delivery.slot].match_block(delivery.block)
        if delivery.scope:
            variant.scopes |= {delivery.scope.id}
    observed = write.slots.record(delivery, variant, packed.digest, members)
    if observed:
        write.journal.touched.add((delivery.slot, delivery.slot))
        if variant and delivery.scope:
            write.journal.blocks_served[delivery.provenance.endpoint] += 1
    return observed


def _prove(write: Write, delivery: Delivery) -> None:
    """Coverage commits with its data. A mere witness proves only the skipped slots before it."""
    if not delivery.block:
        return
    variant = write.slots[delivery.slot].match_block(delivery.block)
    if variant.canonical:
        first = min(delivery.block.header.parent_slot + 1, delivery.slot)
        if delivery.scope:
            write.journal.add_span(delivery.scope, "proven", (first, delivery.slot))
        else:
            write.journal.add_span(ALL, "proven", (first, delivery.slot - 1))


def _open_cases(write: Write, slots: Collection[int]) -> list[Subject[Variant]]:
    if not slots:
        return []
    rows = write.connection.execute(
        """select signature from conflict_case
           where slot = any(%s::int8[]) and open and signature is not null""",
        (list(slots),),
    ).fetchall()
    write.identities.load(signature for (signature,) in rows)
    return [write.identities[signature] for (signature,) in rows]
