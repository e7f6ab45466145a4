"""The ways to fetch: a slot range, an address's history, a list of signatures."""

from ksp_pipeline.backfill.request import Address, Request
from ksp_pipeline.backfill.result import Result
from ksp_pipeline.errors import EndpointError
from ksp_pipeline.ingest.fetcher import Fetcher
from ksp_pipeline.ingest.history import History
from ksp_pipeline.ingest.listing import PAGE, Listing, locate
from ksp_pipeline.ingest.proof import Proof
from ksp_pipeline.ingest.tasks import TransactionTask
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import MAX_SLOT, SlotRange, describe, intersect, subtract, total, union
from ksp_pipeline.raw.wire import parse_signature, signature_text
from ksp_pipeline.store.facade import Store
from ksp_pipeline.transport.pool import UNAVAILABLE, Pool

_WITNESS_PIECE = 50_000
_SIGNATURE_TRIES = 2
"""Null is the usual answer for a signature that a node lacks, so it is not asked for long."""


def fetch_range(fetcher: Fetcher, request: Request, slots: SlotRange, result: Result) -> None:
    parts = (fetcher, slots, request.scope)
    if request.by_history:
        History(*parts, "backfill", result.causes).acquire(refetch=request.refetch)
        return
    Proof(*parts, "backfill", result.causes).acquire(
        refetch=request.refetch, witnesses=request.witnesses_wanted
    )


def judge_range(store: Store, request: Request, slots: SlotRange, result: Result) -> None:
    verdict = store.coverage.verdict(request.scope, slots)
    result.verdicts.append(verdict)
    if request.proof and (
        unproven := subtract(store.coverage.unproven(request.scope, slots), verdict.gaps)
    ):
        result.shortfalls.append(f"Proof was asked for, and lacks for {describe(unproven)}.")
    if (wanted := request.witnesses_wanted) > 1:
        if verdict.pruned:
            result.shortfalls.append(
                f"Pruned slots cannot be cross-checked: {describe(verdict.pruned)}."
            )
        short = union(
            (slot, slot)
            for piece in slots.pieces(_WITNESS_PIECE)
            for slot, endpoints in store.coverage.witnesses(piece, whole=True).items()
            if len(endpoints) < wanted
        )
        if short:
            cause = next((it for slot, it in result.causes.items() if slot == short[0].first), "")
            result.shortfalls.append(
                f"Blocks with fewer than {wanted} witnesses ({total(short):,}): {describe(short)}."
                + (cause and f" Slot {short[0].first}: {cause}")
            )


def address_listing(pool: Pool, address: Address) -> tuple[Listing, SlotRange]:
    """Also the slots that it would list whole."""
    assert address.max_slot is not None
    cursors = []
    for text in (address.before, address.until):
        try:
            cursors.append(locate(pool, parse_signature(text)) if text else None)
        except EndpointError as error:
            message = f"the signature to page from or to, {text}, did not come: {error}"
            raise EndpointError(message, error.code) from None
    before, until = cursors
    bounds = SlotRange(address.min_slot or 0, address.max_slot)
    first, last = until.slot if until else -1, before.slot if before else bounds.last + 1
    listed = SlotRange(max(bounds.first, first), min(bounds.last, last))
    whole = SlotRange(max(bounds.first, first + 1), min(bounds.last, last - 1))
    return Listing(pool, address.address.strip(), listed, before, until), whole


def fetch_address(fetcher: Fetcher, request: Request, address: Address, result: Result) -> None:
    """Without a lower bound it asks only for the slots that the endpoints turn out to hold."""
    scope, coverage = Scope.of(request.no_votes, [address.address]), fetcher.store.coverage
    listing, slots = address_listing(fetcher.pool, address)
    history = History(fetcher, slots, scope, "backfill")
    bounded = address.min_slot is not None or bool(address.until)
    if bounded and not address.limit:
        coverage.ask(scope, slots)
    if address.before or address.until or address.limit or request.refetch:
        listings = [listing] if listing.slots.size > 0 else []
    else:
        listings = [Listing(fetcher.pool, listing.account, it) for it in history.unfilled(scope)]
    if not address.limit:
        held = SlotRange(min(fetcher.pool.floors.values()), MAX_SLOT)
        fetcher.progress.expected_slots += total(intersect([it.slots for it in listings], [held]))
    name, first = f"Address {listing.account}", slots.first
    try:
        for it in reversed(listings):
            if history.fill(it, refetch=request.refetch, limit=address.limit) == address.limit:
                result.notes.append(f"{name}: stopped at the limit of {address.limit:,}.")
            elif it.floor is not None and not bounded and it.slots.first == 0:
                history.causes.pop(0, None)
                first = it.floor
                result.notes.append(
                    f"{name}: no endpoint's history starts before slot {it.floor}. "
                    "Whatever is earlier was not listed."
                )
            elif not it.whole:
                result.shortfalls.append(f"{name}: its history is not listed whole: {it.cause}")
    finally:
        result.causes |= history.causes
        if address.limit or not bounded:
            # As far down as it got, so that a transaction that failed on the way is a gap.
            reached = [run.first for run in coverage.spans(scope, "attested", slots)[-1:]]
            reached = [history.lowest] if address.limit else [*reached, history.lowest]
            slots = SlotRange(max(first, min(reached)), slots.last)
            coverage.ask(scope, slots)
        if slots.size > 0:
            result.verdicts.append(coverage.verdict(scope, slots))
    if edges := [slot for slot in history.failed if slot not in slots.slots]:
        result.shortfalls.append(f"{name}: slot {edges[0]}: {history.causes.get(edges[0])}")


def fetch_signatures(fetcher: Fetcher, request: Request, result: Result) -> None:
    signatures = list(dict.fromkeys(map(parse_signature, request.signatures)))
    held = 0
    for at in range(0, len(signatures), 10 * PAGE):
        page = signatures[at : at + 10 * PAGE]
        stored = {} if request.refetch else fetcher.store.reads.slots_of(page)
        held += len(stored)
        tasks = (
            TransactionTask(it, "backfill", tries=_SIGNATURE_TRIES)
            for it in page
            if it not in stored
        )
        for task, outcome in fetcher.run(tasks):
            if not isinstance(outcome, EndpointError):
                held += 1
            elif outcome.code != UNAVAILABLE:
                cause = "no endpoint has it" if outcome.code == "null" else str(outcome)
                result.missing[signature_text(task.signature)] = cause
    result.notes.append(f"Signatures: {held:,} of {len(signatures):,} are stored.")
