"""Runs a campaign, and keeps its record: scope, progress and result."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from ksp_pipeline.backfill import strategies
from ksp_pipeline.backfill.request import Request
from ksp_pipeline.backfill.result import Result
from ksp_pipeline.errors import EndpointError, KspError, StoreError
from ksp_pipeline.ingest.fetcher import Fetcher, Progress
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import EVERY_SLOT, SlotRange
from ksp_pipeline.store.campaigns import Claim, Work
from ksp_pipeline.store.facade import Store
from ksp_pipeline.transport.endpoints import Endpoint
from ksp_pipeline.transport.pool import UNAVAILABLE, Pool

_SAVE_EVERY = 1.0


class _Cancelled(Exception):
    pass


def run_campaign(
    store: Store,
    endpoints: Sequence[Endpoint],
    request: Request,
    run: str,
    *,
    processes: int = 1,
    watch: Callable[[Progress], None] = lambda _: None,
    resumes: int | None = None,
) -> Result:
    """An outage of every endpoint, or a cancellation, ends it early with a result that says so.

    Whatever it raises before it has a record, such as a range in the future, asks for nothing.
    """
    request.check()
    routed = request.routed(endpoints)
    claim: Claim | None = None
    due = 0.0

    def save_and_watch(progress: Progress) -> None:
        nonlocal due
        if claim and time.monotonic() >= due:
            due = time.monotonic() + _SAVE_EVERY
            if not claim.save(_counts(progress)):
                raise _Cancelled
        watch(progress)

    with Fetcher(store, routed, run, processes=processes, watch=save_and_watch) as fetcher:
        request = pin(request, fetcher.pool, store.network)
        request = replace(request, endpoints=[it.id for it in routed])
        ranges = request.slots(store.network, fetcher.pool.tip)
        stored = msgspec.to_builtins(request)
        with closing(store.campaigns.claim(run, stored, _work(request, ranges), resumes)) as claim:
            result = Result(claim.id, fetcher.progress)
            result.notes += [f"Not used: {problem}" for problem in fetcher.unusable]
            try:
                _fetch(fetcher, request, ranges, result)
            except BaseException as error:
                # Another library's words might hold a URL.
                result.outage = str(error) if isinstance(error, KspError) else type(error).__name__
                state = "failed" if isinstance(error, Exception) else "interrupted"
                with suppress(StoreError):
                    claim.finish(state, _counts(result.progress), result.summary())
                raise
            claim.finish(result.state, _counts(result.progress), result.summary())
    return result


def stored_request(store: Store, campaign: int) -> Request:
    """To resume a campaign, run this with `resumes`. Its `endpoints` are the ids that it used."""
    return msgspec.convert(store.campaigns.request(campaign), Request)


def pin(request: Request, pool: Pool, network: str) -> Request:
    if not (request.ranges or request.addresses):
        return request
    # `last:N` and an open address reach the highest slot, for which every endpoint is asked.
    ends = [it.last for it in request.slots(network, lambda: EVERY_SLOT.last)]
    ends += [EVERY_SLOT.last if it.max_slot is None else it.max_slot for it in request.addresses]
    return request.pinned(network, pool.tip(at_least=max(ends)))


def _fetch(fetcher: Fetcher, request: Request, ranges: list[SlotRange], result: Result) -> None:
    try:
        for slots in ranges:
            fetcher.store.coverage.ask(request.scope, slots)
        for slots in ranges:
            strategies.fetch_range(fetcher, request, slots, result)
        for address in request.addresses:
            strategies.fetch_address(fetcher, request, address, result)
        if request.signatures:
            strategies.fetch_signatures(fetcher, request, result)
    except _Cancelled:
        result.cancelled = True
    except EndpointError as error:
        if error.code != UNAVAILABLE:
            raise
        result.outage = f"every endpoint is down: {error}"
    for slots in ranges:
        strategies.judge_range(fetcher.store, request, slots, result)


def _work(request: Request, ranges: list[SlotRange]) -> list[Work]:
    work = [Work(request.scope.id, it, request.proof) for it in ranges]
    for it in request.addresses:
        slots = SlotRange(it.min_slot or 0, it.max_slot or 0)
        work.append(Work(Scope.of(request.no_votes, [it.address]).id, slots, False))
    return work


def _counts(progress: Progress) -> dict[str, Any]:
    counts = {name: value for name, value in vars(progress).items() if name != "started"}
    return counts | {"seconds": round(progress.seconds, 3)}
