"""`ksp serve`: pages with few and with many open cases, and JSON-RPC beside the baseline's SQL."""

import re
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from random import Random

import orjson
import psycopg

from benchmarks.corpus import Corpus
from benchmarks.harness import Row, clean_environment, median_seconds
from benchmarks.server import serve
from ksp_pipeline.raw.wire import signature_text
from ksp_pipeline_tests.building import block_delivery

_FEW, _MANY = 100, 100_000
_VIEWS, _LOOKUPS, _BLOCKS = 40, 1000, 21


def run(bench):
    yield from _rpc(bench)
    yield from _pages(bench)


@contextmanager
def _served(archive):
    """A function that asks for a path and reads the whole reply, on one connection."""
    command = [sys.executable, "-m", "ksp_pipeline", "serve", "--port", "0"]
    environment = clean_environment() | archive.environment
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://([\d.:]+)", process.stderr.readline())[1]
            with closing(HTTPConnection(address)) as connection:

                def ask(path, body=None):
                    connection.request("POST" if body else "GET", path, body)
                    reply = connection.getresponse()
                    assert reply.status == 200, path
                    return reply.read()

                yield ask
        finally:
            process.terminate()


def _row(path, input_, seconds, against, base, target=""):
    figure, other = f"{seconds * 1e3:.2f} ms", f"{against} {base * 1e3:.2f} ms"
    return Row(path, str(input_), figure, other, seconds / base, target)


def _rpc(bench):
    """Both sides end with JSON text in the client. The baseline has no HTTP server to cross."""
    corpus = bench.filled.corpus
    sample = "select signature from transactions order by md5(signature) limit %s"
    signatures = [it for (it,) in bench.baseline.sql(sample, _LOOKUPS)]
    slots = Random(1).choices(corpus.slots, k=_BLOCKS)
    reads = [
        ("getTransaction", "signature = %s", signatures, [*map(signature_text, signatures)]),
        ("getBlock", "slot = %s order by index", slots, slots),
    ]

    def sql_seconds(condition, keys):
        query = f"select slot, block_time, payload::text from transactions where {condition}"
        with psycopg.connect(bench.baseline.url, autocommit=True) as connection:
            return median_seconds(lambda it: connection.execute(query, [it]).fetchall(), keys)

    def rpc_seconds(method, encoding, keys):
        def call(key):
            params = [key, {"encoding": encoding, "maxSupportedTransactionVersion": 1}]
            body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            assert ask("/rpc", orjson.dumps(body)).startswith(b'{"jsonrpc":"2.0","result":{')

        with _served(bench.filled) as ask:
            return median_seconds(call, keys)

    for method, condition, keys, texts in reads:
        base = sql_seconds(condition, keys)
        for encoding in ("base64", "json"):
            seconds = rpc_seconds(method, encoding, texts)
            yield _row(f"JSON-RPC {method}, {encoding}", corpus, seconds, "baseline SQL", base)


def _pages(bench):
    corpus = Corpus("mixed", max(bench.transactions, _MANY), seed=11)
    with bench.archive() as archive:
        with serve(corpus) as url:
            archive.backfill(corpus, url)
        # They are the oldest in history and the last by slot, so a scan would find them last.
        slot = corpus.slots[-1]
        block = corpus.block(slot)
        for entry in block["transactions"][:_FEW]:
            entry["meta"]["preBalances"][0] += 1
        with archive.store() as store:
            store.commit([block_delivery(slot, block, "rare")])
        paths = {
            "overview": "/",
            "cases": "/cases",
            "cases of a rare field": "/cases?field=preBalances",
            "all cases of a rare endpoint": "/cases?status=all&endpoint=rare",
            "cases of one slot": f"/cases?range={slot}",
            "history": "/history",
            "history of a rare field": "/history?field=preBalances",
            "history of one slot": f"/history?range={slot}",
            "a transaction": f"/tx/{signature_text(corpus.signatures(slot)[0])}",
            "a block": f"/block/{slot}",
            "metrics": "/metrics",
        }
        few, before = _view(archive, paths)
        differing = replace(corpus, at_least=_MANY, fee_change=1)
        with serve(differing) as url:
            archive.backfill(differing, url, "--refetch")
        many, after = _view(archive, paths)
    for name in paths:
        input_ = f"{corpus}, {many:,} open cases"
        yield _row(f"Desk, {name}", input_, after[name], f"{few} cases", before[name], "<= 2")


def _view(archive, paths):
    archive.sql("vacuum analyze")
    ((cases,),) = archive.sql("select count(*) from ksp.cases where status = 'open'")
    with _served(archive) as ask:
        return cases, {name: median_seconds(ask, [path] * _VIEWS) for name, path in paths.items()}
