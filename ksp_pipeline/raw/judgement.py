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
    pairs = judgement.comparisons
    for position, b in enumerate(candidates):
        for a in candidates[:position]:
            pairs[a, b] = compare(a, b)

    while True:
        above = _fuller(pairs)
        judgement.lesser = judgement.lesser or list(above)
        for _ in above:
            judgement.canonical = above.get(judgement.canonical, judgement.canonical)
        # What ranks below another variant needs no operator: only the fullest ones are in dispute.
        disputes = {it: pairs[it] for it in pairs if it[0] not in above and it[1] not in above}
        if not (standing and (ruling := _ruling(disputes, endpoints, standing))):
            break
        winner, loser, decision = ruling
        judgement.overruled.append((loser, decision))
        if judgement.canonical is loser:
            judgement.canonical = winner
        # What ranked below the loser may come from an endpoint that no decision covers.
        pairs = {it: pairs[it] for it in pairs if loser not in it}

    for comparison in disputes.values():
        relation, differences = comparison.relation, comparison.differences
        incomparable = relation is not Relation.CONFLICT
        judgement.fields = judgement.fields.union(
            [it.field for it in differences if incomparable or it.relation is relation]
        )
        if judgement.relation is not Relation.CONFLICT:
            judgement.relation = relation
    return judgement


def _fuller(pairs: dict[tuple[V, V], Comparison]) -> dict[V, V]:
    """For each variant that another is more complete than, the first such."""
    above: dict[V, V] = {}
    for (a, b), comparison in pairs.items():
        if comparison.relation is Relation.MORE:
            above.setdefault(a, b)
        elif comparison.relation is Relation.LESS:
            above.setdefault(b, a)
    return above


def _ruling(
    disputes: dict[tuple[V, V], Comparison],
    endpoints: Callable[[V], Collection[str]],
    standing: Collection[StandingDecision],
) -> tuple[V, V, StandingDecision] | None:
    """The winner and the loser of the first dispute that standing decisions settle one way."""
    for (a, b), comparison in disputes.items():
        sides = endpoints(a), endpoints(b)
        for_a = _decision_for(comparison, Relation.LESS, sides[0], sides[1], standing)
        for_b = _decision_for(comparison, Relation.MORE, sides[1], sides[0], standing)
        if (decision := for_a or for_b) and not (for_a and for_b):
            return (a, b, decision) if for_a else (b, a, decision)
    return None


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
