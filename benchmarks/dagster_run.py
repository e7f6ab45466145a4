"""A backfill as a Dagster run against the same from the command line, and the start of `ksp up`."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager

from benchmarks.corpus import Corpus
from benchmarks.harness import Row, clean_environment, rate_row, timed
from benchmarks.server import serve
from ksp_pipeline.defs import control
from ksp_pipeline_tests.defs.running import free_ports

_RUN = "query ($it: ID!) { runOrError(runId: $it) { ... on Run { status startTime endTime } } }"


def run(bench):
    corpus = Corpus("mixed", bench.transactions, seed=12)
    with serve(corpus) as url:
        with bench.archive() as archive:
            command_line = archive.backfill(corpus, url)
        with bench.archive() as archive:
            with up(archive, url) as (_, first_start):
                pass
            with up(archive, url) as (port, later_start):
                # The sensors' first ticks add the partitions of the whole chain.
                while not archive.sql("select 1 from ksp_dagster.dynamic_partitions limit 1"):
                    time.sleep(0.5)
                archive.sql("checkpoint")
                launch, seconds = campaign(port, corpus)
            with archive.store() as store:
                assert store.activity.totals().transactions == corpus.transactions
    timing = command_line._replace(seconds=seconds)
    yield rate_row("backfill in Dagster", corpus, timing, "ksp backfill", command_line, ">= 0.9")
    if bench.small:
        return
    imported = min(timed([sys.executable, "-c", "import dagster"]).seconds for _ in range(3))
    for path, taken in [
        ("launch of a Dagster run", launch),
        ("ksp up, first start", first_start),
        ("ksp up, later start", later_start),
    ]:
        against = f"import dagster {imported:.2f} s"
        yield Row(path, "an empty archive", f"{taken:.1f} s", against, taken / imported)


@contextmanager
def up(archive, url):
    """Yields its port, and the seconds until it printed its link."""
    port, desk_port = free_ports(2)
    ports = ["--port", str(port), "--desk-port", str(desk_port)]
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "ksp_pipeline", "up", *ports],
        env=clean_environment() | archive.environment | {"KSP_RPC": url},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        if not process.stdout.readline():
            raise SystemExit(process.stderr.read())
        try:
            yield port, time.perf_counter() - started
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


def campaign(port, corpus):
    """The seconds from the click to the run's start, and from there to its end."""
    clicked = time.time()
    config = {"ops": {"fetch": {"config": {"range": corpus.range}}}}
    run_id = control.launch(port, "campaign", config)
    while not (found := control.graphql(port, _RUN, it=run_id)["runOrError"])["endTime"]:
        time.sleep(2)
    if found["status"] != "SUCCESS":
        raise SystemExit(f"the campaign's run ended as {found['status']}")
    return found["startTime"] - clicked, found["endTime"] - found["startTime"]
