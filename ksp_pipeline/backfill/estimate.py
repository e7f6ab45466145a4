"""A dry run: what a campaign would cost, from a few samples. It stores and asks for nothing."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import TypeVar

from ksp_pipeline.backfill.campaign import pin
from ksp_pipeline.backfill.request import Request
from ksp_pipeline.backfill.sampling import listed_blocks, open_pool, sample_block
from ksp_pipeline.backfill.strategies import address_listing
from ksp_pipeline.errors import EndpointError
from ksp_pipeline.ingest.history import unfilled
from ksp_pipeline.ingest.listing import PAGE, Entry, Listing
from ksp_pipeline.ingest.tasks import Context, TransactionTask
from ksp_pipeline.raw.delivery import Delivery
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.segment import pack
from ksp_pipeline.raw.slots import MAX_SLOT, SlotRange, intersect, total
from ksp_pipeline.raw.wire import parse_signature
from ksp_pipeline.store.facade import Store
from ksp_pipeline.transport.endpoints import Endpoint
from ksp_pipeline.transport.pool import UNAVAILABLE, Pool

T = TypeVar("T")

_SAMPLES = 5
_WINDOW = 100
# Beside a segment's body, with indexes: a transaction's signature, columns and locator row; and
# a delivery's own rows.
_DISK_A_TRANSACTION = 170
_DISK_A_DELIVERY = 800
_STORING_COST = 2
"""The CPU time of the whole path, as a multiple of reading and compressing."""


@dataclass
class Estimate:
    requests: float = 0
    transactions: float = 0
    download_bytes: float = 0
    """Before any compression on the wire."""
    disk_bytes: float = 0
    seconds: float = 0
    bound_by: str = ""
    samples: int = 0
    notes: list[str] = field(default_factory=list)


def estimate(
    store: Store, endpoints: Sequence[Endpoint], request: Request, *, processes: int = 1
) -> Estimate:
    request.check()
    routed = request.routed(endpoints)
    with open_pool(store, routed) as pool:
        sampler = _Sampler(store, pool)
        sampler.estimate.notes += [f"Not used: {problem}" for problem in pool.check()]
        sampler.sample(pin(request, pool, store.network))
        usable = [it for it in routed if it.id in pool.floors]
    best = sorted(it.priority for it in usable)[: request.witnesses_wanted][-1]
    return sampler.timed([it for it in usable if it.priority <= best], processes)


class _Sampler:
    def __init__(self, store: Store, pool: Pool) -> None:
        self.estimate = Estimate()
        self._store = store
        self._pool = pool
        self._waiting_seconds = 0.0
        self._cpu_seconds = 0.0

    def sample(self, request: Request) -> None:
        store, pool, scope, again = self._store, self._pool, request.scope, request.refetch
        for slots in request.slots(store.network, pool.tip):
            for account in scope.accounts if request.by_history else ():
                part = Scope(scope.no_votes, frozenset([account]))
                runs = [slots] if again else unfilled(store, part, slots)
                self._history([Listing(pool, account, it) for it in runs], part)
            if not request.by_history:
                everything = again or request.witnesses_wanted > 1
                runs = [slots] if everything else store.coverage.unproven(scope, slots)
                self._blocks(runs, scope, request.witnesses_wanted)
        for address in request.addresses:
            part = Scope.of(request.no_votes, [address.address])
            listing, slots = address_listing(pool, address)
            if again or address.limit or unfilled(store, part, slots):
                self._history([listing], part, address.limit or inf)
        signatures = set(map(parse_signature, request.signatures))
        wanted = sorted(
            signatures if again else signatures - store.reads.slots_of(signatures).keys()
        )
        self._transactions(wanted, len(wanted), None)

    def timed(self, endpoints: list[Endpoint], processes: int) -> Estimate:
        it, limits = self.estimate, [endpoint.limits for endpoint in endpoints]
        bounds = {
            "the CPU": self._cpu_seconds * _STORING_COST / processes,
            "the request limit": it.requests / sum(e.requests_per_second or inf for e in limits),
            "the byte limit": it.download_bytes / sum(e.bytes_per_second or inf for e in limits),
            "the endpoints' latency": self._waiting_seconds / sum(e.concurrency for e in limits),
        }
        it.bound_by = max(bounds, key=bounds.__getitem__)
        it.seconds = bounds[it.bound_by]
        return it

    def _blocks(self, runs: list[SlotRange], scope: Scope, witnesses: int) -> None:
        floor = min(self._pool.floors.values())
        held = intersect(runs, [SlotRange(floor, MAX_SLOT)])
        if lacking := total(runs) - total(held):
            self.estimate.notes.append(
                f"No endpoint's history starts before slot {floor}: {lacking:,} slots stay gaps."
            )
        if not held:
            return
        size = max(_WINDOW, -(-total(held) // _SAMPLES))
        pieces = _spread([piece for run in held for piece in run.pieces(size)])
        windows = [next(piece.pieces(_WINDOW)) for piece in pieces]
        listed = [slot for it in windows for slot in listed_blocks(self._pool, it)]
        self._add(
            (partial(sample_block, self._pool, slot, scope) for slot in _spread(listed)),
            total(held) * len(listed) / total(windows),
            witnesses,
        )

    def _history(self, listings: list[Listing], scope: Scope, limit: float = inf) -> None:
        """The newest page gives the density, for all the slots that the endpoints hold."""
        if not listings:
            return
        listing = listings[-1]
        entries: list[Entry] = []
        for page in listing.pages():
            entries += page
            if len(entries) >= min(PAGE // 2, limit) and listing.listed.size > 0:
                break
        floor = SlotRange(min(self._pool.floors.values()), MAX_SLOT)
        slots = total(intersect([it.slots for it in listings], [floor]))
        count = min(limit, len(entries) * max(1, slots / max(1, listing.listed.size)))
        self.estimate.requests += count // PAGE + 2
        self._transactions([it.signature for it in entries], count, scope)

    def _transactions(self, signatures: list[bytes], count: float, scope: Scope | None) -> None:
        def fetch(signature: bytes) -> Delivery | None:
            task = TransactionTask(signature, "backfill", scope, tries=1)
            return next(iter(task.produce(Context(self._pool, ""))), None)

        self._add((partial(fetch, it) for it in _spread(signatures)), count)

    def _add(
        self, samples: Iterable[Callable[[], Delivery | None]], count: float, copies: int = 1
    ) -> None:
        """Scales the samples that came to `count` replies from each of `copies` endpoints."""
        came, problem = [], None
        for sample in samples:
            started, cpu = time.time(), time.thread_time()
            try:
                delivery = sample()
            except EndpointError as error:
                if error.code == UNAVAILABLE:
                    raise
                problem = error
                continue
            seconds = time.time() - started
            came.append((delivery, _disk_bytes(delivery), time.thread_time() - cpu, seconds))
        it = self.estimate
        it.requests += count * copies
        if problem and not came:
            it.notes.append(f"No sample came, so the sizes leave this part out: {problem}")
        for delivery, disk, cpu, _ in came:
            share = count / len(came)
            it.samples += 1
            it.disk_bytes += share * disk
            self._cpu_seconds += share * copies * cpu
            if delivery:
                it.transactions += share * len(delivery.transactions)
                it.download_bytes += share * copies * delivery.provenance.reply_bytes
        # The quickest, as the others may have waited for the rate limit, which is counted apart.
        self._waiting_seconds += count * copies * min((each[3] for each in came), default=0)


def _spread(items: list[T]) -> list[T]:
    return items[:: max(1, len(items) // _SAMPLES)][:_SAMPLES]


def _disk_bytes(delivery: Delivery | None) -> int:
    if not delivery:
        return 0
    bodies = sum(len(it.compressed()) for it in pack(delivery.transactions))
    return bodies + _DISK_A_TRANSACTION * len(delivery.transactions) + _DISK_A_DELIVERY
