"""Agave's JSON-RPC methods, over a node's view of the chain."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from solders.pubkey import Pubkey
from solders.signature import Signature

from ksp_pipeline.simulator.faults import Fault, Result, RpcError
from ksp_pipeline.simulator.node import Node
from ksp_pipeline.simulator.shapes import Json, account_keys, meta, signature

MAX_SLOT_RANGE = 500_000
MAX_SIGNATURES = 1000
MESSAGES = {
    -32001: "Block {subject} cleaned up, does not exist on node. First available block: {floor}",
    -32004: "Block not available for slot {subject}",
    -32005: "Node is unhealthy",
    -32007: "Slot {subject} was skipped, or missing due to ledger jump to recent snapshot",
    -32009: "Slot {subject} was skipped, or missing in long-term storage",
    -32011: "Transaction history is not available from this node",
    -32014: "Block status not yet available for slot {subject}",
    -32015: "Transaction version is not supported by the requesting client",
    -32016: "Minimum context slot has not been reached",
    -32020: "Transaction not found",
    -32600: "Invalid request",
    -32601: "Method not found",
    -32602: "Invalid params",
    -32700: "Parse error",
}

Method = Callable[..., object]


def subject(call: Json) -> object:
    """The slot, signature or address that a call is about."""
    params = call.get("params")
    return params[0] if isinstance(params, list) and params else None


def reply(node: Node, call: Json, fault: Fault | None, method: Method | None) -> Json:
    """The JSON-RPC reply to a call: the scripted one if there is one, else the method's."""
    if not isinstance(fault, Result | RpcError):
        try:
            fault = Result(method(node, *call.get("params") or ())) if method else RpcError(-32601)
        except RpcError as error:
            fault = error
        except (TypeError, ValueError, AttributeError, KeyError) as error:
            fault = RpcError(-32602, f"Invalid params: {error}")
    if isinstance(fault, Result):
        return {"jsonrpc": "2.0", "result": fault.value, "id": call.get("id")}
    usual = MESSAGES.get(fault.code, "Internal error")
    message = fault.message or usual.format(subject=subject(call), floor=node.first_available)
    body = {"code": fault.code, "message": message}
    if fault.data is not None:
        body["data"] = fault.data
    return {"jsonrpc": "2.0", "error": body, "id": call.get("id")}


def options(node: Node, given: Json | None) -> Json:
    """A history method's configuration, without its nulls."""
    config = {name: value for name, value in (given or {}).items() if value is not None}
    if config.get("commitment") == "processed":
        raise RpcError(-32602, "Method does not support commitment below `confirmed`")
    if config.get("minContextSlot", 0) > node.tip:
        raise RpcError(-32016, data={"contextSlot": node.tip})
    return config


def details(config: Json) -> str:
    """The level of detail asked for, if it is one that the simulator gives."""
    level: str = config.get("transactionDetails", "full")
    if level not in ("signatures", "none") and (level, config.get("encoding")) != (
        "full",
        "base64",
    ):
        raise RpcError(-32602, "The simulator gives signatures, none, or full in base64")
    return level


def render_transaction(transaction: Json, config: Json, rewards: bool) -> Json:
    version = transaction.get("version", "legacy")
    highest = config.get("maxSupportedTransactionVersion")
    if version != "legacy" and (highest is None or version > highest):
        message = f"Transaction version ({version}) is not supported by the requesting client"
        raise RpcError(-32015, message)
    rendered = dict(transaction)
    if highest is None:
        rendered.pop("version", None)
    if not rewards and rendered.get("meta"):
        rendered["meta"] = rendered["meta"] | {"rewards": None}
    return rendered


def render_block(block: Json, config: Json, rewards: bool) -> Json:
    rendered = dict(block)
    transactions = rendered.pop("transactions")
    if not rewards:
        rendered.pop("rewards", None)
    match details(config):
        case "full":
            rendered["transactions"] = [
                render_transaction(t, config, rewards) for t in transactions
            ]
        case "signatures":
            rendered["signatures"] = [signature(each) for each in transactions]
    return rendered


def find(node: Node, wanted: str) -> tuple[int, int] | None:
    """The slot and index of a transaction that this node can serve."""
    Signature.from_string(wanted)
    slot = node.chain.slot_of(wanted)
    if slot is not None and node.first_available <= slot <= node.tip:
        for index, transaction in enumerate(node.block(slot)["transactions"]):
            if signature(transaction) == wanted:
                return slot, index
    return None


def _served_block(node: Node, slot: int) -> Json:
    if slot > node.tip:
        raise RpcError(-32004)
    if slot < node.first_available:
        raise RpcError(-32001)
    if not node.chain.has_block(slot):
        raise RpcError(-32007)
    return node.block(slot)


def _get_slot(node: Node, given: Json | None = None) -> int:
    options(node, (given or {}) | {"commitment": None})
    return node.tip


def _get_block(node: Node, slot: int, given: Json | None = None) -> Json:
    config = options(node, given)
    return render_block(_served_block(node, slot), config, config.get("rewards", True))


def _get_blocks(node: Node, first: int, last: Any = None, given: Json | None = None) -> list[int]:
    if isinstance(last, dict):
        last, given = None, last
    options(node, given)
    last = node.tip if last is None else min(last, node.tip)
    if last - first > MAX_SLOT_RANGE:
        raise RpcError(-32602, f"Slot range too large; max {MAX_SLOT_RANGE}")
    slots = node.chain.slots(max(first, node.floor), last)
    return [slot for slot in slots if slot not in node.unlisted]


def _get_transaction(node: Node, wanted: str, given: Json | None = None) -> Json | None:
    config = options(node, given)
    details(config)
    place = find(node, wanted)
    if place is None:
        return None
    slot, index = place
    block = node.block(slot)
    rendered = render_transaction(block["transactions"][index], config, rewards=True)
    return {"slot": slot, **rendered, "blockTime": block["blockTime"], "transactionIndex": index}


def _get_signatures(node: Node, address: str, given: Json | None = None) -> list[Json]:
    Pubkey.from_string(address)
    config = options(node, given)
    limit = config.get("limit", MAX_SIGNATURES)
    if not 0 < limit <= MAX_SIGNATURES:
        raise RpcError(-32602, f"Invalid limit; max {MAX_SIGNATURES}")
    before = find(node, config["before"]) if "before" in config else (node.tip, 2**32)
    until = find(node, config["until"]) if "until" in config else (node.first_available, -1)
    if before is None or until is None:
        raise RpcError(-32020)
    return list(islice(_history(node, address, before, until), limit))


def _history(
    node: Node, address: str, before: tuple[int, int], until: tuple[int, int]
) -> Iterator[Json]:
    for slot in node.chain.slots(until[0], before[0], reverse=True):
        block = node.block(slot)
        for index, transaction in reversed(list(enumerate(block["transactions"]))):
            if until < (slot, index) < before and address in account_keys(transaction):
                yield {
                    "signature": signature(transaction),
                    "slot": slot,
                    "err": meta(transaction).get("err"),
                    "memo": None,
                    "blockTime": block["blockTime"],
                    "confirmationStatus": "finalized",
                    "transactionIndex": index,
                }


METHODS: dict[str, Method] = {
    "getBlock": _get_block,
    "getBlocks": _get_blocks,
    "getBlockTime": lambda node, slot: _served_block(node, slot)["blockTime"],
    "getFirstAvailableBlock": lambda node: next(node.chain.slots(node.floor, node.tip), 0),
    "getGenesisHash": lambda node: node.genesis_hash or node.chain.genesis_hash,
    "getHealth": lambda node: "ok",
    "getSignaturesForAddress": _get_signatures,
    "getSlot": _get_slot,
    "getTransaction": _get_transaction,
    "getVersion": lambda node: {"solana-core": "4.2.2", "feature-set": 1},
    "minimumLedgerSlot": lambda node: node.first_available,
}
