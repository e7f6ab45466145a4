"""Filters, and the roles of endpoints."""

import msgspec
import pytest

from ksp_pipeline.errors import UsageError
from ksp_pipeline.live.plan import KINDS
from ksp_pipeline.raw.scope import ALL, Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.settings import Settings
from ksp_pipeline.simulator import account_keys, accounts, faults, is_vote
from ksp_pipeline_tests.building import acquire, sql, stored_bytes
from ksp_pipeline_tests.fixtures import NETWORK
from ksp_pipeline_tests.live.running import (
    FIRST,
    NEVER,
    assert_equal,
    running,
    source,
    whole_blocks,
)
from ksp_pipeline_tests.reference import canonical_bytes

TWO_ACCOUNTS = Scope.of(accounts=[accounts.BUSY, accounts.LOADED_ONLY])


def matching(chain, scope):
    return [
        canonical_bytes(it, index)
        for _, index, it in chain.transactions(FIRST)
        if not (scope.no_votes and is_vote(it))
        and (not scope.accounts or scope.accounts.intersection(account_keys(it)))
    ]


def assert_scoped(store, chain, scope, attested):
    slots = SlotRange(FIRST, chain.tip)
    assert stored_bytes(store) == matching(chain, scope) != []
    verdict = store.coverage.verdict(scope, slots)
    assert (verdict.gaps, verdict.attested) == ([], [slots] if attested else [])
    assert store.coverage.unsettled(ALL, slots) != []


@pytest.mark.parametrize("kind", KINDS)
def test_an_account_scope_never_reads_a_whole_block(store, chain, provider, kind):
    with running(store, provider, source(kind, provider), scope=TWO_ACCOUNTS) as worker:
        provider.wait_for_subscribers(kind != "http-blocks")
        provider.script("ws-slot", faults.Omit(), on=[146, 147])
        provider.script("grpc-slot", faults.Omit(), on=[146, 147])
        worker.reach(chain.advance(12))
        last = worker.stop()
    assert_scoped(store, chain, TWO_ACCOUNTS, attested=True)
    assert (whole_blocks(provider), last.counters.gaps_detected) == ([], 0)
    subscriptions = [it for it in provider.requests if it.method.endswith("Subscribe")]
    for request in subscriptions:
        if request.method != "slotSubscribe" and "ping" not in request.params:
            assert any(key in str(request.params) for key in TWO_ACCOUNTS.accounts)
    assert accounts.BUSY not in str(worker.snapshots)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "http-blocks"])
def test_a_filtered_stream_stores_without_waiting_for_history(store, chain, provider, kind):
    stream = source(kind, provider)
    with running(store, provider, stream, scope=TWO_ACCOUNTS, repair_delay=NEVER) as worker:
        provider.wait_for_subscribers(2 if kind.startswith("ws") else 1)
        chain.advance(12)
        wanted = matching(chain, TWO_ACCOUNTS)
        last = worker.until(lambda it: it.counters.new_entities == len(wanted))
    assert (stored_bytes(store), last.complete_to) == (wanted, FIRST - 1)


@pytest.mark.parametrize("scope", [Scope(no_votes=True), TWO_ACCOUNTS], ids=["no-votes", "proof"])
def test_blocks_prove_a_scope_and_widening_doubles_nothing(store, chain, provider, scope):
    sources = [source(kind, provider) for kind in KINDS]
    with running(store, provider, *sources, scope=scope, proof=True) as worker:
        provider.wait_for_subscribers(7 if scope.accounts else 6)
        chain.advance(12)
        worker.until(lambda it: all(source.slot == chain.tip for source in it.sources))
        worker.reach(chain.tip)
    assert_scoped(store, chain, scope, attested=False)
    acquire(store, [provider], FIRST, chain.tip)
    assert_equal(store, chain)
    assert sql(store, "select count(*) from ksp.variants") == [(0,)]


def planned(*roles, **settings):
    endpoints = [
        {"id": role, "url": f"http://127.0.0.1:1/{role}", "roles": [role]} for role in roles
    ]
    plan = msgspec.convert({"endpoints": endpoints, **settings}, Settings).live_plan(NETWORK)
    return [it.id for it in plan.feeds[0].polled], [it.id for it in plan.endpoints]


def test_roles_choose_the_endpoints():
    assert planned("backfill", "live", "hydration") == (["live"], ["hydration"])
    assert planned("backfill", "live") == (["live"], ["live"])
    assert planned("hydration", sources=["ws-logs=ws://127.0.0.1:1"]) == ([], ["hydration"])
    assert planned("backfill", "live", rpc=["backfill"]) == (["backfill"], ["backfill"])
    with pytest.raises(UsageError, match="has the role live"):
        planned("backfill", "hydration")


def test_one_endpoint_is_polled_and_another_repairs(store, chain, provider, second):
    second.script("getBlock", faults.RpcError(-32007), on=[145])
    endpoints = [
        {"id": "polled", "url": second.url, "roles": ["live"]},
        {"id": "repairing", "url": provider.url, "roles": ["hydration"]},
    ]
    with running(store, provider, endpoints=endpoints, repair_delay=1) as worker:
        worker.until(lambda it: it.sources[0].counters.signals)
        chain.advance(7)
        worker.stop_equal_to(chain)
    query = "select distinct slot from ksp.observations where endpoint = 'repairing'"
    assert sql(store, query) == [(145,)]
