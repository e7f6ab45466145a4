"""One Yellowstone `Subscribe` stream: its filters, replay and pings."""

import time
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from random import Random
from typing import Any

from ksp_pipeline.raw.yellowstone.geyser_pb2 import SubscribeRequest, SubscribeUpdate
from ksp_pipeline.simulator import protobuf
from ksp_pipeline.simulator.faults import GrpcError
from ksp_pipeline.simulator.feed import Feed, Filter, deliver
from ksp_pipeline.simulator.node import TICK, Node
from ksp_pipeline.simulator.shapes import Json

DATA_KINDS = ("transactions", "transactions_status", "blocks", "blocks_meta")
#: Processed, confirmed and finalized have these numbers as commitments and as slot statuses.
COMMITMENTS = range(3)


def replay_floor(node: Node) -> int:
    oldest = max(node.tip - node.replay_window + 1, node.first_available)
    return next(node.chain.slots(oldest), oldest)


def _update(filters: list[str], **member: Any) -> bytes:
    update = SubscribeUpdate(filters=filters, **member)
    update.created_at.GetCurrentTime()
    return update.SerializeToString()


def _filter(message: Any) -> Filter:
    return Filter(**{field.name: value for field, value in message.ListFields()})


class GeyserSession:
    def __init__(self, node: Node) -> None:
        self.inbox: SimpleQueue[SubscribeRequest] = SimpleQueue()
        self._node = node
        self._feed = Feed(node, "grpc-slot")
        self._request = SubscribeRequest()
        self._replayed_to = -1
        self._next_ping = 0.0

    def step(self) -> Iterator[bytes]:
        """The updates that are due. With none, it waits a tick for a request."""
        due = self._feed.poll() if self._asks_for(*DATA_KINDS, "slots") else None
        if due:
            slot, fault = due
            if isinstance(fault, GrpcError):
                raise GrpcError(fault.status, fault.message)
            yield from deliver(self._updates(slot), fault)
        if self._feed.silent:
            time.sleep(TICK)
            return
        if time.monotonic() >= self._next_ping:
            self._next_ping = time.monotonic() + self._node.ping_interval
            yield _update([], ping={})
        try:
            request = self.inbox.get(block=not due, timeout=TICK)
        except Empty:
            return
        if request.HasField("ping"):
            yield _update([], pong={"id": request.ping.id})
        else:
            self._subscribe(request)

    def _asks_for(self, *kinds: str) -> bool:
        return any(getattr(self._request, kind) for kind in kinds)

    def _subscribe(self, request: SubscribeRequest) -> None:
        node = self._node
        if request.HasField("from_slot"):
            if not node.replay_window:
                raise GrpcError("INTERNAL", "from_slot is not supported")
            if request.from_slot > node.tip:
                raise GrpcError("INTERNAL", "failed to get replay response")
            if request.from_slot < (floor := replay_floor(node)):
                message = f"broadcast from {request.from_slot} is not available"
                raise GrpcError("OUT_OF_RANGE", f"{message}, last available: {floor}")
            self._feed.next_slot, self._replayed_to = request.from_slot, node.tip
        elif not self._asks_for(*DATA_KINDS, "slots"):
            self._feed.next_slot = node.tip + 1
        self._request = request
        if self._asks_for(*DATA_KINDS):
            node.subscriptions.add(self)

    def _filters(self, kind: str, slot: int) -> dict[str, Any]:
        ignored = slot <= self._replayed_to and kind in self._node.replay_ignores
        return {} if ignored else dict(getattr(self._request, kind))

    def _updates(self, slot: int) -> list[bytes]:
        node = self._node
        block = node.block(slot)
        [(_, true_block)] = node.chain.blocks(slot, slot)
        header = protobuf.block_header(slot, block, len(true_block["transactions"]))
        # A validator reports transactions as its threads finish them.
        unsorted = list(enumerate(block["transactions"]))
        Random(slot).shuffle(unsorted)

        names = list(self._filters("blocks_meta", slot))
        meta = [_update(names, block_meta=header)] if names else []
        body = [*self._transactions(slot, unsorted), *self._blocks(slot, header, unsorted)]
        commitment = self._request.commitment
        return [
            *self._slots(slot, block["parentSlot"], COMMITMENTS[:commitment]),
            *(meta + body if node.block_meta_first else body + meta),
            *self._slots(slot, block["parentSlot"], COMMITMENTS[commitment:]),
        ]

    def _transactions(self, slot: int, transactions: list[tuple[int, Json]]) -> Iterator[bytes]:
        full, statuses = (
            {name: _filter(each) for name, each in self._filters(kind, slot).items()}
            for kind in ("transactions", "transactions_status")
        )
        for index, transaction in transactions:
            if names := [name for name, wanted in full.items() if wanted.matches(transaction)]:
                info = protobuf.transaction_info(transaction, index, self._node.v1_config)
                yield _update(names, transaction={"slot": slot, "transaction": info})
            if names := [name for name, wanted in statuses.items() if wanted.matches(transaction)]:
                status = protobuf.transaction_status(slot, transaction, index)
                yield _update(names, transaction_status=status)

    def _blocks(
        self, slot: int, header: Json, transactions: list[tuple[int, Json]]
    ) -> Iterator[bytes]:
        for name, options in self._filters("blocks", slot).items():
            bare = options.HasField("include_transactions") and not options.include_transactions
            wanted = Filter(account_include=options.account_include)
            infos = [
                protobuf.transaction_info(transaction, index, self._node.v1_config)
                for index, transaction in transactions
                if not bare and wanted.matches(transaction)
            ]
            yield _update([name], block=header | {"transactions": infos})

    def _slots(self, slot: int, parent: int, statuses: range) -> Iterator[bytes]:
        filters = self._filters("slots", slot).items()
        for status in statuses:
            chosen = status == self._request.commitment
            if names := [name for name, each in filters if chosen or not each.filter_by_commitment]:
                yield _update(names, slot={"slot": slot, "parent": parent, "status": status})
