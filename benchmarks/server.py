"""A JSON-RPC endpoint for a corpus, in a process of its own, spending as little CPU as it can.

Every path of its URL is the same endpoint, so `url + "/b"` serves as a second one.
"""

import dataclasses
import gzip
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import orjson

from benchmarks.corpus import Corpus
from ksp_pipeline.raw.wire import signature_text

GENESIS_HASH = "Bench" + "1" * 38
_ENVELOPE = b'{"jsonrpc":"2.0","id":1,"result":'


@contextmanager
def serve(corpus, *, latency=0.0, compressed=False, address=None):
    """Yields the URL. Compressed replies are made beforehand, as a provider's own CPU would.

    With an `address`, it also serves that one's history.
    """
    settings = orjson.dumps([dataclasses.astuple(corpus), latency, compressed, address]).decode()
    command = [sys.executable, "-m", __name__, settings]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process.stdout.readline().decode().strip()


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, corpus, latency, compressed, address):
        super().__init__(("127.0.0.1", 0), Handler)
        self.corpus, self.latency, self.spare_buffers = corpus, latency, [{}]
        corpus.parts(corpus.first, self.spare_buffers[0])
        self.history = corpus.history(address) if address else {}
        self.listed = list(self.history)
        self.compressed = {
            slot: gzip.compress(b"".join([_ENVELOPE, *corpus.parts(slot, {}), b"}"]), 1)
            for slot in (corpus.slots if compressed else ())
        }

    def result(self, method, params, buffers):
        corpus = self.corpus
        match method, params:
            case "getBlock", [slot, {"transactionDetails": "signatures"}]:
                listed = list(map(signature_text, corpus.signatures(slot)))
                value = corpus.header(slot) | {"signatures": listed}
            case "getBlock", [slot, _]:
                return corpus.parts(slot, buffers)
            case "getBlocks", [first, last, *_]:
                value = list(range(max(first, corpus.first), min(last, corpus.slots[-1]) + 1))
            case "getTransaction", [wanted, _]:
                return [self.history[wanted][1]]
            case "getSignaturesForAddress", [_, config]:
                start = self.listed.index(config["before"]) + 1 if "before" in config else 0
                page = self.listed[start : start + config["limit"]]
                value = [{"signature": it, "slot": self.history[it][0]} for it in page]
            case _:
                value = {
                    "getGenesisHash": GENESIS_HASH,
                    "getSlot": corpus.slots[-1],
                    "getFirstAvailableBlock": corpus.first,
                }[method]
        return [orjson.dumps(value)]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = orjson.loads(self.rfile.read(int(self.headers["content-length"])))
        method, params, server = request["method"], request["params"], self.server
        time.sleep(server.latency)
        if method == "getBlock" and params[0] in server.compressed:
            self._send([server.compressed[params[0]]], b"content-encoding: gzip\r\n")
            return
        try:
            buffers = server.spare_buffers.pop()
        except IndexError:
            buffers = {}
        self._send([_ENVELOPE, *server.result(method, params, buffers), b"}"], b"")
        server.spare_buffers.append(buffers)

    def _send(self, parts, headers):
        head = b"HTTP/1.1 200 OK\r\n%bcontent-length: %d\r\n\r\n" % (headers, sum(map(len, parts)))
        self.connection.sendmsg([head, *parts])


if __name__ == "__main__":
    fields, *settings = orjson.loads(sys.argv[1])
    server = Server(Corpus(*fields), *settings)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    sys.stdin.read()
    os._exit(0)
