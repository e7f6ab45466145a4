"""What every chain offers, wherever its blocks come from: a tip, edits and look-ups."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice

import orjson

from ksp_pipeline.simulator.accounts import named
from ksp_pipeline.simulator.shapes import Json, signature

#: No known network's.
GENESIS_HASH = named("genesis")
CACHED_BLOCKS = 256
#: How many blocks below the tip are built in search of a signature that was never served.
SEARCH_DEPTH = 2000

Change = Callable[[Json], object]


class Ledger(ABC):
    """The true chain. It goes on past its tip, where providers do not show it yet."""

    def __init__(
        self, first_slot: int, tip: int, slots_per_second: float, genesis_hash: str
    ) -> None:
        self.first_slot = first_slot
        self.genesis_hash = genesis_hash
        self.revision = 0
        self._clock = (tip, time.monotonic(), slots_per_second)
        self._edits: dict[int, list[Change]] = {}
        # The tails of each slot's signatures: 8 bytes a transaction, so a demo can run for days.
        self._signature_tails: dict[int, str] = {}
        self._encoded = lru_cache(CACHED_BLOCKS)(self._encode)

    @abstractmethod
    def slots(
        self, first: int = 0, last: int | None = None, reverse: bool = False
    ) -> Iterator[int]:
        """The slots that hold a block, both ends included. `last` defaults to the tip."""

    @abstractmethod
    def _build(self, slot: int) -> Json: ...

    @property
    def tip(self) -> int:
        """The newest finalized block. As on a real cluster, it is never a skipped slot."""
        position = self._position()
        return next(self.slots(last=position, reverse=True), position)

    def advance(self, slots: int = 1) -> int:
        """Move on by that many slots, skipped ones included, and return the tip."""
        return self.advance_to(self._position() + slots)

    def advance_to(self, slot: int) -> int:
        self._clock = (slot, time.monotonic(), self._clock[2])
        return self.tip

    def pace(self, slots_per_second: float) -> int:
        """Follow the clock at this rate from now on, or stand still at 0. Returns the tip."""
        self._clock = (self._position(), time.monotonic(), slots_per_second)
        return self.tip

    def has_block(self, slot: int) -> bool:
        return slot in self.slots(slot, slot)

    def block(self, slot: int) -> Json | None:
        """A fresh copy of the `getBlock` result, or None for a slot without a block."""
        return self._copy(slot) if self.has_block(slot) else None

    def blocks(self, first: int = 0, last: int | None = None) -> Iterator[tuple[int, Json]]:
        return ((slot, self._copy(slot)) for slot in self.slots(first, last))

    def transactions(
        self, first: int = 0, last: int | None = None
    ) -> Iterator[tuple[int, int, Json]]:
        """Slot, index and transaction, in the chain's order."""
        for slot, block in self.blocks(first, last):
            for index, transaction in enumerate(block["transactions"]):
                yield slot, index, transaction

    def edit(self, slot: int, change: Change) -> None:
        """Change the true block in place, for every provider."""
        if not self.has_block(slot):
            raise ValueError(f"slot {slot} holds no block to edit")
        self._edits.setdefault(slot, []).append(change)
        self._signature_tails.pop(slot, None)
        self.revision += 1

    def slot_of(self, wanted: str) -> int | None:
        tail = wanted[-8:]
        for slot, tails in reversed(self._signature_tails.copy().items()):
            if tail in tails:
                return slot
        for slot in islice(self.slots(reverse=True), SEARCH_DEPTH):
            if slot not in self._signature_tails:
                self._copy(slot)
                if tail in self._signature_tails.get(slot, ""):
                    return slot
        return None

    def _position(self) -> int:
        slot, since, slots_per_second = self._clock
        return slot + int((time.monotonic() - since) * slots_per_second)

    def _copy(self, slot: int) -> Json:
        block: Json = orjson.loads(self._encoded(slot, len(self._edits.get(slot, ()))))
        return block

    def _encode(self, slot: int, edit_count: int) -> bytes:
        # Through JSON, so that an edit cannot reach objects that blocks share.
        block = orjson.loads(orjson.dumps(self._build(slot)))
        for change in self._edits.get(slot, [])[:edit_count]:
            change(block)
        self._signature_tails[slot] = "".join(
            signature(each)[-8:] for each in block["transactions"]
        )
        return orjson.dumps(block)
