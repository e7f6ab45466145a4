"""JSON-RPC over HTTP/1.1 with keep-alive."""

import gzip
from http.server import BaseHTTPRequestHandler
from typing import Any

import orjson

from ksp_pipeline.simulator import rpc
from ksp_pipeline.simulator.faults import CutOff, Drop, Http, Raw, RpcError
from ksp_pipeline.simulator.listener import Connection
from ksp_pipeline.simulator.node import TICK, Node, Request
from ksp_pipeline.simulator.shapes import Json


class HttpSession(BaseHTTPRequestHandler):
    """Serves one connection to its end, in the constructor, as its base class does."""

    protocol_version = "HTTP/1.1"

    def __init__(self, node: Node, connection: Connection) -> None:
        self._node = node
        self._closed = connection.closed
        super().__init__(connection.socket, ("", 0), None)  # type: ignore[arg-type]

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self._node.busy():
            answer = self._answer(body)
            self._closed.wait(self._node.latency)
        if isinstance(answer, Http):
            self._send(answer)
            return
        self.close_connection = True
        if isinstance(answer, Raw):
            self.wfile.write(answer.data)

    def _answer(self, body: bytes) -> Http | Raw | Drop:
        node = self._node
        try:
            parsed = orjson.loads(body)
        except orjson.JSONDecodeError:
            return self._json(rpc.reply(node, {}, RpcError(-32700), None))
        calls = parsed if isinstance(parsed, list) else [parsed]
        if not calls or not all(isinstance(call, dict) and "method" in call for call in calls):
            return self._json(rpc.reply(node, {}, RpcError(-32600), None))
        headers = {name.lower(): value for name, value in self.headers.items()}
        for call in calls:
            node.requests.append(Request(call["method"], call.get("params"), headers, self.path))
        if not node.authorizes(headers):
            return Http(401, "Unauthorized")
        if not node.admits():
            return Http(429, "Too many requests", retry_after=1)

        replies = []
        for call in calls:
            fault, holding = node.fault("http", call["method"], subject=rpc.subject(call))
            while holding():
                if self._closed.wait(TICK):
                    return Drop()
            if isinstance(fault, Http | Raw | Drop):
                return fault
            replies.append(rpc.reply(node, call, fault, rpc.METHODS.get(call["method"])))
            if isinstance(fault, CutOff):
                whole = orjson.dumps(replies[-1])
                return Http(200, whole[: len(whole) // 2])
        return self._json(replies if isinstance(parsed, list) else replies[0])

    def _json(self, reply: Json | list[Json]) -> Http:
        body = orjson.dumps(reply)
        if self._node.gzip and "gzip" in self.headers.get("Accept-Encoding", ""):
            return Http(200, gzip.compress(body, 1), headers={"Content-Encoding": "gzip"})
        return Http(200, body)

    def _send(self, answer: Http) -> None:
        body = answer.body.encode() if isinstance(answer.body, str) else answer.body
        headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        self.send_response(answer.status)
        for name, value in (headers | answer.all_headers()).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
