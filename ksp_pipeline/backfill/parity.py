"""Compares what endpoints and sources give for the same recent blocks, byte for byte."""

from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from ksp_pipeline.backfill import doctor
from ksp_pipeline.backfill.listening import Heard, Stream, listen, wait
from ksp_pipeline.backfill.sampling import open_pool, recent_blocks, sample_block
from ksp_pipeline.errors import BadData, EndpointError
from ksp_pipeline.raw.comparison import Difference, compare, compare_blocks
from ksp_pipeline.raw.delivery import Delivery
from ksp_pipeline.raw.rules import Relation
from ksp_pipeline.raw.wire import signature_text
from ksp_pipeline.store.facade import Store
from ksp_pipeline.transport.endpoints import Endpoint
from ksp_pipeline.transport.pool import Pool

BLOCKS = 3
_STORING_KINDS = {"ws-blocks", "grpc-blocks", "grpc-transactions"}
"""The others only discover signatures, so they have no bytes of their own."""


@dataclass
class Parity:
    id: str
    against: str
    slots: list[int] = field(default_factory=list)
    identical: int = 0
    differing: int = 0
    over_http: int = 0
    """Transactions that the stream cannot give faithfully, and that KSP would fetch."""
    fields: Counter[str] = field(default_factory=Counter)
    """Each field that differs and how, with the number of transactions or blocks."""
    examples: dict[str, str] = field(default_factory=dict)
    """For each of those, a signature or a slot."""
    problem: str | None = None

    @property
    def holds(self) -> bool:
        return not (self.fields or self.problem)


def check_parity(
    store: Store, endpoints: Sequence[Endpoint], sources: Sequence[Stream]
) -> list[Parity]:
    """Each against the first endpoint by priority. All should have passed `examine`."""
    first, *others = sorted(endpoints, key=lambda it: it.priority)
    with open_pool(store, endpoints) as pool, ThreadPoolExecutor() as threads:
        pool.check()

        def measure(remote: Endpoint | Stream) -> Parity:
            parity = Parity(remote.id, first.id)
            try:
                for heard in _samples(pool, remote):
                    doctor.caught_up(pool, heard.slot, pool.others(first.id))
                    _tally(
                        parity, sample_block(pool, heard.slot, avoid=pool.others(first.id)), heard
                    )
            except (EndpointError, BadData) as error:
                parity.problem = str(error)
            return parity

        storing = [it for it in sources if it.kind in _STORING_KINDS]
        return list(threads.map(measure, [*others, *storing]))


def _samples(pool: Pool, remote: Endpoint | Stream) -> list[Heard]:
    if not isinstance(remote, Endpoint):
        return wait(listen(remote, BLOCKS, doctor.PATIENCE))
    tip = min(pool.finalized_slot(avoid=pool.others(it.id)).value for it in pool.endpoints)
    if not (slots := recent_blocks(pool, tip, BLOCKS)):
        raise EndpointError("no recent block is held by every endpoint")
    blocks = (sample_block(pool, slot, avoid=pool.others(remote.id)) for slot in slots)
    return [Heard(it.slot, it.block, it.transactions) for it in blocks]


def _tally(parity: Parity, expected: Delivery, heard: Heard) -> None:
    assert expected.block and heard.block and heard.transactions is not None
    parity.slots.append(heard.slot)
    _note(parity, compare_blocks(expected.block, heard.block).differences, f"slot {heard.slot}")
    parity.over_http += heard.block.transaction_count - len(heard.transactions)
    held = {it.signature: it for it in expected.transactions}
    for it in heard.transactions:
        other = held.get(it.signature)
        if other and other.payload == it.payload:
            parity.identical += 1
            continue
        parity.differing += 1
        # One that the other lacks has already shown as a difference in the block's signatures.
        if other:
            _note(parity, compare(other, it).differences, signature_text(it.signature))


def _note(parity: Parity, differences: Iterable[Difference], example: str) -> None:
    words = {Relation.LESS: "is less complete", Relation.MORE: "is more complete"}
    for what in {f"{it.field} {words.get(it.relation, 'differs')}" for it in differences}:
        parity.fields[what] += 1
        parity.examples.setdefault(what, example)
