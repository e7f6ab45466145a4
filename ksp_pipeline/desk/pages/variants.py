"""A subject's variants as the page shows them: lettered, compared, and with a merge worked out."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from string import ascii_uppercase
from typing import Any, NamedTuple

from ksp_pipeline.errors import DecisionRefused
from ksp_pipeline.raw.comparison import Difference, compare, merge
from ksp_pipeline.raw.hunks import hunks
from ksp_pipeline.raw.rules import Relation
from ksp_pipeline.raw.wire import verifies
from ksp_pipeline.store.details import Detail, Observation
from ksp_pipeline.store.subjects import Variant

MOST_FIELDS = 100
MOST_LINES = 100
_CONTEXT = 2


class Line(NamedTuple):
    kind: str
    """`changed`, `same`, or `folded` for lines left out."""
    held: str | None
    incoming: str | None


class FieldDiff(NamedTuple):
    path: str
    relation: Relation
    lines: list[Line]
    cut: bool


class Shown(NamedTuple):
    letter: str
    variant: Any
    verifies: bool | None
    observations: list[Observation]
    relation: Relation | None
    """To the canonical."""
    fields: list[FieldDiff]
    more_fields: int
    was_canonical: bool


class Merge(NamedTuple):
    letters: list[str]
    hashes: list[str]
    gains: list[str]
    """The paths where it is fuller than the canonical."""


def shown(detail: Detail) -> list[Shown]:
    earlier = {it.previous_hash for it in detail.history}
    found = []
    for at, variant in enumerate(detail.variants):
        comparison = detail.variants[0].compare(variant)
        differences = comparison.differences
        found.append(
            Shown(
                ascii_uppercase[at % 26] + str(at // 26 or ""),
                variant,
                verifies(variant.wire) if variant.wire else None,
                detail.observations[variant],
                comparison.relation if at else None,
                [*map(_field, differences[:MOST_FIELDS])],
                len(differences[MOST_FIELDS:]),
                variant.hash in earlier,
            )
        )
    return found


def best_merge(variants: list[Shown]) -> Merge | None:
    """The canonical, with every variant that adds to it and contradicts none taken so far."""
    canonical = variants[0].variant
    if not isinstance(canonical, Variant):
        return None
    parents, content = variants[:1], canonical.content
    for it in variants[1:]:
        with suppress(DecisionRefused):
            merged = merge([(each.variant.slot, each.variant.content) for each in (*parents, it)])
            if merged.hash != content.hash and not it.variant.sidelined:
                parents, content = [*parents, it], merged
    if any(it.variant.hash == content.hash for it in variants):
        return None
    gains = [it.path for it in compare(canonical.content, content).differences]
    return Merge([it.letter for it in parents], [it.variant.hash.hex() for it in parents], gains)


def _field(difference: Difference) -> FieldDiff:
    lines = list(islice(_lines(difference), MOST_LINES + 1))
    return FieldDiff(
        difference.path, difference.relation, lines[:MOST_LINES], len(lines) > MOST_LINES
    )


def _lines(difference: Difference) -> Iterator[Line]:
    for hunk in hunks(difference.held, difference.incoming):
        if not hunk.same:
            yield from (Line("changed", *pair) for pair in zip_longest(*hunk))
            continue
        same = [Line("same", it, it) for it in hunk.held]
        if len(same) > 2 * _CONTEXT + 1:
            folded = f"{len(same) - 2 * _CONTEXT:,} equal lines"
            same[_CONTEXT:-_CONTEXT] = [Line("folded", folded, None)]
        yield from same
