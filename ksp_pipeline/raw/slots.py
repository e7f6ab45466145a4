"""Slot ranges: how people write them, and arithmetic on lists of them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.networks import epoch_start

MAX_SLOT = 2**62
_NUMBER = r"\s*([0-9][0-9_]{0,25})\s*"
_RANGE = re.compile(rf"\s*(?:(last|epoch)\s*:{_NUMBER}|{_NUMBER}(?:\.\.{_NUMBER})?)", re.I | re.A)


class SlotRange(NamedTuple):
    """Both ends are included."""

    first: int
    last: int

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}..{self.last}"

    @property
    def size(self) -> int:
        return self.last - self.first + 1

    @property
    def slots(self) -> range:
        return range(self.first, self.last + 1)

    def pieces(self, size: int) -> Iterator["SlotRange"]:
        for first in range(self.first, self.last + 1, size):
            yield SlotRange(first, min(first + size - 1, self.last))


EVERY_SLOT = SlotRange(0, MAX_SLOT)


def parse_range(text: str, network: str, tip: Callable[[], int]) -> SlotRange:
    """`A..B`, one slot, `last:N` or `epoch:N`. Only `last:N` calls `tip`."""
    match = _RANGE.fullmatch(text) if len(text) < 100 else None
    if not match:
        raise UsageError(f"{text[:60]!r} is not a range: write A..B, a slot, last:N or epoch:N")
    word = (match[1] or "").lower()
    numbers = [int(group.replace("_", "")) for group in match.groups()[1:] if group]
    first, last = numbers[0], numbers[-1]
    if word == "epoch":
        first, last = epoch_start(network, first), epoch_start(network, first + 1) - 1
    elif word == "last":
        if first == 0:
            raise UsageError("last:0 holds no slot")
        last = tip()
        first = max(0, last - first + 1)
    if first > last:
        raise UsageError(f"the range {first}..{last} is reversed: write {last}..{first}")
    if last > MAX_SLOT:
        raise UsageError(f"slot {last} is too large")
    return SlotRange(first, last)


def union(ranges: Iterable[tuple[int, int]]) -> list[SlotRange]:
    """Sorted, with overlapping and adjacent ranges joined."""
    joined: list[SlotRange] = []
    for first, last in sorted(ranges):
        if joined and first <= joined[-1].last + 1:
            joined[-1] = SlotRange(joined[-1].first, max(last, joined[-1].last))
        elif first <= last:
            joined.append(SlotRange(first, last))
    return joined


def subtract(ranges: list[SlotRange], others: list[SlotRange]) -> list[SlotRange]:
    """Both are as `union` gives them."""
    ends = [-1, *(it.last for it in others)]
    starts = [*(it.first for it in others), 2 * MAX_SLOT]
    between = union((end + 1, start - 1) for end, start in zip(ends, starts, strict=True))
    return intersect(ranges, between)


def intersect(ranges: list[SlotRange], others: list[SlotRange]) -> list[SlotRange]:
    """Both are as `union` gives them."""
    common = []
    for first, last in ranges:
        start = bisect_left(others, first, key=lambda it: it.last)
        end = bisect_right(others, last, key=lambda it: it.first)
        common += [SlotRange(max(first, it.first), min(last, it.last)) for it in others[start:end]]
    return common


def total(ranges: Iterable[SlotRange]) -> int:
    return sum(part.size for part in ranges)


def describe(ranges: list[SlotRange], most: int = 8) -> str:
    more = f" and {len(ranges) - most:,} more" if len(ranges) > most else ""
    return ", ".join(map(str, ranges[:most])) + more
