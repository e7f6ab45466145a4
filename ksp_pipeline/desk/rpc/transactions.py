"""The methods about transactions."""

from typing import Any

import msgspec

from ksp_pipeline.archive.address_index import Mention, mentions
from ksp_pipeline.archive.meta import read_record
from ksp_pipeline.desk.rpc import errors, params
from ksp_pipeline.desk.rpc.encoding import check_encoding, entry, memo
from ksp_pipeline.desk.rpc.errors import RpcError
from ksp_pipeline.desk.rpc.node import Node
from ksp_pipeline.errors import NotFound
from ksp_pipeline.raw.slots import SlotRange, describe, union
from ksp_pipeline.raw.wire import parse_signature, signature_text
from ksp_pipeline.store.reads import StoredTransaction
from ksp_pipeline.store.served import Hole, Lack


def get_transaction(node: Node, given: params.GetTransaction) -> msgspec.Raw | None:
    config = given.config
    if not isinstance(config, params.TransactionConfig):
        config = params.TransactionConfig(encoding=config)
    node.check_context(config)
    check_encoding(config)
    if not (stored := _find(node, parse_signature(given.signature))):
        return None
    place = msgspec.json.encode({"slot": stored.slot, "blockTime": stored.block_time})
    return msgspec.Raw(place[:-1] + b"," + entry(stored.content, config, in_block=False)[1:])


def get_signature_statuses(node: Node, given: params.GetStatuses) -> dict[str, Any]:
    found = (_find(node, it) for it in [*map(parse_signature, given.signatures)])
    return {
        "context": {"slot": node.store.served.bounds().tip},
        "value": [stored and _status(stored) for stored in found],
    }


def get_signatures_for_address(node: Node, given: params.GetHistory) -> list[dict[str, Any]]:
    """A short page reads as the end of history, so a page that would cross a hole is an error."""
    config = given.config or params.HistoryConfig()
    node.check_context(config)
    limit = params.MAX_SIGNATURES if config.limit is None else config.limit
    if not 0 < limit <= params.MAX_SIGNATURES:
        raise RpcError(errors.INVALID_PARAMS, f"Invalid limit; max {params.MAX_SIGNATURES}")
    before, until = (
        None if it is None else parse_signature(it) for it in (config.before, config.until)
    )
    bounds = node.store.served.bounds()
    slots = SlotRange(bounds.first_asked, bounds.tip)
    try:
        page = mentions(node.store, given.address, slots, before=before, until=until, limit=limit)
    except NotFound:
        raise RpcError(errors.UNKNOWN_CURSOR, "Transaction not found") from None
    if unsearched := union(page.unindexed + page.stale):
        raise RpcError(
            errors.NO_HISTORY,
            f"Transaction history is not available from this node: slots {describe(unsearched)} "
            "are not in its address index, which `ksp index` builds",
        )
    if not page.complete:
        raise RpcError(
            errors.HISTORY_FAILED,
            f"This page would cross slots {describe(page.holes.missing)}, which this archive does "
            "not hold whole: keep clear of them with `before`, `until` or `limit`",
        )
    return [*map(_mention, page.found)]


def _find(node: Node, signature: bytes) -> StoredTransaction | None:
    if not (stored := node.store.reads.transaction(signature)):
        return None
    disputed, sidelined = node.store.served.standing(signature, stored.slot)
    if disputed:
        raise errors.unavailable(Hole(stored.slot, Lack.DISPUTED))
    return None if sidelined else stored


def _status(stored: StoredTransaction) -> dict[str, Any] | None:
    """Like Agave, none for a transaction whose outcome was not recorded."""
    meta = read_record(stored.content).meta
    if not meta or meta.success is None:
        return None
    return {
        "slot": stored.slot,
        "confirmations": None,
        "status": {"Ok": None} if meta.success else {"Err": meta.err},
        "err": meta.err,
        "confirmationStatus": "finalized",
    }


def _mention(mention: Mention) -> dict[str, Any]:
    record = read_record(mention.content)
    index = record.transaction_index
    return {
        "signature": signature_text(mention.content.signature),
        "slot": mention.slot,
        "err": record.meta.err if record.meta and record.meta.error else None,
        "memo": memo(mention.content),
        "blockTime": mention.block_time,
        "confirmationStatus": "finalized",
        **({} if index is None else {"transactionIndex": index}),
    }
