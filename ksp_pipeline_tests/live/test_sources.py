"""Each kind of source, alone and together."""

import pytest

from ksp_pipeline.live.plan import KINDS
from ksp_pipeline.simulator import Chain, FileChain, Provider, faults, rewrites
from ksp_pipeline_tests.building import block_delivery, sql, stored_bytes
from ksp_pipeline_tests.captures import BLOCK_FILES, needs_captures, real_block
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
from ksp_pipeline_tests.reading import OPERATOR
from ksp_pipeline_tests.reference import block_bytes

CARRYING = ["http-blocks", "ws-blocks", "grpc-blocks", "grpc-transactions"]


@pytest.mark.parametrize("kind", [kind for kind, it in KINDS.items() if it.proves])
def test_a_proving_source_needs_no_repair(store, chain, provider, second, kind):
    with running(store, provider, source(kind, second), repair_delay=NEVER) as worker:
        second.wait_for_subscribers(kind != "http-blocks")
        chain.advance(12)
        worker.until(lambda it: it.sources[0].continuity == "proven" and it.health == "Healthy")
        last = worker.stop_equal_to(chain)
    assert (last.counters.new_entities, last.counters.gaps_detected) == (9 * 6, 0)
    [(endpoint, _, origin)] = origins(store, 150)
    assert (endpoint == "http", origin) == (kind == "grpc-status", "live")
    assert whole_blocks(provider) == []


@pytest.mark.parametrize("kind", ["ws-logs", "helius-transactions"])
def test_a_discovering_source_is_hydrated_and_blocks_prove_it(store, chain, provider, kind):
    held = provider.script("getBlock", faults.Stall())
    with running(store, provider, source(kind, provider)) as worker:
        provider.wait_for_subscribers()
        provider.script("ws-slot", faults.ZeroSignature(), on=[FIRST])
        chain.advance(6)
        named = sum(
            kind != "ws-logs" or it["meta"]["logMessages"] is not None
            for _, _, it in chain.transactions(FIRST)
        )
        hydrated = worker.until(lambda it: it.counters.hydrations_done == named)
        assert (hydrated.complete_to, hydrated.sources[0].continuity) == (FIRST - 1, "unknown")
        held.cancel()
        last = worker.stop_equal_to(chain)
    assert (last.counters.hydrations_asked, last.counters.hydrations_missing) == (named, 0)
    assert ("http", "getTransaction", "live") in origins(store, FIRST)
    assert "1" * 64 not in {it.params[0] for it in provider.calls("getTransaction")}


def test_two_sources_share_a_fetch_and_a_slots_signatures_share_deliveries(store):
    chain = Chain(seed=2, first_slot=100, tip=140, skipped=(), transactions_per_block=100)
    with Provider(chain) as provider:
        sources = source("ws-logs", provider), source("helius-transactions", provider)
        with running(store, provider, *sources, repair_delay=NEVER) as worker:
            provider.wait_for_subscribers(2)
            chain.advance(1)
            worker.until(lambda it: it.counters.new_entities == 100)
        confirmations = 2
        assert len(provider.calls("getTransaction")) <= 100 + confirmations
    assert stored_bytes(store) == block_bytes(chain.block(FIRST))
    assert sql(store, "select count(distinct received_at) from ksp.observations")[0][0] < 50


def test_all_seven_together_store_each_transaction_once(store, chain, provider):
    with running(store, provider, *(source(kind, provider) for kind in KINDS)) as worker:
        provider.wait_for_subscribers(6)
        chain.advance(12)
        worker.until(lambda it: all(source.slot == chain.tip for source in it.sources))
        last = worker.stop_equal_to(chain)
    assert last.counters.new_entities == store.activity.totals().transactions == 9 * 6
    assert sql(store, "select count(*) from ksp.variants") == [(0,)]


@needs_captures
@pytest.mark.parametrize("path", BLOCK_FILES, ids=lambda path: path.name)
def test_a_real_block_through_four_sources_opens_no_case(store, path):
    slot, block = real_block(path)
    chain = FileChain([path], tip=slot - 1)
    with Provider(chain) as provider:
        sources = [source(kind, provider) for kind in CARRYING]
        with running(store, provider, *sources, repair_delay=NEVER) as worker:
            provider.wait_for_subscribers(3)
            chain.advance_to(slot)
            last = worker.until(lambda it: all(each.counters.blocks for each in it.sources))
    assert stored_bytes(store) == block_bytes(block)
    assert sql(store, "select count(*) from ksp.variants") == [(0,)]
    assert (store.activity.totals().open_cases, last.counters.rejected) == (0, 0)
    assert sql(store, "select witnesses from ksp.blocks") == [
        (["grpc-blocks", "grpc-transactions", "http", "ws-blocks"],)
    ]
    direct = sql(store, "select count(*) from ksp.observations where protocol = 'grpc'")[0][0]
    inexpressible = slot in (6, 147078735)
    assert direct == (0 if inexpressible else 2 * len(block["transactions"]))


def test_a_block_that_is_checked_over_http_can_still_conflict(store, chain, provider, second):
    chain.edit(FIRST, lambda block: block.update(rewards=[]))
    second.rewrite(rewrites.changed_fee())
    with running(store, provider, source("grpc-blocks", second), repair_delay=NEVER) as worker:
        second.wait_for_subscribers()
        chain.advance(1)
        assert worker.stop_equal_to(chain).open_cases == 6


@pytest.mark.parametrize("kind", ["grpc-blocks", "grpc-transactions"])
def test_v1_that_looks_like_v0_is_fetched_over_http(store, kind):
    chain = Chain(seed=2, first_slot=100, tip=140, skipped=(), transactions_per_block=40)
    with (
        Provider(chain, v1_config=False) as provider,
        running(store, provider, source(kind, provider), repair_delay=NEVER) as worker,
    ):
        provider.wait_for_subscribers()
        chain.advance(5)
        worker.stop_equal_to(chain)
    query = "select distinct protocol from ksp.observations join ksp.transactions using (signature)"
    assert sql(store, f"{query} where version = '1'") == [("http",)]
    assert ("grpc",) in sql(store, f"{query} where version = '0'")


@pytest.mark.parametrize("meta_first", [False, True])
def test_block_time_may_come_before_or_after_its_transactions(store, chain, provider, meta_first):
    provider.block_meta_first = meta_first
    stream = source("grpc-transactions", provider)
    with running(store, provider, stream, repair_delay=NEVER) as worker:
        provider.wait_for_subscribers()
        chain.advance(6)
        worker.stop_equal_to(chain)
    query = "select slot, index, extract(epoch from block_time) from ksp.transactions order by 1, 2"
    assert sql(store, query) == [
        (slot, index, chain.block(slot)["blockTime"])
        for slot, index, _ in chain.transactions(FIRST)
    ]


def test_block_subscribe_may_send_a_large_frame_omit_a_block_or_repeat_one(store, chain, provider):
    def enlarge(block):
        block["transactions"][0]["meta"]["logMessages"] = ["Program log: " + "x" * 1000] * 20_000

    chain.edit(142, enlarge)
    provider.script("ws-slot", faults.Omit(), on=[144])
    provider.script("ws-slot", faults.Twice(), on=[145])
    provider.script("ws-slot", faults.NullBlock(), on=[147])
    with running(store, provider, source("ws-blocks", provider)) as worker:
        provider.wait_for_subscribers()
        chain.advance(12)
        worker.until(lambda it: it.sources[0].counters.gaps_repaired == 2)
        last = worker.stop_equal_to(chain)
    assert (last.counters.reconnects, last.counters.repeated_observations) == (0, 6)
    assert ("ws-blocks", "blockSubscribe", "live") in origins(store, 142)
    assert origins(store, 144) == origins(store, 147) == {("http", "getBlock", "repair")}


@pytest.mark.parametrize("kind", ["grpc-blocks", "grpc-transactions"])
def test_a_slot_with_fewer_transactions_than_its_count_proves_nothing(
    store, chain, provider, second, kind
):
    second.rewrite(rewrites.too_few_transactions(), on=[142])
    with running(store, provider, source(kind, second)) as worker:
        second.wait_for_subscribers()
        chain.advance(12)
        worker.until(lambda it: it.counters.rejected)
        assert worker.stop_equal_to(chain).open_cases == 0
    assert origins(store, 142) == {("http", "getBlock", "repair")}


@pytest.mark.parametrize("kind", ["grpc-blocks", "grpc-transactions", "grpc-status"])
def test_a_block_that_is_short_over_http_too_opens_one_case(store, chain, provider, kind):
    provider.rewrite(rewrites.too_few_transactions(), on=[142])
    with running(store, provider, source(kind, provider)) as worker:
        provider.wait_for_subscribers()
        chain.advance(12)
        worker.until(lambda it: it.open_cases and it.frontier == chain.tip and not it.lag_slots)
        assert worker.stop().gaps == [(142, 142)]
    assert sql(store, "select subject, slot, status from ksp.cases") == [("block", 142, "open")]
    store.commit([block_delivery(142, chain.block(142))])
    [(whole,)] = sql(store, "select hash from ksp.block_variants where witnesses = '{a}'")
    store.decisions.promote(142, whole, OPERATOR)
    assert_equal(store, chain)


def test_a_conflict_is_not_an_outage(store, chain, provider, second):
    second.rewrite(rewrites.changed_fee(), on=[142])
    second.rewrite(rewrites.unrecorded("costUnits"), on=[144])
    late = second.script("ws-slot", faults.Stall())
    sources = source("grpc-blocks", provider), source("ws-blocks", second)
    with running(store, provider, *sources, repair_delay=NEVER) as worker:
        provider.wait_for_subscribers()
        second.wait_for_subscribers()
        worker.reach(chain.advance(4))
        late.cancel()
        troubled = worker.until(lambda it: it.open_cases == 6 and it.counters.blocks == 6)
        assert (troubled.state, troubled.health) == ("Running", "Degraded")
        chain.advance(3)
        last = worker.stop_equal_to(chain)
    for counters in (last.counters, worker.source("ws-blocks").counters):
        assert counters.unresolved_content_conflict_count == 6
        assert (counters.auto_resolved_conflict_count, counters.canonical_promotion_count) == (6, 0)
    assert worker.source("grpc-blocks").counters.unresolved_content_conflict_count == 0


def test_an_alternative_connects_only_while_the_first_choice_is_down(
    store, chain, provider, second
):
    sources = source("ws-blocks", provider), source("grpc-blocks", second, role="alternative")
    with running(store, provider, *sources) as worker:
        provider.wait_for_subscribers()
        worker.reach(chain.advance(2))
        assert (worker.source("grpc-blocks").state, second.calls("grpc")) == ("Standby", [])
        provider.down("ws")
        second.wait_for_subscribers()
        worker.reach(chain.advance(4))
        provider.up("ws")
        provider.wait_for_subscribers()
        chain.advance(4)
        wait_for(lambda: worker.source("grpc-blocks").state == "Standby")
        worker.stop_equal_to(chain)
    assert ("grpc-blocks", "blocks", "live") in origins(store, 145)
