"""One difference as lines that people can read: a list gives a line for each element."""

from difflib import SequenceMatcher
from itertools import takewhile
from typing import Any, NamedTuple

from ksp_pipeline.raw.canonical import OMITTED
from ksp_pipeline.raw.jsontext import dumps

# Matching takes quadratic time, so a longer stretch is shown as replaced whole.
_MOST_MATCHED = 500


class Hunk(NamedTuple):
    held: list[str]
    incoming: list[str]

    @property
    def same(self) -> bool:
        return self.held == self.incoming


def hunks(held: Any, incoming: Any) -> list[Hunk]:
    """Together they hold every line of both sides, in order."""
    ours, theirs = _lines(held), _lines(incoming)
    head = _common(ours, theirs)
    ours, theirs = ours[len(head) :], theirs[len(head) :]
    tail = _common(ours[::-1], theirs[::-1])[::-1]
    ours, theirs = ours[: len(ours) - len(tail)], theirs[: len(theirs) - len(tail)]
    middle = [Hunk(ours, theirs)]
    if max(len(ours), len(theirs)) <= _MOST_MATCHED:
        steps = SequenceMatcher(None, ours, theirs).get_opcodes()
        middle = [Hunk(ours[a:b], theirs[c:d]) for _, a, b, c, d in steps]
    return [it for it in (Hunk(head, head), *middle, Hunk(tail, tail)) if any(it)]


def _common(ours: list[str], theirs: list[str]) -> list[str]:
    pairs = zip(ours, theirs, strict=False)
    return [line for line, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]


def _lines(value: Any) -> list[str]:
    if value is OMITTED:
        return ["(omitted)"]
    return [dumps(it).decode() for it in (value if isinstance(value, list) and value else [value])]
