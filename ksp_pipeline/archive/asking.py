"""Asking for part of a block."""

from dataclasses import dataclass

from ksp_pipeline.ingest.tasks import BlockTask, Context
from ksp_pipeline.raw.delivery import Delivery, part_of


@dataclass(frozen=True)
class BlockPartTask(BlockTask):
    """Some transactions of a block, as loose ones, so that the archive's scope does not widen."""

    signatures: frozenset[bytes] = frozenset()

    def produce(self, context: Context) -> list[Delivery]:
        return [part_of(it, self.signatures) for it in super().produce(context)]
