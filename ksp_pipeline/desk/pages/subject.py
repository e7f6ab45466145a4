"""One transaction or one slot."""

from typing import Any
from urllib.parse import unquote

import msgspec
from solders.pubkey import Pubkey
from starlette.requests import Request
from starlette.responses import Response

from ksp_pipeline.archive.accounts import known_accounts
from ksp_pipeline.archive.meta import FullMeta, read_full_record
from ksp_pipeline.desk.pages.lists import PAGE_ROWS, cursor
from ksp_pipeline.desk.pages.render import render, store_of
from ksp_pipeline.desk.pages.variants import Shown, best_merge, shown
from ksp_pipeline.errors import NotFound, UsageError
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.raw.wire import KEY_SIZE, is_vote
from ksp_pipeline.store.details import Detail
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.subjects import Target, parse_target, pick

ACTOR_COOKIE = "ksp_actor"


def target_of(request: Request) -> Target:
    return parse_target(request.path_params["target"])


def subject(request: Request) -> Response:
    form = {"actor": unquote(request.cookies.get(ACTOR_COOKIE, "")), "reason": ""}
    return subject_page(request, form)


def subject_page(
    request: Request, form: dict[str, str], refusal: str | None = None, status: int = 200
) -> Response:
    store, target = store_of(request), target_of(request)
    try:
        detail = store.detail(target)
    except NotFound:
        if not isinstance(target, int):
            raise
        detail = Detail([], {}, None, [])
    variants = shown(detail)
    if isinstance(target, int):
        template, values = "block.html", _slot(request, store, target, variants)
        if not (variants or values["members"]) and values["hole"]:
            status = 404
    else:
        template, values = "transaction.html", _transaction(store, target, detail)
    return render(
        request,
        template,
        status,
        target=target,
        detail=detail,
        variants=variants,
        merge=best_merge(variants) if variants else None,
        form=form,
        refusal=refusal,
        recorded=request.query_params.get("recorded") == str(detail.revision),
        **values,
    )


def variant_bytes(request: Request) -> Response:
    """RAW v1, exactly."""
    if isinstance(target := target_of(request), int):
        raise UsageError("only a transaction's variants have canonical bytes")
    variants = {it.hash: it for it in store_of(request).detail(target).variants}
    variant = pick([*variants.values()], request.path_params["hash"])
    return Response(variant.content.payload, media_type="application/json")


def _transaction(store: Store, signature: bytes, detail: Detail) -> dict[str, Any]:
    canonical = detail.variants[0]
    record = read_full_record(canonical.content)
    meta = record.meta or FullMeta()
    keys, loaded, complete = known_accounts(canonical.wire, meta.loaded_addresses)
    accounts = [str(Pubkey(keys[at : at + KEY_SIZE])) for at in range(0, len(keys), KEY_SIZE)]
    stored = store.reads.transaction(signature)
    return {
        "record": record,
        "meta": meta,
        "vote": is_vote(canonical.wire),
        "block_time": stored and stored.block_time,
        "accounts": accounts + loaded,
        "accounts_complete": complete,
        "pretty": msgspec.json.format(canonical.content.payload).decode(),
    }


def _slot(request: Request, store: Store, slot: int, variants: list[Shown]) -> dict[str, Any]:
    (offset,) = cursor(request, "from", 1) or [0]
    members = store.overview.members(slot, offset, PAGE_ROWS + 1)
    slots = SlotRange(slot, slot)
    return {
        "hole": store.served.listing(slots).hole,
        "whole": bool(variants) and ALL.id in variants[0].variant.scopes,
        "breaks": [it for it in store.coverage.chain_breaks(slots) if it.slot == slot],
        "signatures": store.overview.block_signatures(slot) if len(variants) > 1 else {},
        "open_cases": store.cases.count_open(slots),
        "members": members[:PAGE_ROWS],
        "paged": bool(offset),
        "onward": len(members) > PAGE_ROWS and {"from": offset + PAGE_ROWS},
    }
