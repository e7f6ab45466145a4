"""JSON-RPC subscriptions over WebSocket.

The protocol is driven by hand, not by a `websockets` server, so that a fault can withhold pongs and
a cut can skip the closing handshake.
"""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson
from websockets import http11
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.server import ServerProtocol

from ksp_pipeline.simulator import pubsub, rpc
from ksp_pipeline.simulator.faults import Drop, Fault, Http, RpcError
from ksp_pipeline.simulator.feed import Feed, deliver
from ksp_pipeline.simulator.listener import Connection, readable
from ksp_pipeline.simulator.node import TICK, Node, Request

#: Helius takes long account lists; Agave stops at 4096 bytes.
MAX_REQUEST_BYTES = 2**22
FIRST_HELIUS_ID = 2**52


@dataclass(eq=False)
class Subscription:
    kind: str
    after: int
    results: pubsub.Results


class WebSocketSession:
    def __init__(self, node: Node, connection: Connection) -> None:
        self._node = node
        self._connection = connection
        self._protocol = ServerProtocol(max_size=MAX_REQUEST_BYTES)
        self._feed = Feed(node, "ws-slot")
        self._subscriptions: dict[int, Subscription] = {}
        self._ids = itertools.count()
        self._headers: dict[str, str] = {}
        self._path = ""

    def run(self) -> None:
        try:
            while not self._connection.closed.is_set():
                due = self._feed.poll() if self._subscriptions else None
                if due:
                    self._notify(*due)
                if self._feed.silent:
                    self._connection.closed.wait(TICK)
                elif readable(self._connection.socket, timeout=0 if due else TICK):
                    self._receive()
        finally:
            self._node.subscriptions.difference_update(self._subscriptions.values())

    def _receive(self) -> None:
        data = self._connection.socket.recv(2**16)
        if not data:
            raise ConnectionResetError
        self._protocol.receive_data(data)
        self._flush()
        for event in self._protocol.events_received():
            if isinstance(event, http11.Request):
                self._shake_hands(event)
            elif isinstance(event, Frame) and event.opcode in (Opcode.TEXT, Opcode.BINARY):
                self._answer(bytes(event.data))

    def _flush(self) -> None:
        for data in self._protocol.data_to_send():
            if not data:
                raise ConnectionResetError
            self._connection.socket.sendall(data)

    def _send(self, message: bytes) -> None:
        if self._protocol.state is State.OPEN:
            self._protocol.send_text(message)
        self._flush()

    def _fault(self, target: str, params: object, subject: object = None) -> Fault | None:
        self._node.requests.append(Request(target, params, self._headers, self._path))
        fault, holding = self._node.fault(target, subject=subject)
        while holding() and not self._connection.closed.wait(TICK):
            pass
        if isinstance(fault, Drop):
            raise ConnectionResetError
        return fault

    def _shake_hands(self, request: http11.Request) -> None:
        self._headers = {name.lower(): value for name, value in request.headers.raw_items()}
        self._path = request.path
        fault = self._fault("ws", None)
        if not self._node.authorizes(self._headers):
            fault = Http(401, "Unauthorized")
        if isinstance(fault, Http):
            text = fault.body if isinstance(fault.body, str) else fault.body.decode()
            response = self._protocol.reject(fault.status, text)
            response.headers.update(fault.all_headers())
        else:
            response = self._protocol.accept(request)
        self._protocol.send_response(response)
        self._flush()

    def _answer(self, message: bytes) -> None:
        try:
            call = orjson.loads(message)
            name = str(call["method"])
        except (ValueError, TypeError, KeyError):
            self._send(orjson.dumps(rpc.reply(self._node, {}, RpcError(-32700), None)))
            return
        methods: dict[str, rpc.Method] = {}
        for kind in pubsub.KINDS:
            methods[f"{kind}Subscribe"] = partial(self._subscribe, kind)
            methods[f"{kind}Unsubscribe"] = lambda _, number: self._unsubscribe(number)
        fault = self._fault(name, call.get("params"), rpc.subject(call))
        self._send(orjson.dumps(rpc.reply(self._node, call, fault, methods.get(name))))

    def _subscribe(self, kind: str, node: Node, *params: Any) -> int:
        subscription = Subscription(kind, node.tip, pubsub.KINDS[kind](node, *params))
        if not self._subscriptions:
            self._feed.next_slot = subscription.after + 1
        number = next(self._ids) + (FIRST_HELIUS_ID if kind == "transaction" else 0)
        self._subscriptions[number] = subscription
        if kind != "slot":
            node.subscriptions.add(subscription)
        return number

    def _unsubscribe(self, number: int) -> bool:
        if number not in self._subscriptions:
            raise RpcError(-32602, "Invalid subscription id.")
        self._node.subscriptions.discard(self._subscriptions.pop(number))
        return True

    def _notify(self, slot: int, fault: Fault | None) -> None:
        messages = []
        for number, subscription in self._subscriptions.copy().items():
            for result in subscription.results(slot, fault) if slot > subscription.after else ():
                method = f"{subscription.kind}Notification"
                params = {"result": result, "subscription": number}
                messages.append(
                    orjson.dumps({"jsonrpc": "2.0", "method": method, "params": params})
                )
                if subscription.kind == "signature":
                    self._unsubscribe(number)
        for message in deliver(messages, fault):
            self._send(message)
