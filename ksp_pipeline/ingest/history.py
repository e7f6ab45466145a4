"""Fills an account scope from address history. What that covers is attested, never proven."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ksp_pipeline.errors import EndpointError
from ksp_pipeline.ingest.fetcher import Fetcher
from ksp_pipeline.ingest.listing import Entry, Listing
from ksp_pipeline.ingest.tasks import TransactionTask
from ksp_pipeline.raw.delivery import Origin
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import MAX_SLOT, SlotRange, subtract, total, union
from ksp_pipeline.store.facade import Store

_MOST_CAUSES = 1_000


class _Page(NamedTuple):
    slots: SlotRange
    """Those that are listed whole with it, and were not before. It may be empty."""
    waiting: set[Entry]


def unfilled(store: Store, scope: Scope, slots: SlotRange) -> list[SlotRange]:
    """The slots that neither blocks nor address history cover."""
    filled = (
        it for kind in ("attested", "pruned") for it in store.coverage.spans(scope, kind, slots)
    )
    return subtract(store.coverage.unproven(scope, slots), union(filled))


@dataclass
class History:
    fetcher: Fetcher
    slots: SlotRange
    scope: Scope
    origin: Origin
    causes: dict[int, str] = field(default_factory=dict)
    """Why the first few slots that failed did."""
    failed: set[int] = field(default_factory=set)
    """The slots of listed transactions that did not come."""
    lowest: int = MAX_SLOT
    """How far down it has been through a listing."""

    def __post_init__(self) -> None:
        self._away = self.fetcher.store.coverage.bundles_away()

    def acquire(self, *, refetch: bool = False) -> None:
        """Raises EndpointError only when every endpoint is down. The Store has the verdict."""
        coverage = self.fetcher.store.coverage
        coverage.ask(self.scope, self.slots)
        wanted = [self.slots] if refetch else self.unfilled(self.scope)
        if not wanted:
            return
        # Each account keeps its own coverage, so a scope that gains one lists only that one.
        parts = [Scope(self.scope.no_votes, frozenset([it])) for it in sorted(self.scope.accounts)]
        runs = {part: wanted if refetch else self._absent(part, wanted) for part in parts}
        self.fetcher.progress.expected_slots += sum(map(total, runs.values()))
        for part in parts:
            for run in reversed(runs[part]):
                self.fill(Listing(self.fetcher.pool, min(part.accounts), run), refetch=refetch)
        if len(parts) > 1:
            absent = union(it for part in parts for it in self._absent(part, wanted))
            for run in subtract(wanted, absent):
                coverage.attest(self.scope, run, self._away)

    def unfilled(self, scope: Scope) -> list[SlotRange]:
        return unfilled(self.fetcher.store, scope, self.slots)

    def fill(self, listing: Listing, *, refetch: bool = False, limit: int | None = None) -> int:
        """Fetches what is listed, up to `limit` entries, and returns how many there were.

        It attests only within `slots`: the slot of a listing's cursor is not listed whole.
        """
        scope = Scope(self.scope.no_votes, frozenset([listing.account]))
        under_way: deque[_Page] = deque()
        count = 0

        # One stream of tasks, so that the next page is listed while this one is being fetched.
        def tasks() -> Iterator[TransactionTask]:
            nonlocal count
            above = self.slots.last + 1
            for page in listing.pages():
                first, last = listing.listed
                if limit is not None and count + len(page) > limit:
                    first, page = page[limit - count].slot + 1, page[: limit - count]
                count += len(page)
                wanted = page if refetch else self._lacking(page)
                under_way.append(_Page(SlotRange(first, min(last, above - 1)), set(wanted)))
                above = min(above, first)
                self._attest(scope, under_way)
                self.fetcher.report()
                yield from (
                    TransactionTask(it.signature, self.origin, self.scope, it.slot) for it in wanted
                )
                if count == limit:
                    return

        for task, outcome in self.fetcher.run(tasks()):
            assert task.slot is not None
            if isinstance(outcome, EndpointError):
                self.failed.add(task.slot)
                if len(self.causes) < _MOST_CAUSES:
                    self.causes[task.slot] = f"a listed transaction did not come: {outcome}"
            for it in under_way:
                it.waiting.discard(Entry(task.slot, task.signature))
            self._attest(scope, under_way)
        if count == limit:
            return count
        if not listing.whole:
            self.causes[listing.slots.first] = listing.cause
        elif listing.slots.last < self.slots.last and listing.problems:
            self.causes[max(listing.slots.first, listing.slots.last + 1)] = listing.cause
        return count

    def _absent(self, part: Scope, wanted: list[SlotRange]) -> list[SlotRange]:
        """What is pruned for one account counts for nothing in a scope that was not pruned."""
        spans = self.fetcher.store.coverage.spans
        held = (it for kind in ("proven", "attested") for it in spans(part, kind, self.slots))
        return subtract(wanted, union(held))

    def _lacking(self, page: list[Entry]) -> list[Entry]:
        stored = self.fetcher.store.reads.slots_of(it.signature for it in page)
        return [it for it in page if stored.get(it.signature) != it.slot]

    def _attest(self, scope: Scope, under_way: deque[_Page]) -> None:
        """In order, since a slot's transactions may start on an earlier page."""
        while under_way and not under_way[0].waiting:
            first, last = under_way.popleft().slots
            fresh = union([(max(first, self.slots.first), last)])
            for run in subtract(fresh, union((it, it) for it in self.failed)):
                self.fetcher.store.coverage.attest(scope, run, self._away)
                self.fetcher.progress.slots += run.size
            self.lowest = min(self.lowest, first, self.slots.last + 1)
