"""What the suites share: one Postgres, fresh archives, timed commands and the result rows."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psycopg

from benchmarks.corpus import Corpus
from benchmarks.server import serve
from ksp_pipeline.store.cluster import Cluster
from ksp_pipeline.store.facade import Store

NETWORK = "bench"
# Linux charges a child with its parent's peak memory, so a small parent starts each command.
_STOPWATCH = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, code, used = os.wait4(child, 0)
seconds = time.perf_counter() - start
print(os.waitstatus_to_exitcode(code), seconds, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


class Row(NamedTuple):
    path: str
    input: str
    figure: str
    against: str
    ratio: float
    target: str = ""
    """Such as `>= 3` or `<= 1.5`, for the ratio."""

    @property
    def met(self):
        relation, bound = self.target.split()
        return self.ratio >= float(bound) if relation == ">=" else self.ratio <= float(bound)


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of the command and its workers, without Postgres or the endpoint."""
    peak_megabytes: float
    """Of its largest process."""

    def rate(self, corpus):
        return corpus.transactions / self.seconds


def rate_row(path, corpus, timing, against, other, target=""):
    """`timing` beside `other`, both for the whole corpus. Above 1 is faster."""
    figure, base = (f"{it.rate(corpus):,.0f} tx/s" for it in (timing, other))
    return Row(
        path, str(corpus), figure, f"{against} {base}", other.seconds / timing.seconds, target
    )


def timed(command, environment=None, status=0):
    """The whole command, start-up included. Its standard output is discarded."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", _STOPWATCH, *map(str, command)],
        env=clean_environment() | (environment or {}),
        capture_output=True,
        text=True,
        check=True,
    )
    code, seconds, cpu, peak = map(float, done.stdout.split())
    if code != status:
        raise SystemExit(f"{command[3:]} exited with {code:.0f}:\n{done.stderr}")
    return Timing(seconds, cpu, peak / (1e6 if sys.platform == "darwin" else 1e3))


def median_seconds(call, arguments):
    """Of one call for each argument."""
    times = []
    for argument in arguments:
        start = time.perf_counter()
        call(argument)
        times.append(time.perf_counter() - start)
    return median(times)


def clean_environment():
    """Without the user's settings, and with Python's bytecode cache, as an installed KSP has."""
    dropped = "KSP_", "PYTHONDONTWRITEBYTECODE"
    return {name: it for name, it in os.environ.items() if not name.startswith(dropped)}


@dataclass
class Archive:
    """A database of its own, and a KSP_HOME for its `ksp.toml`."""

    url: str
    home: Path
    corpus: Corpus | None = None
    timing: Timing | None = None

    @property
    def environment(self):
        return {"KSP_DATABASE_URL": self.url, "KSP_HOME": str(self.home), "KSP_NETWORK": NETWORK}

    def ksp(self, *arguments, status=0):
        return timed([sys.executable, "-m", "ksp_pipeline", *arguments], self.environment, status)

    def backfill(self, corpus, url, *options):
        self.sql("checkpoint")
        self.corpus, self.timing = (
            corpus,
            self.ksp("backfill", corpus.range, "--rpc", url, *options),
        )
        return self.timing

    def load_baseline(self, corpus, url):
        self.sql("checkpoint")
        ends = corpus.slots[0], corpus.slots[-1]
        self.corpus = corpus
        self.timing = timed([sys.executable, "-m", "benchmarks.baseline", self.url, url, *ends])
        return self.timing

    def store(self):
        return Store(self.url)

    def sql(self, query, *parameters):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(query, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def disk_bytes(self):
        """Every table that is not Postgres's own, with its indexes and TOAST."""
        query = """select sum(pg_total_relation_size(oid)) from pg_class
                   where relkind = 'r' and oid >= 16384"""
        return int(self.sql(query)[0][0])


class Bench(ExitStack):
    """Both sides run on one private cluster, with its durable settings."""

    def __init__(self, transactions, small=False):
        super().__init__()
        self.transactions = transactions
        self.small = small
        """On the small input, a suite leaves out the rows whose size is fixed."""
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ksp-bench-")))
        self.cluster = Cluster(self.folder / "cluster")
        self.cluster.start()
        self.callback(self.cluster.stop)
        self._numbers = count()

    @contextmanager
    def archive(self):
        name = f"bench_{next(self._numbers)}"
        (self.folder / name).mkdir()
        yield Archive(self.cluster.create_database(name), self.folder / name)
        Archive(self.cluster.url(), self.folder).sql(f"drop database {name} with (force)")

    @cached_property
    def filled(self):
        """Suites may read it, and must leave its data as it is."""
        return self._loaded(Archive.backfill)

    @cached_property
    def baseline(self):
        return self._loaded(Archive.load_baseline)

    def _loaded(self, load):
        archive, corpus = self.enter_context(self.archive()), Corpus("mixed", self.transactions)
        with serve(corpus) as url:
            load(archive, corpus, url)
        # Now, so that autovacuum does not take CPU from a later measurement.
        archive.sql("vacuum analyze")
        return archive
