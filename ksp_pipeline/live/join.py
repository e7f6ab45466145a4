"""Gathers a slot's Yellowstone transactions or statuses and its block meta, in either order."""

from dataclasses import dataclass, field

from ksp_pipeline.errors import EndpointError
from ksp_pipeline.raw.yellowstone import updates
from ksp_pipeline.transport.websocket import MAX_FRAME_BYTES

_OPEN_SLOTS = 8
_OVERTAKEN_BY = 4
"""This many slots after it, a slot that is short of its count is not waited for."""
_OVERHEAD = 300
"""Bytes of Python objects beside each frame."""


@dataclass
class Joined:
    slot: int
    frame: bytes = b""
    """The block meta."""
    count: int | None = None
    transactions: dict[int, bytes] = field(default_factory=dict)
    statuses: dict[int, updates.Member] = field(default_factory=dict)
    size: int = 0

    @property
    def members(self) -> int:
        return len(self.transactions) + len(self.statuses)


class Join:
    """Unfiltered, a slot is ready when it has as many transactions as its meta counts.

    Filtered, nothing marks its end: what has come is ready at the meta, and what follows the meta
    at the next slot.
    """

    def __init__(self, whole: bool) -> None:
        self._whole = whole
        self._open: dict[int, Joined] = {}
        self._weight = 0
        self.abandoned = 0

    def add(self, slot: int, update: updates.Update, frame: bytes) -> list[Joined]:
        ready = []
        if not (joined := self._open.get(slot)):
            if not self._whole:
                earlier = [self._take(it.slot) for it in list(self._open.values()) if it.frame]
                ready = [it for it in earlier if it.members]
            if len(self._open) >= _OPEN_SLOTS:
                self._take(next(iter(self._open)))
                self.abandoned += 1
            joined = self._open[slot] = Joined(slot)
        joined.size += len(frame)
        self._weight += len(frame)
        if not update.member:
            joined.frame, joined.count = frame, updates.outline(frame).transaction_count
        elif update.kind == "transaction":
            joined.transactions[update.member.transaction_index] = frame
        else:
            joined.statuses[update.member.transaction_index] = update.member
        if self._weight + joined.members * _OVERHEAD > MAX_FRAME_BYTES:
            raise EndpointError("its unfinished slots are larger than the limit", "too_large")
        if self._whole and joined.members == joined.count:
            short = [at for at, it in self._open.items() if it.frame and at <= slot - _OVERTAKEN_BY]
            ready += map(self._take, [*short, slot])
        elif not self._whole and not update.member:
            ready.append(self._take(slot))
            self._open[slot] = Joined(slot, frame)
        return ready

    def _take(self, slot: int) -> Joined:
        joined = self._open.pop(slot)
        self._weight -= joined.size
        return joined
