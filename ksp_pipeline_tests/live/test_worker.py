"""The worker's life: the Store going away, stops, the lock and the network check."""

import os
import threading
import time
from itertools import pairwise

import msgspec
import psutil
import psycopg
import pytest

from ksp_pipeline.simulator import Chain, Provider, accounts, faults
from ksp_pipeline.store.database import LOCKS
from ksp_pipeline.store.facade import Store
from ksp_pipeline_tests.building import acquire, sql, stored_bytes, true_bytes
from ksp_pipeline_tests.fixtures import NETWORK, Command
from ksp_pipeline_tests.live.running import (
    FIRST,
    NEVER,
    assert_equal,
    launched,
    running,
    source,
    wait_for,
)

OUTAGE_SECONDS = 30 if os.environ.get("KSP_TEST_SLOW") else 3
WAITING_WRITERS = "select pid from pg_locks where locktype = 'advisory' and not granted"


def megabytes(process):
    return sum(it.memory_info().rss for it in (process, *process.children())) / 1e6


def ingest_processes():
    children = (it.as_dict(["cmdline", "pid"]) for it in psutil.Process().children())
    return [it["pid"] for it in children if "ingest.worker" in str(it["cmdline"])]


def test_postgres_stops_in_mid_stream(own_cluster, ksp_home):
    """The real command, so that its memory is not mixed with the simulator's."""
    chain = Chain(seed=3, first_slot=100, tip=140, transactions_per_block=6)
    for slot in chain.slots(FIRST, 1_000):
        chain.edit(slot, lambda block: block.update(padding="x" * 1_000_000))
    ksp = Command(own_cluster.url())
    with Provider(chain) as provider, Store(own_cluster.url(), NETWORK) as store:
        sources = [f"--source=ws-blocks={provider.ws_url}"]
        sources += [f"--source=grpc-transactions={provider.grpc_url}", "--source=http-blocks"]
        bounds = {"queue_bytes": 2 << 20, "stall_timeout": 20}
        with launched(ksp, ksp_home, "--rpc", provider.url, *sources, **bounds) as live:
            provider.wait_for_subscribers(2)
            chain.pace(2)
            live.reach(store, FIRST + 1)
            own_cluster.stop()
            live.says("Running, Blocked: waiting for the Store")
            before = megabytes(psutil.Process(live.process.pid))
            chain.advance(60)
            time.sleep(OUTAGE_SECONDS)
            assert megabytes(psutil.Process(live.process.pid)) - before < 40
            own_cluster.start()
            live.reach(store, chain.tip)
            wait_for(lambda: store.workers.latest().health == "Healthy", store.workers.latest)
            live.reach(store, chain.pace(0))
            live.stop()
        assert store.workers.latest().counters.gaps_unresolved == 0
        assert_equal(store, chain)


def test_the_worker_faults_when_the_stores_budget_is_spent(own_cluster, chain, provider):
    policy = {"initial_delay": 0.05, "max_attempts": 3}
    with Store(own_cluster.url(), NETWORK) as store:
        with running(store, provider, store=policy) as worker:
            worker.reach(chain.advance(4))
            own_cluster.stop()
            last = worker.until(lambda it: not it.alive)
        assert (last.state, last.health, last.error) == (
            "Faulted",
            "Unhealthy",
            "store_unavailable",
        )
        own_cluster.start()
        assert_equal(store, chain)


def test_a_slow_store_is_waited_for_in_a_bounded_queue(store, chain, provider):
    stream = source("ws-blocks", provider)
    with running(store, provider, stream, queue_bytes=3 << 20, repair_delay=NEVER) as worker:
        provider.wait_for_subscribers()
        with psycopg.connect(store.url) as holder:
            holder.execute("select pg_advisory_xact_lock(%s, %s)", (LOCKS, FIRST))
            chain.advance(40)
            full = worker.until(lambda it: it.sources[0].queued_bytes == 3 << 20)
            later = worker.until(lambda it: it.sequence > full.sequence + 10)
            assert later.counters.signals < 10
        last = worker.stop_equal_to(chain)
    assert max(it.queued_bytes for each in worker.snapshots for it in each.sources) == 3 << 20
    assert (last.counters.gaps_detected, last.counters.reconnects) == (0, 0)


def test_a_disk_that_is_nearly_full_shows_as_blocked(store, chain, provider, monkeypatch):
    with running(store, provider) as worker:
        with monkeypatch.context() as patch:
            patch.setattr("shutil.disk_usage", lambda _: (1 << 40, 1 << 40, 0))
            assert "nearly full" in worker.until(lambda it: it.health == "Blocked").activity
        chain.advance(2)
        worker.until(lambda it: it.health == "Healthy")
        worker.stop_equal_to(chain)


@pytest.mark.parametrize("during", ["fetch", "hydration", "repair", "write"])
def test_a_stop_is_bounded_and_leaves_what_is_missing_on_record(store, chain, provider, during):
    kinds = {"fetch": "http-blocks", "hydration": "grpc-status"}
    stream = source(kinds.get(during, "ws-blocks"), provider)
    threads = set(threading.enumerate())
    delay = 0.2 if during == "repair" else NEVER
    with (
        psycopg.connect(store.url) as holder,
        running(store, provider, stream, drain_timeout=0.3, repair_delay=delay) as worker,
    ):
        provider.wait_for_subscribers(during != "fetch")
        worker.reach(chain.advance(4))
        hung = [provider.script(it, faults.Stall()) for it in ("getBlock", "getTransaction")]
        if during == "repair":
            provider.script("ws-slot", faults.Omit(), on=[145])
        elif during == "write":
            holder.execute("select pg_advisory_xact_lock(%s, 145)", (LOCKS,))
        chain.advance(2)
        wait_for(lambda: any(it.hits for it in hung) or sql(store, WAITING_WRITERS))
        assert worker.stop() == worker.stop()
    assert (worker.latest.state, store.workers.latest().state) == ("Stopped", "Stopped")
    provider.heal()
    wait_for(lambda: not [it for it in {*threading.enumerate()} - threads if "ksp" in it.name])
    assert ingest_processes() == []

    with running(store, provider) as worker:
        worker.reach(chain.advance(4))
    [(_, gap)] = store.coverage.gaps()
    assert gap in [(145, 145), (145, 146)]
    acquire(store, [provider], *gap)
    assert_equal(store, chain)


def test_a_stop_drains_what_was_admitted(store, chain, provider):
    stream = source("ws-blocks", provider)
    with running(store, provider, stream, drain_timeout=60, repair_delay=NEVER) as worker:
        provider.wait_for_subscribers()
        with psycopg.connect(store.url) as holder:
            holder.execute("select pg_advisory_xact_lock(%s, %s)", (LOCKS, FIRST))
            chain.advance(6)
            worker.until(lambda it: it.sources[0].slot == chain.tip)
            worker.ask_to_stop()
            worker.until(lambda it: it.state == "Stopping")
        assert worker.stop().complete_to == chain.tip
    assert_equal(store, chain)


def test_snapshots_count_up(store, chain, provider):
    with running(store, provider, source("ws-blocks", provider)) as worker:
        provider.wait_for_subscribers()
        for _ in range(3):
            worker.reach(chain.advance(2))
        last = worker.stop_equal_to(chain)
    assert store.workers.latest() == last
    assert 0 < last.commit_seconds_p50 <= last.commit_seconds_p99
    for earlier, later in pairwise(worker.snapshots):
        assert earlier.sequence <= later.sequence
        counts = (msgspec.structs.astuple(it.counters) for it in (earlier, later))
        assert all(a <= b for a, b in zip(*counts, strict=True))
    assert sql(store, "select state, complete_to from ksp.worker") == [("Stopped", chain.tip)]


def test_a_lost_process_is_replaced(store, chain, provider):
    with running(store, provider, source("ws-blocks", provider), repair_delay=NEVER) as worker:
        provider.wait_for_subscribers()
        with psycopg.connect(store.url) as holder:
            holder.execute("select pg_advisory_xact_lock(%s, %s)", (LOCKS, FIRST))
            chain.advance(6)
            wait_for(lambda: sql(store, WAITING_WRITERS))
            [child] = ingest_processes()
            psutil.Process(child).kill()
        worker.stop_equal_to(chain)


@pytest.mark.parametrize("kind", ["ws-blocks", "grpc-blocks", "grpc-transactions", "ws-logs"])
def test_a_stream_from_another_network_stores_nothing(store, chain, provider, kind):
    other = Chain(seed=9, first_slot=100, tip=140, skipped=(), genesis_hash=accounts.named("other"))
    code = "unconfirmed" if kind == "ws-logs" else "wrong_network"
    with (
        Provider(other) as stranger,
        running(store, provider, source(kind, stranger), stall_timeout=1) as worker,
    ):
        stranger.wait_for_subscribers()
        chain.advance(2)
        other.advance(2)
        worker.until(lambda it: it.sources[0].error == code)
        assert worker.stop_equal_to(chain).sources[0].counters.full_material == 0


def test_a_stream_far_ahead_on_another_network_does_not_move_the_frontier(store, chain, provider):
    other = Chain(seed=9, first_slot=5_000, slots_per_second=5)
    with (
        Provider(other) as stranger,
        running(store, provider, source("grpc-blocks", stranger), stall_timeout=1) as worker,
    ):
        chain.advance(4)
        worker.until(lambda it: it.sources[0].error == "unconfirmed")
        assert worker.stop_equal_to(chain).tip == chain.tip
    assert stored_bytes(store) == true_bytes(chain, FIRST, 144)
