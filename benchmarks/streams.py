"""A corpus behind HTTP, WebSocket and gRPC, in a process of its own, with a tip that moves."""

import dataclasses
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache

import grpc
import orjson
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve as serve_websocket

from benchmarks.server import Server
from benchmarks.signed import SignedCorpus
from ksp_pipeline.raw.wire import signature_text
from ksp_pipeline.raw.yellowstone.geyser_pb2 import SubscribeRequest

AT_ONCE = 1e9
_TICK = 0.002


class Streams:
    def __init__(self, process):
        self._process = process
        self.urls = orjson.loads(process.stdout.readline())
        """By protocol."""

    def release(self, blocks, per_second=AT_ONCE, subscribers=0):
        """Once that many have subscribed, the tip moves from before the first block."""
        self._process.stdin.write(orjson.dumps([blocks, per_second, subscribers]) + b"\n")
        self._process.stdin.flush()
        self._process.stdout.readline()


@contextmanager
def serve_streams(corpus):
    command = [sys.executable, "-m", __name__, orjson.dumps(dataclasses.astuple(corpus)).decode()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Streams(process)


class Node(Server):
    def __init__(self, corpus):
        super().__init__(corpus, 0, False, None)
        # Made beforehand, as a provider's own CPU would.
        buffers = {}
        self._blocks = {slot: corpus.frames(slot, "blocks", buffers) for slot in corpus.slots}
        self.released = (0, 0, 0)
        self.subscribed = threading.Semaphore(0)
        self._named = {}
        self._block = cache(corpus.block)

    @property
    def tip(self):
        blocks, per_second, since = self.released
        return self.corpus.first - 1 + min(blocks, 1 + int((time.monotonic() - since) * per_second))

    def result(self, method, params, buffers):
        match method, params:
            case "getSlot", _:
                value = self.tip
            case "getBlock", [slot, {"transactionDetails": "none"}]:
                value = self.corpus.header(slot)
            case "getTransaction", [signature, _]:
                slot, index = self._named[signature]
                block = self._block(slot)
                place = {"slot": slot, "blockTime": block["blockTime"], "transactionIndex": index}
                value = block["transactions"][index] | place
            case _:
                return super().result(method, params, buffers)
        return [orjson.dumps(value)]

    def websocket(self, connection):
        with suppress(ConnectionClosed):
            kind = orjson.loads(connection.recv())["method"].removesuffix("Subscribe")
            connection.send('{"jsonrpc":"2.0","id":1,"result":1}')
            head = b'{"method":"%bNotification","params":{"result":' % kind.encode()
            buffers = {}
            for slot in self._follow(lambda: connection.close_code is None):
                for parts in self._notifications(kind, slot, buffers):
                    connection.send(b"".join([head, *parts, b"}}"]), text=True)

    def grpc(self, requests, context):
        request, buffers = next(requests), {}
        kinds = ("blocks", "transactions", "transactions_status")
        carrying = next(kind for kind in kinds if getattr(request, kind))
        for slot in self._follow(context.is_active):
            if carrying == "blocks":
                yield from self._blocks[slot]
            else:
                yield from self.corpus.frames(slot, carrying, buffers)

    def _follow(self, connected):
        self.subscribed.release()
        slot = self.corpus.first
        while connected():
            if slot <= self.tip:
                yield slot
                slot += 1
            else:
                time.sleep(_TICK)

    def _notifications(self, kind, slot, buffers):
        if kind == "block":
            yield [b'{"value":{"slot":%d,"block":' % slot, *self.corpus.parts(slot, buffers), b"}}"]
            return
        for index, signature in enumerate(map(signature_text, self.corpus.signatures(slot))):
            self._named[signature] = slot, index
            result = {"slot": slot, "signature": signature}
            if kind == "logs":
                logs = self._block(slot)["transactions"][index]["meta"]["logMessages"]
                result = {
                    "context": {"slot": slot},
                    "value": {"signature": signature, "logs": logs},
                }
            yield [orjson.dumps(result)]


def main():
    node = Node(SignedCorpus(*orjson.loads(sys.argv[1])))
    sockets = serve_websocket(node.websocket, "127.0.0.1", 0, compression=None, ping_interval=None)
    for server in (node, sockets):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    subscribe = grpc.stream_stream_rpc_method_handler(node.grpc, SubscribeRequest.FromString)
    service = grpc.method_handlers_generic_handler("geyser.Geyser", {"Subscribe": subscribe})
    geyser = grpc.server(ThreadPoolExecutor(), [service])
    urls = {
        "http": f"http://127.0.0.1:{node.server_port}",
        "ws": f"ws://127.0.0.1:{sockets.socket.getsockname()[1]}",
        "grpc": f"http://127.0.0.1:{geyser.add_insecure_port('127.0.0.1:0')}",
    }
    geyser.start()
    print(orjson.dumps(urls).decode(), flush=True)
    for line in sys.stdin:
        blocks, per_second, subscribers = orjson.loads(line)
        for _ in range(subscribers):
            node.subscribed.acquire(timeout=60)
        node.released = blocks, per_second, time.monotonic()
        print(flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
