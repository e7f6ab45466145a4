"""One JSON-RPC call: its envelope, its method and its reply."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from ksp_pipeline.desk.health import check_health
from ksp_pipeline.desk.rpc import blocks, errors, params, transactions
from ksp_pipeline.desk.rpc.errors import RpcError
from ksp_pipeline.desk.rpc.node import Node
from ksp_pipeline.errors import KspError, StoreUnavailable, UsageError


class _Call(msgspec.Struct):
    jsonrpc: Literal["2.0"]
    method: str
    params: list[Any] | dict[str, Any] | None = None
    id: int | float | str | msgspec.UnsetType | None = msgspec.UNSET


def _get_genesis_hash(node: Node, _: params.Params) -> str:
    if not (genesis_hash := node.store.overview.identity()[1] or node.store.genesis_hash):
        raise RpcError(errors.INTERNAL, "This archive is empty, and knows no genesis hash yet")
    return genesis_hash


def _get_health(node: Node, _: params.Params) -> str:
    found = check_health(node.store, node.max_lag_seconds)
    if not found.ok:
        lag = found.worker.lag_slots if found.worker and found.status == "behind" else None
        raise _unhealthy(found.detail, lag)
    return "ok"


METHODS: dict[str, tuple[type[params.Params], Callable[[Node, Any], Any]]] = {
    "getBlock": (params.GetBlock, blocks.get_block),
    "getBlocks": (params.GetBlocks, blocks.get_blocks),
    "getBlockTime": (params.OneSlot, blocks.get_block_time),
    "getFirstAvailableBlock": (params.Params, blocks.get_first_available_block),
    "getGenesisHash": (params.Params, _get_genesis_hash),
    "getHealth": (params.Params, _get_health),
    "getSignaturesForAddress": (params.GetHistory, transactions.get_signatures_for_address),
    "getSignatureStatuses": (params.GetStatuses, transactions.get_signature_statuses),
    "getSlot": (params.OnlyContext, blocks.get_slot),
    "getTransaction": (params.GetTransaction, transactions.get_transaction),
}


def reply(node: Node, request: Any) -> bytes:
    """Empty for a notification, which is not run: no method has an effect."""
    try:
        call = msgspec.convert(request, _Call)
    except msgspec.ValidationError:
        return failure(RpcError(errors.INVALID_REQUEST, "Invalid request"))
    if call.id is msgspec.UNSET:
        return b""
    try:
        return msgspec.json.encode({"jsonrpc": "2.0", "result": _run(node, call), "id": call.id})
    except RpcError as error:
        return failure(error, call.id)


def failure(error: RpcError, id_: object = None) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "error": error.body, "id": id_})


def _run(node: Node, call: _Call) -> Any:
    if call.method not in METHODS:
        raise RpcError(errors.UNKNOWN_METHOD, "Method not found")
    kind, method = METHODS[call.method]
    try:
        return method(node, msgspec.convert(call.params or [], kind))
    except (msgspec.ValidationError, UsageError) as error:
        raise errors.invalid(error) from None
    except StoreUnavailable as error:
        raise _unhealthy(str(error), None) from None
    except KspError as error:
        raise RpcError(errors.INTERNAL, f"Internal error: {error}") from None


def _unhealthy(cause: str, lag: int | None) -> RpcError:
    return RpcError(errors.UNHEALTHY, f"Node is unhealthy: {cause}", {"numSlotsBehind": lag})
