"""The shapes of the overview's drawings."""

from datetime import datetime
from typing import NamedTuple

from ksp_pipeline.raw.slots import SlotRange, total
from ksp_pipeline.store.overview import STATES, Rates

STRIP_WIDTH = 400


class Stretch(NamedTuple):
    state: str
    start: int
    width: int
    slots: SlotRange


class Strip(NamedTuple):
    slots: SlotRange
    stretches: list[Stretch]
    """In the order to paint them: a gap comes last and is never narrower than one unit."""
    totals: dict[str, int]

    @property
    def unasked(self) -> int:
        return self.slots.size - sum(self.totals.values())


class Bar(NamedTuple):
    start: datetime
    per_second: float
    height: float
    """From 0 to 1."""


def strip(states: dict[str, list[SlotRange]]) -> Strip:
    runs = [run for state in STATES for run in states[state]]
    whole = SlotRange(min(it.first for it in runs), max(it.last for it in runs))
    stretches: list[Stretch] = []
    for state in STATES:
        for run in states[state]:
            start = (run.first - whole.first) * STRIP_WIDTH // whole.size
            end = max(start + 1, (run.last + 1 - whole.first) * STRIP_WIDTH // whole.size)
            # Runs that touch on the screen are one shape, so the page stays small.
            last = stretches[-1] if stretches else None
            if last and last.state == state and start <= last.start + last.width:
                start, run = stretches.pop().start, SlotRange(last.slots.first, run.last)
            stretches.append(Stretch(state, start, end - start, run))
    return Strip(whole, stretches, {state: total(states[state]) for state in STATES})


def bars(rates: Rates) -> list[Bar]:
    peak, seconds = max(1, *rates.transactions), rates.step.total_seconds()
    return [
        Bar(rates.start + at * rates.step, count / seconds, count / peak)
        for at, count in enumerate(rates.transactions)
    ]
