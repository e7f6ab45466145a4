"""Asking endpoints without storing what they say."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from ksp_pipeline.ingest.tasks import BlockTask, Context
from ksp_pipeline.raw.delivery import Delivery
from ksp_pipeline.raw.scope import ALL, Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.facade import Store
from ksp_pipeline.transport.endpoints import Endpoint
from ksp_pipeline.transport.pool import Pool

_WINDOW = 100


@contextmanager
def open_pool(store: Store, endpoints: Sequence[Endpoint]) -> Iterator[Pool]:
    """It keeps to the shared rate limits, and leaves a new archive's network open."""
    with (
        closing(store.throttle()) as throttle,
        closing(Pool(endpoints, throttle, store.network, store.genesis_hash)) as pool,
    ):
        yield pool


def listed_blocks(pool: Pool, slots: SlotRange) -> list[int]:
    """Every slot, from a node that gives no listing."""
    listed = pool.listed_blocks(slots)
    return list(slots.slots) if listed is None else listed


def recent_blocks(pool: Pool, tip: int, count: int) -> list[int]:
    first = min(tip, max(tip - _WINDOW, *pool.floors.values()))
    return listed_blocks(pool, SlotRange(first, tip))[-count:]


def sample_block(
    pool: Pool, slot: int, scope: Scope = ALL, avoid: frozenset[str] = frozenset()
) -> Delivery:
    return BlockTask(slot, scope, "backfill", avoid, tries=2).produce(Context(pool, ""))[0]
