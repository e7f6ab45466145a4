"""How far the chain has gone, and how far the Store has followed."""

import time
from collections import deque

from ksp_pipeline.raw.slots import SlotRange, intersect, union

_MOST_SAMPLES = 100_000


class Frontier:
    """Everything here is counted in slots or in seconds; nothing assumes how long a slot lasts."""

    def __init__(self, first: int, memory: float) -> None:
        """`memory` is how many seconds back `tip_before` is asked about."""
        self.first = first
        self.tip = first - 1
        self.tip_polled_at = time.monotonic()
        self.due = first - 1
        """Up to here, whatever is missing has been handed to repair."""
        self.asked = first - 1
        self.complete_to = first - 1
        self.reached = first - 1
        """The highest slot that is settled, whatever is missing before it."""
        self.missing: list[SlotRange] = []
        self.open_cases = 0
        self._memory = memory
        self._tips: deque[tuple[float, int]] = deque(maxlen=_MOST_SAMPLES)

    def saw(self, slot: int) -> None:
        """A finalized block of this network exists there."""
        if slot > self.tip:
            self.tip = slot
            self._tips.append((time.monotonic(), slot))

    def surveyed(self, last: int, missing: list[SlotRange]) -> None:
        """`missing` is what the Store lacks from the first slot to `last`."""
        self.missing = missing
        self.complete_to = missing[0].first - 1 if missing else last
        self.reached = missing[-1].first - 1 if missing and missing[-1].last == last else last
        tips, forgotten = self._tips, time.monotonic() - self._memory
        while len(tips) > 1 and tips[1][0] < forgotten and tips[0][1] <= self.reached:
            tips.popleft()

    def tip_before(self, seconds: float) -> int:
        then = time.monotonic() - seconds
        return next((slot for at, slot in reversed(self._tips) if at <= then), self.first - 1)

    @property
    def lag_seconds(self) -> float:
        now = time.monotonic()
        return next((now - at for at, slot in self._tips if slot > self.reached), 0.0)

    def missing_in(self, first: int, last: int) -> list[SlotRange]:
        return intersect(union([(first, last)]), self.missing)
