"""Sources that fail, and each rung of the repair ladder."""

import pytest

from ksp_pipeline.live.plan import KINDS
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.simulator import faults
from ksp_pipeline_tests.building import acquire
from ksp_pipeline_tests.live.running import (
    FIRST,
    NEVER,
    assert_equal,
    origins,
    running,
    source,
    wait_for,
    whole_blocks,
)

GRPC = {"grpc-blocks": "blocks", "grpc-transactions": "transactions"}


def away(worker, chain, provider, protocol="grpc"):
    """The stream carries slots up to 142, misses 144 to 146, and is back for 147."""
    provider.wait_for_subscribers()
    worker.reach(chain.advance(2))
    provider.down(protocol)
    wait_for(lambda: not provider.subscriptions)
    chain.advance(4)
    provider.up(protocol)
    provider.wait_for_subscribers()
    chain.advance(1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_source_is_cut_then_stalled_then_slowed(store, chain, provider, second, kind):
    protocol = KINDS[kind].protocol
    target = "http" if protocol == "http" else f"{protocol}-slot"

    def streams():
        second.wait_for_subscribers(protocol != "http")
        chain.pace(10)
        worker.until(lambda it: it.sources[0].state == "Streaming")
        chain.pace(0)

    with running(store, provider, source(kind, second), stall_timeout=1.5) as worker:
        streams()
        second.down(protocol)
        chain.advance(3)
        down = worker.until(lambda it: it.sources[0].state == "Reconnecting")
        assert (down.state, down.health) == ("Running", "Unhealthy")
        worker.reach(chain.tip)
        second.up(protocol)
        streams()

        stall = second.script(target, faults.Silence())
        chain.pace(5)
        worker.until(lambda it: it.sources[0].error == "stalled")
        stall.cancel()
        streams()

        second.script(target, faults.Stall(0.3))
        chain.advance(8)
        last = worker.stop_equal_to(chain)
    assert last.sources[0].counters.reconnects >= 2
    assert last.counters.gaps_unresolved == 0


@pytest.mark.parametrize("kind", ["ws-blocks", "grpc-transactions"])
def test_a_stream_that_only_pings_is_stalled(store, chain, provider, kind):
    provider.ping_interval = 0.05
    with running(store, provider, source(kind, provider), stall_timeout=1.5) as worker:
        provider.wait_for_subscribers()
        provider.script(f"{KINDS[kind].protocol}-slot", faults.Stall(), times=1)
        chain.pace(5)
        worker.until(lambda it: it.sources[0].error == "stalled")
        worker.until(lambda it: it.sources[0].continuity == "proven")
        chain.pace(0)
        assert worker.stop_equal_to(chain).counters.gaps_repaired


@pytest.mark.parametrize("kind", GRPC)
def test_replay_closes_a_gap(store, chain, provider, kind):
    with running(store, provider, source(kind, provider), repair_delay=NEVER) as worker:
        provider.wait_for_subscribers()
        worker.reach(chain.advance(2))
        provider.down("grpc")
        wait_for(lambda: not provider.subscriptions)
        chain.advance(4)
        provider.up("grpc")
        worker.reach(146)
        chain.advance(1)
        last = worker.stop_equal_to(chain)
    assert provider.calls("Subscribe")[-1].params["from_slot"] == "142"
    assert (last.counters.replays, whole_blocks(provider)) == (1, [])
    assert origins(store, 144) == origins(store, 146) == {(kind, GRPC[kind], "replay")}
    assert origins(store, 147) == {(kind, GRPC[kind], "live")}


@pytest.mark.parametrize("kind", GRPC)
@pytest.mark.parametrize("trouble", ["replays nothing", "out of range", "refused after all", "off"])
def test_what_replay_does_not_bring_comes_over_http(store, chain, provider, kind, trouble):
    if trouble == "replays nothing":
        provider.replay_ignores = [GRPC[kind]]
    elif trouble == "refused after all":
        provider.script("grpc-slot", faults.GrpcError("OUT_OF_RANGE"), on=[144], times=1)
    else:
        provider.replay_window = 2 if trouble == "out of range" else 0
    with running(store, provider, source(kind, provider)) as worker:
        away(worker, chain, provider)
        chain.pace(10)
        worker.until(lambda it: it.sources[0].counters.gaps_repaired)
        chain.pace(0)
        worker.stop_equal_to(chain)
    assert origins(store, 145) == {("http", "getBlock", "repair")}


def test_a_redundant_source_closes_a_gap(store, chain, provider, second):
    sources = source("ws-blocks", provider), source("grpc-blocks", second)
    with running(store, provider, *sources, repair_delay=NEVER) as worker:
        second.wait_for_subscribers()
        away(worker, chain, provider, "ws")
        repaired = worker.until(lambda it: it.sources[0].counters.gaps_repaired)
        assert repaired.sources[0].continuity == "proven"
        worker.stop_equal_to(chain)
    assert (origins(store, 145), whole_blocks(provider)) == (
        {("grpc-blocks", "blocks", "live")},
        [],
    )


def test_http_blocks_close_a_gap(store, chain, provider):
    with running(store, provider, source("ws-blocks", provider)) as worker:
        away(worker, chain, provider, "ws")
        worker.until(lambda it: it.counters.gaps_repaired and it.health == "Healthy")
        worker.stop_equal_to(chain)
    assert origins(store, 145) == {("http", "getBlock", "repair")}


def test_http_transactions_close_a_gap_whose_block_is_refused(store, chain, provider):
    class WhenAskedWhole:
        def __contains__(self, slot):
            return provider.calls("getBlock")[-1].params[1]["transactionDetails"] == "full"

    provider.script("getBlock", faults.RpcError(-32007), on=WhenAskedWhole())
    provider.script("ws-slot", faults.Omit(), on=[145])
    with running(store, provider, source("ws-blocks", provider), repair_tries=1) as worker:
        provider.wait_for_subscribers()
        worker.reach(chain.advance(4))
        chain.advance(3)
        worker.stop_equal_to(chain)
    assert origins(store, 145) == {("http", "getTransaction", "repair")}


@pytest.mark.parametrize("bound", [{"repair_tries": 2}, {"repair_width": 2}])
def test_a_gap_past_the_bounds_stays_on_record(store, chain, provider, bound):
    lost = range(144, 147)
    provider.script("ws-slot", faults.Omit(), on=lost)
    if "repair_tries" in bound:
        provider.script("getBlock", faults.RpcError(-32007), on=lost)
    with running(store, provider, source("ws-blocks", provider), **bound) as worker:
        provider.wait_for_subscribers()
        chain.advance(7)
        left = worker.until(lambda it: it.sources[0].counters.gaps_unresolved and it.gaps)
        assert (left.health, left.sources[0].continuity) == ("Degraded", "unknown")
        assert worker.stop().gaps == [(143, 146)]
    assert store.coverage.gaps() == [(ALL, SlotRange(143, 146))]
    assert min(it.params[0] for it in provider.calls("getBlock")) >= FIRST
    assert "repair_tries" in bound or not whole_blocks(provider)
    provider.heal()
    acquire(store, [provider], 143, 146)
    assert_equal(store, chain)


def test_a_dead_source_never_stalls_another(store, chain, provider, second):
    second.script("ws", faults.Stall())
    second.script("http", faults.Stall())
    sources = [source("grpc-blocks", provider), source("ws-blocks", second)]
    with running(store, provider, *sources, source("http-blocks", second)) as worker:
        provider.wait_for_subscribers()
        chain.advance(12)
        worker.stop_equal_to(chain)


@pytest.mark.parametrize("kind", ["ws-blocks", "grpc-blocks", "grpc-transactions"])
def test_a_malformed_frame_costs_only_the_connection(store, chain, provider, kind):
    provider.script(f"{KINDS[kind].protocol}-slot", faults.Raw(b"\xff" * 300), on=[142], times=1)
    with running(store, provider, source(kind, provider)) as worker:
        provider.wait_for_subscribers()
        chain.advance(6)
        worker.until(lambda it: it.counters.reconnects)
        worker.stop_equal_to(chain)


def test_a_required_source_faults_the_worker_once_its_tries_are_spent(store, chain, provider):
    sources = source("ws-blocks", provider, required=True), source("http-blocks", provider)
    policy = {"initial_delay": 0.05, "max_attempts": 2}
    with running(store, provider, *sources, reconnect=policy) as worker:
        worker.reach(chain.advance(4))
        provider.down("ws")
        last = worker.until(lambda it: not it.alive)
    assert (last.state, last.error, last.sources[0].state) == ("Faulted", "unreachable", "Failed")
    assert last.sources[0].counters.reconnects == 2
    assert_equal(store, chain)
