import pytest

from ksp_pipeline.backfill.estimate import estimate
from ksp_pipeline.backfill.request import Address, Request
from ksp_pipeline.simulator import FileChain, Provider
from ksp_pipeline.simulator.accounts import BUSY
from ksp_pipeline_tests.building import endpoints, sql
from ksp_pipeline_tests.campaigning import campaign
from ksp_pipeline_tests.captures import DATA, needs_captures
from ksp_pipeline_tests.reading import mentioning

WORK = {
    "range": {"ranges": ["100..140"]},
    "cross-check": {"ranges": ["100..140"], "route": "cross-check"},
    "account": {"ranges": ["100..140"], "accounts": [BUSY]},
    "address": {"addresses": [Address(address=BUSY)]},
    "limit": {"addresses": [Address(address=BUSY, limit=20)]},
}


def cost(store, providers, fields, **settings):
    return estimate(store, endpoints(*providers, **settings), Request(**fields))


@pytest.mark.parametrize("work", WORK)
def test_an_estimate_is_near_what_the_campaign_then_takes(store, provider, second, work):
    fields = dict(WORK[work])
    expected = cost(store, [provider, second], fields)
    assert not (store.campaigns.latest() or store.coverage.asked())
    assert store.activity.totals().transactions == 0
    assert len(provider.calls("getBlock") + provider.calls("getTransaction")) <= 6
    provider.requests.clear()
    progress = campaign(store, [provider, second], *fields.pop("ranges", ()), **fields).progress
    requests = len(provider.requests) + len(second.requests)
    assert expected.transactions == pytest.approx(progress.new_transactions, rel=0.1)
    assert expected.download_bytes == pytest.approx(progress.reply_bytes, rel=0.5)
    assert expected.requests == pytest.approx(requests, abs=25)  # Checks are not counted.


def test_what_is_stored_costs_nothing(store, chain, provider):
    campaign(store, [provider], "100..140")
    assert cost(store, [provider], WORK["range"]).requests == 0
    assert cost(store, [provider], {"signatures": mentioning(chain, BUSY)}).requests == 0
    assert cost(store, [provider], WORK["range"] | {"refetch": True}).requests == 37


def test_the_time_follows_the_tightest_limit(store, provider):
    expected = cost(store, [provider], WORK["range"], requests_per_second=5, concurrency=1000)
    assert (expected.bound_by, expected.seconds) == ("the request limit", pytest.approx(37 / 5))


def test_slots_that_no_endpoint_holds_are_named(store, provider):
    provider.floor = 121
    assert "21 slots stay gaps" in cost(store, [provider], WORK["range"]).notes[0]


@needs_captures
def test_the_disk_estimate_holds_for_a_mainnet_block(store):
    used = """select sum(pg_total_relation_size(oid))::float from pg_class
              where relkind = 'r' and oid >= 16384"""
    with Provider(FileChain([DATA / "blocks/mainnet-361774429.json.zst"])) as provider:
        expected = cost(store, [provider], {"ranges": ["361774429"]})
        store.ensure_partitions([361774429])
        [(before,)] = sql(store, used)
        campaign(store, [provider], "361774429")
    assert expected.disk_bytes == pytest.approx(sql(store, used)[0][0] - before, rel=0.3)
