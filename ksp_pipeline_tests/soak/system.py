"""One seed's KSP: its settings, its running commands, its Postgres and its oracle."""

import json
import time
from collections import Counter
from contextlib import ExitStack
from itertools import count

import psycopg

from ksp_pipeline_tests.soak import require
from ksp_pipeline_tests.soak.oracle import Oracle
from ksp_pipeline_tests.soak.processes import Command, kill_postgres
from ksp_pipeline_tests.soak.truth import Truth
from ksp_pipeline_tests.soak.world import World

PARTITION_WIDTH = 10

_DESCRIBED = ("coverage", "block_variants", "variants", "cases", "history", "bundles", "changes")
_LIVE = """
[live]
poll_interval = 0.1
snapshot_interval = 0.1
repair_delay = 0.3
stall_timeout = 2
drain_timeout = 1
reconnect = { initial_delay = 0.05, max_delay = 0.3 }
store = { initial_delay = 0.05, max_delay = 0.3 }
"""


class System(ExitStack):
    def __init__(self, seed, cluster, url, home, plant):
        super().__init__()
        self.url = url
        self.world = self.enter_context(World(seed))
        self.truth = Truth(self.world)
        self.oracle = Oracle(self.truth)
        self.picture = None
        """As of the latest audit."""
        self.running = []
        self.counts = Counter()
        self.peak_memory = 0
        self._cluster = cluster
        self._home = home
        self._plant = plant
        self._bundles = set()
        self._numbers = count(1)
        self._began = time.monotonic()
        self._diary = self.enter_context((home / "steps.log").open("w", buffering=1))
        self.callback(self._abandon)

    def note(self, text):
        print(f"{time.monotonic() - self._began:6.2f} {text}", file=self._diary)

    def configure(self, timeout, sources=()):
        endpoints = [
            {"id": name, "url": self.world.url(name), "timeout": timeout, "concurrency": 4}
            for name in self.world.providers
        ]
        text = f'network = "simnet"\npartition_width = {PARTITION_WIDTH}\n{_LIVE}'
        for name, tables in (("endpoints", endpoints), ("sources", sources)):
            for table in tables:
                text += f"[[{name}]]\n"
                text += "".join(f"{key} = {json.dumps(it)}\n" for key, it in table.items())
        draft = self._home / "draft.toml"
        draft.write_text(text)
        draft.replace(self._home / "ksp.toml")

    def start(self, *arguments, processes=1, succeeded=lambda: None):
        environment = {
            "KSP_HOME": str(self._home),
            "KSP_DATABASE_URL": self.url,
            "KSP_PROCESSES": str(processes),
        }
        log = self._home / f"{next(self._numbers):03}"
        command = Command(arguments, environment, log, self._plant, succeeded)
        self.running.append(command)
        self.counts["commands"] += 1
        self.note(command)
        return command

    def run(self, *arguments, statuses=(0,)):
        """For when nothing is at fault any more."""
        command = self.start(*arguments)
        self.finish(command)
        problem = f"{command} ended with {command.status}:\n{command.said[-2_000:]}"
        require(command.status in statuses, "recovery", problem)
        return command

    def finish(self, command):
        command.finish()
        self.running.remove(command)
        self.peak_memory = max(self.peak_memory, command.peak_memory)
        self.note(f"{command} ended with {command.status}")

    def reap(self):
        for command in list(self.running):
            command.weigh()
            if command.status is not None:
                self.finish(command)

    def audit(self):
        self.reap()
        self.picture = self.oracle.audit(self.url)
        self._bundles |= {it.name for it in self.picture.bundles}
        self.counts["partitions pruned"] = len(self._bundles)
        self.counts["audits"] += 1
        return self.picture

    def kill(self, command):
        self.note(f"kill -9 {command}")
        self.counts["producers killed"] += command.status is None
        command.kill()

    def crash_postgres(self):
        self.note("kill -9 Postgres")
        self.counts["Postgres crashes"] += 1
        kill_postgres(self._cluster)
        self._cluster.start()

    def describe_store(self):
        """For whoever reads a failure."""
        with psycopg.connect(self.url) as connection, (self._home / "store.txt").open("w") as file:
            for view in _DESCRIBED:
                rows = connection.execute(f"select it::text from ksp.{view} it")
                print(f"== {view}", *(text for (text,) in rows), sep="\n", file=file)

    def _abandon(self):
        for command in self.running:
            command.kill()
