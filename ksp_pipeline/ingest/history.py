"""Fills an account scope from address history. What that covers is attested, never proven."""

from dataclasses import dataclass, field

from ksp_pipeline.errors import EndpointError
from ksp_pipeline.ingest.fetcher import Fetcher
from ksp_pipeline.ingest.listing import Entry, Listing
from ksp_pipeline.ingest.tasks import TransactionTask
from ksp_pipeline.raw.delivery import Origin
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import MAX_SLOT, SlotRange, subtract, total, union
from ksp_pipeline.store.facade import Store

_MOST_CAUSES = 1_000


def unfilled(store: Store, scope: Scope, slots: SlotRange) -> list[SlotRange]:
    """The slots that neither blocks nor address history cover."""
    attested = store.coverage.spans(scope, "attested", slots)
    return subtract(store.coverage.unproven(scope, slots), attested)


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

    def acquire(self, *, refetch: bool = False) -> None:
        """Raises EndpointError only when every endpoint is down. The Store has the verdict."""
        coverage = self.fetcher.store.coverage
        coverage.ask(self.scope, self.slots)
        wanted = [self.slots] if refetch else self.unfilled(self.scope)
        if not wanted:
            return
        # Each account keeps its own coverage, so a scope that gains one lists only that one.
        parts = [Scope(self.scope.no_votes, frozenset([it])) for it in sorted(self.scope.accounts)]
        runs = {part: wanted if refetch else self.unfilled(part) for part in parts}
        self.fetcher.progress.expected_slots += sum(map(total, runs.values()))
        for part in parts:
            for run in reversed(runs[part]):
                self.fill(Listing(self.fetcher.pool, min(part.accounts), run), refetch=refetch)
        if len(parts) > 1:
            for run in subtract(wanted, union(it for part in parts for it in self.unfilled(part))):
                coverage.attest(self.scope, run)

    def unfilled(self, scope: Scope) -> list[SlotRange]:
        return unfilled(self.fetcher.store, scope, self.slots)

    def fill(self, listing: Listing, *, refetch: bool = False, limit: int | None = None) -> int:
        """Fetches what is listed, up to `limit` entries, and returns how many there were.

        It attests only within `slots`: the slot of a listing's cursor is not listed whole.
        """
        scope = Scope(self.scope.no_votes, frozenset([listing.account]))
        count, done = 0, self.slots.last + 1
        for page in listing.pages():
            first, last = listing.listed
            if limit is not None and count + len(page) > limit:
                first, page = page[limit - count].slot + 1, page[: limit - count]
            count += len(page)
            self._fetch(page, refetch)
            fresh = SlotRange(max(first, self.slots.first), min(last, done - 1))
            for run in subtract(union([fresh]), union((it, it) for it in self.failed)):
                self.fetcher.store.coverage.attest(scope, run)
                self.fetcher.progress.slots += run.size
            done = min(done, first)
            self.lowest = min(self.lowest, done)
            if count == limit:
                return count
        if not listing.whole:
            self.causes[listing.slots.first] = listing.cause
        elif listing.slots.last < self.slots.last and listing.problems:
            self.causes[max(listing.slots.first, listing.slots.last + 1)] = listing.cause
        return count

    def _fetch(self, page: list[Entry], refetch: bool) -> None:
        stored = {} if refetch else self.fetcher.store.reads.slots_of(it.signature for it in page)
        tasks = (
            TransactionTask(signature, self.origin, self.scope, slot)
            for slot, signature in page
            if stored.get(signature) != slot
        )
        for task, outcome in self.fetcher.run(tasks):
            if isinstance(outcome, EndpointError):
                assert task.slot is not None
                self.failed.add(task.slot)
                if len(self.causes) < _MOST_CAUSES:
                    self.causes[task.slot] = f"a listed transaction did not come: {outcome}"
