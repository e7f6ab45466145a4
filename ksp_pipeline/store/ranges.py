"""Slot ranges and member numbers, to and from Postgres's range types."""

from collections.abc import Collection, Iterable

from psycopg.types.range import Range

from ksp_pipeline.raw.slots import SlotRange, union


def range_text(slots: tuple[int, int]) -> str:
    return f"[{slots[0]},{slots[1]}]"


def multirange_text(ranges: Iterable[tuple[int, int]]) -> str:
    return "{" + ",".join(map(range_text, ranges)) + "}"


def numbers_text(numbers: Collection[int]) -> str:
    if numbers and (last := max(numbers)) - (first := min(numbers)) + 1 == len(numbers):
        return multirange_text([(first, last)])
    return multirange_text(union((number, number) for number in numbers))


def ranges_of(multirange: Iterable[Range[int]]) -> list[SlotRange]:
    return [SlotRange(run.lower or 0, (run.upper or 0) - 1) for run in multirange]


def numbers_of(multirange: Iterable[Range[int]]) -> frozenset[int]:
    return frozenset().union(*(run.slots for run in ranges_of(multirange)))
