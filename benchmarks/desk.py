"""`ksp serve`: pages with few and with many open cases, and JSON-RPC beside the baseline's SQL."""

import re
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from random import Random
from statistics import median

import orjson
import psycopg

from benchmarks.harness import Archive, Row, clean_environment, median_seconds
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
    corpus = bench.filled.corpus
    differing = replace(corpus, at_least=min(_MANY, bench.transactions // 2), difference="fee")
    # These few are the oldest in history and the last by slot, so a scan would find them last.
    slot = corpus.slots[-1]
    block = corpus.block(slot)
    for entry in block["transactions"][:_FEW]:
        entry["meta"]["preBalances"][0] += 1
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
    with _copy(bench) as few, _copy(bench) as many:
        for archive in (few, many):
            with archive.store() as store:
                store.commit([block_delivery(slot, block, "rare")])
        with serve(differing) as url:
            many.backfill(differing, url, "--refetch")
        for archive in (few, many):
            archive.sql("vacuum analyze")
        ((cases,),) = many.sql("select count(*) from ksp.cases where status = 'open'")
        input_ = f"{corpus}, {cases:,} open cases"
        with _served(few) as ask_few, _served(many) as ask_many:
            for name, path in paths.items():
                # In turns, so that both meet the same load.
                turns = [
                    [median_seconds(ask, [path]) for ask in (ask_few, ask_many)]
                    for _ in range(_VIEWS)
                ]
                base, seconds = map(median, zip(*turns, strict=True))
                yield _row(f"Desk, {name}", input_, seconds, f"{_FEW} cases", base, "<= 2")


@contextmanager
def _copy(bench):
    """Of the filled archive. A database has its home's name."""
    with bench.archive() as archive:
        server = Archive(bench.cluster.url(), bench.folder)
        server.sql(f"drop database {archive.home.name}")
        server.sql(f"create database {archive.home.name} template {bench.filled.home.name}")
        yield archive
