"""Which variant is canonical, and whether a case is open. Pure, for transactions and blocks."""

from collections.abc import Callable, Collection, Sequence
from typing import Generic, NamedTuple, TypeVar

import msgspec

from ksp_pipeline.raw.comparison import Comparison
from ksp_pipeline.raw.rules import Relation

V = TypeVar("V")


class StandingDecision(NamedTuple):
    id: int
    field: str
    preferred: str
    other: str


class Judgement(msgspec.Struct, Generic[V]):
    canonical: V
    relation: Relation | None = None
    """Conflict or Incomparable while variants disagree, else None."""
    fields: frozenset[str] = frozenset()
    """Those that keep the case open."""
    lesser: list[V] = []
    """Those that another variant is more complete than."""
    overruled: list[tuple[V, StandingDecision]] = []
    comparisons: dict[tuple[V, V], Comparison] = {}
    """Of each candidate with each later one."""


def judge(
    candidates: Sequence[V],
    compare: Callable[[V, V], Comparison],
    endpoints: Callable[[V], Collection[str]],
    standing: Collection[StandingDecision] = (),
) -> Judgement[V]:
    """The first candidate is the present canonical, which only a better one displaces."""
    judgement = Judgement(candidates[0])
    comparisons = judgement.comparisons
    above: dict[V, V] = {}
    for position, b in enumerate(candidates):
        for a in candidates[:position]:
            comparison = comparisons[a, b] = compare(a, b)
            if comparison.relation is Relation.MORE:
                above.setdefault(a, b)
            elif comparison.relation is Relation.LESS:
                above.setdefault(b, a)

    judgement.lesser += above
    for (a, b), comparison in comparisons.items() if standing else ():
        if a in above or b in above:
            continue
        sides = endpoints(a), endpoints(b)
        for_a = _decision_for(comparison, Relation.LESS, sides[0], sides[1], standing)
        for_b = _decision_for(comparison, Relation.MORE, sides[1], sides[0], standing)
        if (decision := for_a or for_b) and not (for_a and for_b):
            winner, loser = (a, b) if for_a else (b, a)
            above[loser] = winner
            judgement.overruled.append((loser, decision))

    for _ in above:
        judgement.canonical = above.get(judgement.canonical, judgement.canonical)
    # What ranks below another variant needs no operator: only the fullest ones are in dispute.
    for (a, b), comparison in comparisons.items():
        if a not in above and b not in above:
            relation, differences = comparison.relation, comparison.differences
            incomparable = relation is not Relation.CONFLICT
            judgement.fields = judgement.fields.union(
                [it.field for it in differences if incomparable or it.relation is relation]
            )
            if judgement.relation is not Relation.CONFLICT:
                judgement.relation = relation
    return judgement


def _decision_for(
    comparison: Comparison,
    favourable: Relation,
    ours: Collection[str],
    theirs: Collection[str],
    standing: Collection[StandingDecision],
) -> StandingDecision | None:
    """A decision, if decisions cover every field in which our side is not simply the fuller."""
    deciding = {it.field: it for it in standing if it.preferred in ours and it.other in theirs}
    fields = {it.field for it in comparison.differences if it.relation is not favourable}
    return deciding[min(fields)] if fields and fields <= deciding.keys() else None
