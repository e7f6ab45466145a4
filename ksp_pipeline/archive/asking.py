"""Asking one endpoint in particular."""

from dataclasses import dataclass

from ksp_pipeline.errors import EndpointError
from ksp_pipeline.ingest.tasks import BlockTask, Context
from ksp_pipeline.raw.delivery import Delivery

_REFUSALS = {
    "below_floor",
    "null",
    "too_large",
    *(f"rpc_{code}" for code in (-32001, -32007, -32009, -32011, -32015, -32601)),
}


def is_refusal(error: EndpointError) -> bool:
    """Whether the endpoint answered that it has no such thing. Any other failure may pass."""
    return error.code in _REFUSALS


@dataclass(frozen=True)
class BlockPartTask(BlockTask):
    """Some transactions of a block, as loose ones, so that the archive's scope does not widen."""

    signatures: frozenset[bytes] = frozenset()

    def produce(self, context: Context) -> list[Delivery]:
        return [part_of(it, self.signatures) for it in super().produce(context)]


def part_of(whole: Delivery, signatures: frozenset[bytes]) -> Delivery:
    kept = [it for it in whole.transactions if it.signature in signatures]
    block_time = whole.block.header.block_time if whole.block else whole.block_time
    return Delivery(whole.slot, whole.provenance, kept, block_time=block_time)
