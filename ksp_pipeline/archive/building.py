"""What the builds of the address index and of the plain tables share."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ksp_pipeline.archive.selection import ahead
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange, intersect, subtract, union
from ksp_pipeline.store.derived import Name, Rows
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.pages import Holes


class Piece(NamedTuple):
    slots: SlotRange
    sequence: int
    short: list[SlotRange]
    transactions: int
    rows: Rows


class Built(NamedTuple):
    slots: list[SlotRange]
    transactions: int
    """Read by this build, which passes over what is fresh."""
    stale: list[SlotRange]
    """Changed while it ran."""
    holes: Holes

    @property
    def complete(self) -> bool:
        return self.holes.complete and not self.stale


def build(
    store: Store,
    name: Name,
    scope: Scope,
    slots: SlotRange | None,
    pieces: Callable[[list[SlotRange]], Iterator[Piece]],
    judged: Scope,
) -> Built:
    """Without slots: all that was asked for, is stored or is stale. Each piece commits alone.

    The holes are those of the scope `judged`.
    """
    state = store.derived.create(name, scope)
    wanted = [slots] if slots else store.reads.known()
    todo = subtract(wanted if slots else union(wanted + state.stale), state.fresh)
    transactions = 0
    for piece in ahead(pieces(union(todo + intersect(state.short, wanted)))):
        store.derived.replace(name, scope, piece.slots, piece.sequence, piece.short, piece.rows)
        transactions += piece.transactions
    if transactions:
        store.derived.analyze(name)
    state = store.derived.state(name) or state
    holes = Holes.joined(store.reads.holes(it, judged, count_blocks=False) for it in wanted)
    holes = Holes.joined([holes, Holes(short=intersect(state.short, wanted))])
    return Built(wanted, transactions, subtract(wanted, state.fresh), holes)
