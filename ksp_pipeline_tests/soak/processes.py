"""`ksp` commands as real processes, and kill -9.

Each is forked from a server that has imported the product, which saves most of what a small
command costs. From `main` on it is the same program.
"""

import multiprocessing
import os
import sys
import time
from contextlib import suppress

import psutil

from ksp_pipeline_tests.soak import require
from ksp_pipeline_tests.soak.plants import PLANTS
from ksp_pipeline_tests.soak.world import SECRET

MOST_MEMORY = 300 << 20
PATIENCE = 150

_NEVER_SAID = ("Traceback", "Usage:", "is damaged", "Postgres failed", "a fault in KSP", SECRET)
_CONTEXT = multiprocessing.get_context("forkserver")
_PRELOADED = (
    *("cli.main", "cli.result", "settings", "backfill.campaign", "backfill.repair", "live.worker"),
    *(f"archive.{it}" for it in ("export", "heal", "prune", "restore", "verify")),
)
_CONTEXT.set_forkserver_preload(
    [__name__, "rich.progress", *(f"ksp_pipeline.{it}" for it in _PRELOADED)]
)


def _main(arguments, environment, log, plant):
    from ksp_pipeline.cli.main import main

    for name in [it for it in os.environ if it.startswith("KSP_")]:
        del os.environ[name]
    os.environ.update(environment)
    for descriptor, suffix in ((1, ".out"), (2, ".err")):
        os.dup2(os.open(log.with_suffix(suffix), os.O_WRONLY), descriptor)
    sys.argv = ["ksp", *arguments]
    if plant:
        PLANTS[plant]()
    main()


class Command:
    def __init__(self, arguments, environment, log, plant, succeeded):
        """`succeeded` is called once it has ended with status 0."""
        self.arguments = [str(it) for it in arguments]
        self.peak_memory = 0
        self._largest = None
        self._log = log
        self._succeeded = succeeded
        self._killed = False
        self._family = set()
        for suffix in (".out", ".err"):
            log.with_suffix(suffix).touch()
        self._process = _CONTEXT.Process(
            target=_main, args=(self.arguments, environment, log, plant)
        )
        self._process.start()

    def __str__(self):
        return f"[{self._log.name}] ksp {' '.join(self.arguments)}"

    @property
    def status(self):
        return self._process.exitcode

    @property
    def out(self):
        return self._log.with_suffix(".out").read_bytes()

    @property
    def said(self):
        return (self.out + self._log.with_suffix(".err").read_bytes()).decode()

    def weigh(self):
        """Notes its worker processes and the memory of each."""
        with suppress(psutil.Error):
            if self.status is None:
                process = psutil.Process(self._process.pid)
                self._family |= {process, *process.children()}
                for member in filter(_lives, self._family):
                    if (held := member.memory_info().rss) > self.peak_memory:
                        self.peak_memory = held
                        self._largest = f"process {member.pid}, {member.cmdline()[-1:]}"

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self.weigh()
        self._killed = True
        self._process.kill()

    def kill_a_worker(self):
        self.weigh()
        for member in self._family:
            if member.pid != self._process.pid:
                _kill(member)

    def finish(self):
        """Waits for it, and checks its manners."""

        def ended():
            self.weigh()
            return self.status is not None and not any(map(_lives, self._family))

        require(wait_for(ended, PATIENCE), "ends", f"{self} or one of its workers still runs")
        said = self.said
        sound = self._killed or self.status in (0, 1, 2, 3)
        sound = sound and not any(it in said for it in _NEVER_SAID)
        require(sound, "manners", f"{self} ended with {self.status}:\n{said[-3_000:]}")
        held = f"{self} held {self.peak_memory:,} bytes in {self._largest}"
        require(self.peak_memory < MOST_MEMORY, "memory", held)
        if self.status == 0:
            self._succeeded()


def kill_postgres(cluster):
    """Every process of the cluster at once, so that none gets to tidy up."""
    postmaster = psutil.Process(
        int((cluster.data_directory / "postmaster.pid").read_text().split()[0])
    )
    postmaster.suspend()
    processes = (*postmaster.children(), postmaster)
    for process in processes:
        _kill(process)
    wait_for(lambda: not any(map(_lives, processes)), PATIENCE)


def wait_for(condition, seconds):
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return met


def _kill(process):
    with suppress(psutil.NoSuchProcess):
        process.kill()


def _lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
