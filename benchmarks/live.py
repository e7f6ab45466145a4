"""`ksp live`: each kind of source against the backfill, then mainnet's pace from two sources.

Both sides' rates run from their first commit to their last, so neither includes a start-up.
"""

import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import psutil

from benchmarks.harness import Row, clean_environment
from benchmarks.signed import SignedCorpus
from benchmarks.streams import serve_streams
from ksp_pipeline.cli.output import count
from ksp_pipeline.live.plan import KINDS

# The share of the corpus that each kind gets, and its target.
_RUNS = {
    "http-blocks": (1, ">= 0.6"),
    "ws-blocks": (1, ">= 0.6"),
    "grpc-blocks": (1, ">= 0.4"),
    "grpc-transactions": (1 / 5, ""),
    "grpc-status": (1 / 5, ""),
    "ws-logs": (1 / 100, ""),
    "helius-transactions": (1 / 100, ""),
}
_PACE, _BLOCK_SIZE = 4, 1_200
_SMALL_BLOCK_SIZE = 50
_PATIENCE = 600


def run(bench):
    # A few real blocks would be one commit, which has no rate.
    size = _SMALL_BLOCK_SIZE if bench.small else None
    yield from _rates(bench, SignedCorpus("mixed", bench.transactions // 5, 8, block_size=size))
    if not bench.small:
        yield from _pace(
            bench, SignedCorpus("mixed", bench.transactions // 10, 9, block_size=_BLOCK_SIZE)
        )


def _rates(bench, corpus):
    with serve_streams(corpus) as streams:
        with bench.archive() as archive:
            streams.release(len(corpus.slots))
            archive.backfill(corpus, streams.urls["http"])
            backfill = _rate(archive)
        for kind, (share, target) in _RUNS.items():
            counts = corpus.counts[
                : None if bench.small else max(1, round(len(corpus.slots) * share))
            ]
            with bench.archive() as archive:
                # Repair would fetch whatever the source is slow to bring, and be timed with it.
                (archive.home / "ksp.toml").write_text("live.repair_delay = 3600")
                with _following(archive, streams, kind) as store:
                    streams.release(len(counts), subscribers=int(kind != "http-blocks"))
                    _wait(partial(_holds, store, sum(counts)))
                rate = _rate(archive)
            yield Row(
                *(
                    f"live, {kind}",
                    f"{sum(counts):,} in {count(len(counts), 'block')}",
                    f"{rate:,.0f} tx/s",
                ),
                *(f"backfill {backfill:,.0f} tx/s", rate / backfill, target),
            )


def _pace(bench, corpus):
    blocks, megabytes = len(corpus.slots), [0.0]
    witnessed = "select count(*) from ksp.blocks where cardinality(witnesses) >= 2"
    with serve_streams(corpus) as streams, bench.archive() as archive:
        with _following(archive, streams, "ws-blocks", "grpc-blocks") as store:
            [live] = [it for it in psutil.Process().children() if "--source" in it.cmdline()]
            processes = [live, *live.children()]
            streams.release(blocks, _PACE, subscribers=2)
            started = time.monotonic()

            def done():
                megabytes.append(sum(it.memory_info().rss for it in processes) / 1e6)
                totals = store.activity.totals()
                return (totals.blocks, totals.single_witness_blocks) == (blocks, 0)

            _wait(done)
            seconds, offered = time.monotonic() - started, (blocks - 1) / _PACE
        with archive.store() as store:
            last = store.workers.latest()
        if last.open_cases or archive.sql(witnessed) != [(blocks,)]:
            raise SystemExit("the two sources did not give the same blocks")
    path, shape = "live, mainnet's pace from 2 sources", f"{blocks} blocks of {_BLOCK_SIZE:,}"
    late = f"ends {seconds - offered:.2f} s after the chain"
    yield Row(path, shape, late, f"{offered:.0f} s of chain", offered / seconds, ">= 0.95")
    for name, value in (("p50", last.commit_seconds_p50), ("p99", last.commit_seconds_p99)):
        figure = f"{name} {value * 1000:.0f} ms"
        yield Row(f"{path}, receipt to commit", shape, figure, "a slot, 250 ms", value * _PACE)
    peak = max(megabytes)
    yield Row(f"{path}, all processes", shape, f"{peak:.0f} MB", "1500 MB", peak / 1500, "<= 1")


@contextmanager
def _following(archive, streams, *kinds):
    command = [sys.executable, "-m", "ksp_pipeline", "live", "--rpc", streams.urls["http"]]
    for kind in kinds:
        command += ["--source", f"{kind}={streams.urls[KINDS[kind].protocol]}"]
    streams.release(0)
    archive.sql("checkpoint")
    with (
        (archive.home / "live.log").open("w") as log,
        subprocess.Popen(
            command, env=clean_environment() | archive.environment, stdout=log, stderr=log
        ) as process,
        archive.store() as store,
    ):
        try:
            _wait(lambda: (it := store.workers.latest()) and it.state == "Running")
            time.sleep(1)  # For its processes to start.
            yield store
        finally:
            process.terminate()
    if process.returncode:
        raise SystemExit(f"ksp live failed:\n{(archive.home / 'live.log').read_text()}")


def _holds(store, transactions):
    return store.activity.totals().transactions == transactions


def _wait(condition):
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("ksp live did not finish")
        time.sleep(0.05)


def _rate(archive):
    changes = archive.sql(
        "select committed_at, transactions from ksp.changes where transactions > 0 order by 1"
    )
    if len(changes) < 2:
        raise SystemExit("the input is too small to time: raise --transactions")
    return sum(added for _, added in changes[1:]) / (changes[-1][0] - changes[0][0]).total_seconds()
