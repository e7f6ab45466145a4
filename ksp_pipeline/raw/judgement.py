"""Which variant is canonical, and whether a case is open. Pure, for transactions and blocks."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from ksp_pipeline.raw.comparison import Comparison
from ksp_pipeline.raw.rules import Relation

V = TypeVar("V")


class StandingDecision(NamedTuple):
    id: int
    field: str
    preferred: str
    other: str


@dataclass
class Judgement(Generic[V]):
    canonical: V
    relation: Relation | None = None
    """Conflict or Incomparable while variants disagree, else None."""
    fields: set[str] = field(default_factory=set)
    """Those that keep the case open."""
    lesser: list[V] = field(default_factory=list)
    """Those that another variant is more complete than."""
    overruled: list[tuple[V, StandingDecision]] = field(default_factory=list)
    comparisons: dict[tuple[V, V], Comparison] = field(default_factory=dict)
    """Of each candidate with each later one."""


def judge(
    candidates: Sequence[V],
    compare: Callable[[V, V], Comparison],
    endpoints: Callable[[V], Collection[str]],
    standing: Collection[StandingDecision] = (),
) -> Judgement[V]:
    """The first candidate is the present canonical, which only a better one displaces."""
    pairs = [
        (a, b, compare(candidates[a], candidates[b]))
        for b in range(len(candidates))
        for a in range(b)
    ]
    above: dict[int, int] = {}
    for a, b, comparison in pairs:
        if comparison.relation is Relation.MORE:
            above.setdefault(a, b)
        elif comparison.relation is Relation.LESS:
            above.setdefault(b, a)

    lesser = [candidates[position] for position in above]
    overruled = []
    for a, b, comparison in pairs if standing else ():
        if a in above or b in above:
            continue
        sides = endpoints(candidates[a]), endpoints(candidates[b])
        for_a = _decision_for(comparison, Relation.LESS, sides[0], sides[1], standing)
        for_b = _decision_for(comparison, Relation.MORE, sides[1], sides[0], standing)
        if (decision := for_a or for_b) and not (for_a and for_b):
            winner, loser = (a, b) if for_a else (b, a)
            above[loser] = winner
            overruled.append((candidates[loser], decision))

    best = 0
    for _ in candidates:
        best = above.get(best, best)
    judgement = Judgement(candidates[best], lesser=lesser, overruled=overruled)
    judgement.comparisons = {(candidates[a], candidates[b]): it for a, b, it in pairs}
    # What ranks below another variant needs no operator: only the fullest ones are in dispute.
    for a, b, comparison in pairs:
        if a not in above and b not in above:
            conflicts = {
                it.field for it in comparison.differences if it.relation is Relation.CONFLICT
            }
            judgement.fields |= conflicts or {it.field for it in comparison.differences}
            if judgement.relation is not Relation.CONFLICT:
                judgement.relation = comparison.relation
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
