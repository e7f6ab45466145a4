"""A real worker in a thread or as `ksp live`, and the check that every test ends with."""

import signal
import threading
import time
from contextlib import contextmanager

import msgspec

from ksp_pipeline.live.worker import run_worker
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.settings import Settings
from ksp_pipeline_tests.building import sql, stored_bytes, true_bytes
from ksp_pipeline_tests.fixtures import NETWORK

FIRST = 141
"""The slot after the tip of the `chain` fixture."""
NEVER = 3_600
QUICK = {
    "poll_interval": 0.05,
    "snapshot_interval": 0.05,
    "repair_delay": 0.2,
    "stall_timeout": NEVER,
    "reconnect": {"initial_delay": 0.05, "max_delay": 0.2},
    "store": {"initial_delay": 0.05, "max_delay": 0.2},
}
_PATIENCE = 60


def source(kind, provider, **settings):
    protocol = {"http": "url", "grpc": "grpc_url"}.get(kind.split("-")[0], "ws_url")
    return {"kind": kind, "url": getattr(provider, protocol), "id": kind, **settings}


def wait_for(condition, explain=lambda: "it never happened"):
    deadline = time.monotonic() + _PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.02)
    return found


class Running:
    def __init__(self, store, plan):
        self.store = store
        self.snapshots = []
        self._stop = threading.Event()
        options = {"stop": self._stop, "report": self.snapshots.append}
        self._thread = threading.Thread(target=run_worker, args=(store, plan), kwargs=options)
        self._thread.start()

    @property
    def latest(self):
        return wait_for(lambda: self.snapshots)[-1]

    def source(self, id_):
        return next(it for it in self.latest.sources if it.id == id_)

    def until(self, condition):
        """The first snapshot from now on that meets it."""
        start = max(len(self.snapshots) - 1, 0)

        def met():
            found = next(filter(condition, seen := self.snapshots[start:]), None)
            assert found or all(it.alive for it in seen), seen[-1]
            return found

        return wait_for(met, lambda: self.latest)

    def reach(self, slot):
        return self.until(lambda it: (it.complete_to or 0) >= slot)

    def ask_to_stop(self):
        self._stop.set()

    def stop(self):
        self.ask_to_stop()
        self._thread.join(_PATIENCE)
        assert not self._thread.is_alive()
        return self.latest

    def stop_equal_to(self, chain):
        self.reach(chain.tip)
        last = self.stop()
        assert (last.state, last.gaps) == ("Stopped", [])
        assert_equal(self.store, chain, last.first_slot)
        return last


@contextmanager
def running(store, provider, /, *sources, scope=ALL, endpoints=None, **bounds):
    """Without `endpoints`, `provider` is the HTTP endpoint, with the id `http`."""
    given = {
        "endpoints": endpoints or [{"id": "http", "url": provider.url}],
        "sources": sources,
        "live": QUICK | bounds,
        "processes": 1,
    }
    worker = Running(store, msgspec.convert(given, Settings).live_plan(NETWORK, scope))
    try:
        worker.until(lambda it: it.state == "Running")
        yield worker
    finally:
        worker.stop()


class Launched:
    def __init__(self, process, log_path):
        self.process = process
        self._log_path = log_path

    @property
    def log(self):
        return self._log_path.read_text()

    def says(self, words):
        wait_for(lambda: words in self.log, lambda: self.log)

    def reach(self, store, slot):
        wait_for(lambda: (store.workers.latest().complete_to or 0) >= slot, store.workers.latest)

    def stop(self, number=signal.SIGTERM, status=0):
        self.process.send_signal(number)
        out, _ = self.process.communicate(timeout=_PATIENCE)
        assert self.process.returncode == status and "Traceback" not in self.log, out + self.log
        return out


@contextmanager
def launched(ksp, home, *arguments, settings="", **bounds):
    """`settings` are more lines for ksp.toml."""
    lines = [settings, "processes = 1", "[live]"]
    for name, value in (QUICK | bounds).items():
        lines.append(f"{name} = {value}".replace("'", "").replace(":", " ="))
    (home / "ksp.toml").write_text("\n".join(lines))
    log_path = home / "live.log"
    with log_path.open("w") as log, ksp.start("live", *arguments, stderr=log) as process:
        try:
            live = Launched(process, log_path)
            live.says("Running")
            yield live
        finally:
            process.kill()


def assert_equal(store, chain, first=FIRST):
    assert stored_bytes(store) == true_bytes(chain, first, chain.tip) != []
    verdict = store.coverage.verdict(ALL, SlotRange(first, chain.tip))
    assert (verdict.gaps, verdict.blocks) == ([], len(list(chain.slots(first))))
    assert store.coverage.gaps() == []


def origins(store, slot):
    query = "select distinct endpoint, method, origin from ksp.observations where slot = %s"
    return set(sql(store, query, slot))


def whole_blocks(provider):
    """The slots for which HTTP was asked for every transaction."""
    calls = provider.calls("getBlock")
    return [it.params[0] for it in calls if it.params[1]["transactionDetails"] == "full"]
