"""The WebSocket subscriptions: each turns its parameters into a function from a slot to results."""

from collections.abc import Callable, Iterator
from typing import Any

from solders.pubkey import Pubkey
from solders.signature import Signature

from ksp_pipeline.simulator import rpc
from ksp_pipeline.simulator.faults import Fault, NullBlock, RpcError, ZeroSignature
from ksp_pipeline.simulator.feed import Filter
from ksp_pipeline.simulator.node import Node
from ksp_pipeline.simulator.shapes import Json, meta, signature

#: How far back a node remembers signatures without consulting its history.
STATUS_CACHE_SLOTS = 300

Results = Callable[[int, Fault | None], Iterator[Json]]


def _in_context(slot: int, value: Json) -> Json:
    return {"context": {"slot": slot}, "value": value}


def _mentioning(key: str) -> Filter:
    return Filter(account_include=[str(Pubkey.from_string(key))])


def _blocks(node: Node, which: Any, given: Json | None = None) -> Results:
    config: Json = {"encoding": "base64"} | rpc.options(node, given)
    rpc.details(config)
    wanted = Filter() if which == "all" else _mentioning(which["mentionsAccountOrProgram"])

    def results(slot: int, fault: Fault | None) -> Iterator[Json]:
        block = node.block(slot)
        transactions = list(filter(wanted.matches, block["transactions"]))
        if which != "all" and not transactions:
            return
        value: Json = {"slot": slot, "block": None, "err": None}
        if isinstance(fault, NullBlock):
            value["err"] = fault.error
        else:
            block = block | {"transactions": transactions}
            try:
                value["block"] = rpc.render_block(block, config, config.get("showRewards", False))
            except RpcError:
                versions = {each.get("version", "legacy") for each in transactions} - {"legacy"}
                value["err"] = {"UnsupportedTransactionVersion": max(versions)}
        yield _in_context(slot, value)

    return results


def _logs(node: Node, which: Any, _config: Json | None = None) -> Results:
    if which in ("all", "allWithVotes"):
        wanted = Filter(vote=False if which == "all" else None)
    else:
        [key] = which["mentions"]
        wanted = _mentioning(key)

    def results(slot: int, fault: Fault | None) -> Iterator[Json]:
        if isinstance(fault, ZeroSignature):
            yield _in_context(
                slot, {"signature": str(Signature.default()), "err": None, "logs": []}
            )
        for transaction in filter(wanted.matches, node.block(slot)["transactions"]):
            # A transaction that failed to load has no logs, and no filter reports it.
            if (logs := meta(transaction).get("logMessages")) is not None:
                err = meta(transaction)["err"]
                yield _in_context(
                    slot, {"signature": signature(transaction), "err": err, "logs": logs}
                )

    return results


def _signature(node: Node, wanted: str, _config: Json | None = None) -> Results:
    Signature.from_string(wanted)

    def results(slot: int, _fault: Fault | None) -> Iterator[Json]:
        place = rpc.find(node, wanted)
        if place and slot - STATUS_CACHE_SLOTS < place[0] <= slot:
            transaction = node.block(place[0])["transactions"][place[1]]
            yield _in_context(slot, {"err": meta(transaction).get("err")})

    return results


def _slots(node: Node) -> Results:
    def results(slot: int, _fault: Fault | None) -> Iterator[Json]:
        yield {"slot": slot, "parent": node.block(slot)["parentSlot"], "root": slot}

    return results


def _helius_transactions(node: Node, which: Json, given: Json | None = None) -> Results:
    config: Json = {"encoding": "base64"} | (given or {})
    details = rpc.details(config)
    if details == "full" and "maxSupportedTransactionVersion" not in config:
        raise RpcError(-32602, "Invalid params: maxSupportedTransactionVersion is required")
    # Helius documents true as "these too"; what a live endpoint does is unconfirmed.
    wanted = Filter(
        vote=False if which.get("vote") is False else None,
        failed=False if which.get("failed") is False else None,
        signature=which.get("signature"),
        account_include=which.get("accountInclude") or (),
        account_exclude=which.get("accountExclude") or (),
        account_required=which.get("accountRequired") or (),
    )

    def results(slot: int, _fault: Fault | None) -> Iterator[Json]:
        for index, transaction in enumerate(node.block(slot)["transactions"]):
            if not wanted.matches(transaction):
                continue
            result = {"signature": signature(transaction), "slot": slot, "transactionIndex": index}
            if details == "full":
                rewards = config.get("showRewards", False)
                try:
                    result["transaction"] = rpc.render_transaction(transaction, config, rewards)
                except RpcError:
                    # Unconfirmed as well, so take the case that is hardest on a client: silence.
                    continue
            yield result

    return results


#: Keyed by the start of the method names: <kind>Subscribe, <kind>Notification, <kind>Unsubscribe.
KINDS: dict[str, Callable[..., Results]] = {
    "block": _blocks,
    "logs": _logs,
    "signature": _signature,
    "slot": _slots,
    "transaction": _helius_transactions,
}
