"""What is changed outside Dagster reaches it through the change feed."""

from ksp_pipeline.defs import keys
from ksp_pipeline.defs.checks import ACQUISITION_COMPLETE, CANONICAL_COMPLETE
from ksp_pipeline.simulator import rewrites, signature
from ksp_pipeline_tests.building import acquire, block_delivery
from ksp_pipeline_tests.defs.running import GREEN, MISSING, RED, key, write_settings


def settle(dagster):
    """A partition that has just changed is left for the next tick."""
    return [it for _ in range(2) for it in dagster.tick("change_feed").run_requests]


def test_whole_partitions_of_the_cli_turn_green_once(dagster, ksp):
    ksp("backfill", "100..124")
    assert not settle(dagster)
    assert [dagster.status(key(it)) for it in (100, 110, 120)] == [GREEN, GREEN, MISSING]
    assert dagster.shown(keys.SLOT_COVERAGE, key(100))["transactions"] == 48
    assert dagster.check(ACQUISITION_COMPLETE).passed
    assert dagster.shown(keys.PROVIDER_QUALITY)["blocks_served"] >= 21
    settle(dagster)
    assert len(dagster.instance.fetch_materializations(keys.SLOT_COVERAGE, 100).records) == 2
    assert not dagster.runs()


def test_a_case_and_its_decision_reach_the_reports_and_the_check(dagster, ksp, second, chain):
    disputed = signature(chain.block(101)["transactions"][0])
    second.rewrite(rewrites.changed_fee(where=rewrites.signed(disputed)))
    assert dagster.run("archive_partition", key(100)).success
    ksp("backfill", "101", "--refetch", "--rpc", "b")
    settle(dagster)
    assert dagster.shown(keys.CONFLICT_CASES)["unresolved_content_conflict_count"] == 1
    assert not dagster.check(CANONICAL_COMPLETE).passed

    ksp("conflicts", "keep", disputed, "--reason", "b is wrong")
    settle(dagster)
    assert dagster.shown(keys.CONFLICT_CASES)["unresolved_content_conflict_count"] == 0
    latest = dagster.shown(keys.RESOLUTION_HISTORY)["latest_entries"][0]
    assert (latest["action"], latest["reason"]) == ("keep", "b is wrong")
    assert dagster.check(CANONICAL_COMPLETE).passed


def test_a_disputed_block_turns_a_green_partition_red(dagster, provider, store, chain):
    acquire(store, [provider], 100, 109)
    settle(dagster)
    assert dagster.status(key(100)) == GREEN
    short = chain.block(102) | {"transactions": chain.block(102)["transactions"][:-1]}
    store.commit([block_delivery(102, short, "b")])

    (request,) = dagster.tick("change_feed").run_requests
    asked = len(provider.calls("getBlock"))
    assert not dagster.run("recheck_partition", request.partition_key).success
    assert dagster.status(key(100)) == RED and len(provider.calls("getBlock")) == asked
    assert not settle(dagster)

    decision = {"target": "102", "action": "keep", "reason": "b lost one"}
    assert dagster.run("decide_case", decision=decision).success
    settle(dagster)
    assert dagster.status(key(100)) == GREEN


def test_a_filtered_pass_never_counts_as_a_full_one(dagster, ksp_home, provider):
    write_settings(ksp_home, provider.url, no_votes=True)
    assert dagster.run("archive_partition", key(100)).success
    settle(dagster)
    assert dagster.status(key(100)) == GREEN
    write_settings(ksp_home, provider.url)
    settle(dagster)
    assert dagster.status(key(100)) == MISSING


def test_a_failure_of_healing_stays_red(dagster, monkeypatch):
    monkeypatch.setattr("ksp_pipeline.defs.acquisition.heal", None)
    assert not dagster.run("archive_partition", key(100)).success
    settle(dagster)
    assert dagster.status(key(100), [keys.SLOT_COVERAGE]) == GREEN
    assert dagster.status(key(100), [keys.CANONICAL_TRANSACTIONS]) == RED
