from concurrent.futures import ThreadPoolExecutor

import pytest

from ksp_pipeline.backfill.campaign import run_campaign
from ksp_pipeline.backfill.request import Request
from ksp_pipeline.backfill.sampling import open_pool
from ksp_pipeline.errors import UsageError
from ksp_pipeline.simulator import GENESIS_HASH, faults, rewrites
from ksp_pipeline.transport.pool import Pool
from ksp_pipeline_tests.building import endpoints, stored_bytes, true_bytes
from ksp_pipeline_tests.campaigning import campaign, until, whole_blocks


def test_failover_follows_the_named_order_and_moves_on_only_after_a_failure(
    store, provider, second
):
    second.script("getBlock", faults.RpcError(-32009), on=[110])
    result = campaign(store, [provider, second], "100..140", route="failover", endpoints=["b", "a"])
    assert result.complete and whole_blocks(provider) == [110]


def test_nothing_waits_for_a_throttled_endpoint_while_another_idles(store, chain, provider, second):
    provider.script("getBlock", faults.Http(429, retry_after=3_000))
    assert campaign(store, [provider, second], "100..140").complete
    assert whole_blocks(second) == list(chain.slots()) and len(whole_blocks(provider)) <= 3


def test_a_high_rate_limit_brings_the_connections_to_reach_it(provider):
    limits = [{}, {"requests_per_second": 400}, {"requests_per_second": 400, "concurrency": 5}]
    assert [endpoints(provider, **it)[0].concurrency for it in limits] == [32, 100, 5]


def test_a_spread_gives_a_pruned_node_only_the_slots_that_it_holds(store, chain, provider, second):
    second.floor = 121
    provider.latency = second.latency = 0.02
    assert campaign(store, [provider, second], "100..140", route="spread").complete
    assert min(whole_blocks(second)) >= 121
    assert sorted(whole_blocks(provider) + whole_blocks(second)) == list(chain.slots())


def test_a_spread_follows_capacity(store, provider, second):
    slow, fast = endpoints(provider, requests_per_second=1)[0], endpoints(provider, second)[1]
    assert run_campaign(
        store, [slow, fast], Request(ranges=["100..140"], route="spread"), "r"
    ).complete
    assert len(whole_blocks(second)) > 2 * len(whole_blocks(provider))


def test_a_cross_check_takes_every_block_from_each_and_only_once(store, chain, provider, second):
    for _ in range(2):
        result = campaign(store, [provider, second], "100..140", route="cross-check")
        assert result.complete and result.verdicts[0].single_witness_blocks == 0
    assert whole_blocks(provider) == whole_blocks(second) == list(chain.slots())
    assert stored_bytes(store) == true_bytes(chain, 100, 140)


def test_a_cross_check_exposes_a_short_block_and_a_changed_fee(store, provider, second):
    provider.rewrite(rewrites.too_few_transactions(), on=[110])
    second.rewrite(rewrites.changed_fee(), on=[111])
    result = campaign(store, [provider, second], "100..115", route="cross-check")
    [verdict] = result.verdicts
    assert (result.state, verdict.disputed_slots, verdict.open_cases) == ("incomplete", [110], 7)


def test_a_cross_check_with_too_few_witnesses_is_incomplete(store, provider, second):
    second.floor = 110
    result = campaign(store, [provider, second], "107..115", route="cross-check")
    assert (result.state, result.gaps) == ("incomplete", [])
    assert "fewer than 2 witnesses (3): 107..109" in result.shortfalls[0]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"route": "cross-check"}, "2 witnesses need as many endpoints"),
        ({"endpoints": ["z"]}, "'z' is none of these ids: a"),
        ({"endpoints": ["http://127.0.0.1/secret"]}, "given as a URL is none"),
    ],
)
def test_a_route_that_cannot_be_met_is_refused(store, provider, fields, cause):
    with pytest.raises(UsageError, match=cause):
        campaign(store, [provider], "100", **fields)
    assert not provider.requests and not store.campaigns.latest()


def test_a_backfill_leaves_connections_free_for_live(store, provider):
    chosen, throttle = endpoints(provider, concurrency=4), store.throttle(live=True)
    live = Pool(chosen, throttle, "simnet", GENESIS_HASH)
    live.call("getSlot", [], int)
    stall = provider.script("getBlock", faults.Stall())
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(
            campaign, store, [provider], "100..140", settings={"concurrency": 4}
        )
        until(lambda: stall.hits == 3)
        assert live.call("getSlot", [], int).value == 140
        assert stall.hits == 3
        stall.cancel()
        assert running.result().complete
    live.close()
    throttle.close()


def test_live_goes_before_a_backfill_that_has_used_up_the_rate(store, provider):
    chosen, throttle = endpoints(provider, requests_per_second=5), store.throttle(live=True)
    live = Pool(chosen, throttle, "simnet", GENESIS_HASH, {"a": 0})
    with ThreadPoolExecutor(30) as threads, open_pool(store, chosen) as bulk:
        bulk.check()
        for _ in range(30):
            threads.submit(bulk.call, "getBlock", [100, {"transactionDetails": "none"}], dict)
        until(lambda: provider.calls("getBlock"))
        live.call("getSlot", [], int)
        assert len(provider.calls("getBlock")) < 20
    live.close()
    throttle.close()
