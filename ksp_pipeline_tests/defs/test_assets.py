import pyarrow.parquet
from dagster import Definitions

from ksp_pipeline.defs import keys
from ksp_pipeline.defs.checks import ACQUISITION_COMPLETE, CANONICAL_COMPLETE
from ksp_pipeline.defs.definitions import defs
from ksp_pipeline.simulator import accounts, faults, is_vote, rewrites, signature
from ksp_pipeline_tests.building import acquire, sql, stored_bytes, true_bytes
from ksp_pipeline_tests.defs.running import GREEN, MISSING, RED, failure_of, key, write_settings


def test_the_definitions_load_and_nothing_that_downloads_starts_by_itself():
    Definitions.validate_loadable(defs)
    stopped = {
        it.name for it in [*defs.sensors, *defs.schedules] if it.default_status.name == "STOPPED"
    }
    assert stopped == {"live_worker", "finished_partitions", "retention"}


def test_a_partition_is_fetched_and_proven_with_a_skip_at_its_edge(dagster, store, chain):
    assert dagster.run("archive_partition", key(110)).success
    assert dagster.status(key(110)) == GREEN and dagster.status(key(120)) == MISSING
    assert stored_bytes(store) == true_bytes(chain, 110, 119)
    shown = dagster.shown(keys.RAW_TRANSACTIONS, key(110))
    assert (shown["transactions"], shown["blocks"], shown["skipped_slots"]) == (54, 9, 1)
    assert shown["gaps"] == "none" and shown["reply_bytes"] and shown["transactions_per_second"]
    assert dagster.check(ACQUISITION_COMPLETE).passed and dagster.check(CANONICAL_COMPLETE).passed
    assert sql(store, "select count(*) from ksp_store.heartbeat") == [(0,)]


def test_a_partition_with_a_gap_never_looks_complete(dagster, provider, chain, store):
    rule = provider.script("getBlock", faults.RpcError(-32007), on=[103])
    assert "Gaps (1 of its slots): 103" in failure_of(dagster.run("archive_partition", key(100)))
    assert dagster.status(key(100)) == RED
    assert not dagster.check(ACQUISITION_COMPLETE).passed
    for asset in (*keys.PROVEN, keys.PARQUET_ARCHIVE, keys.ADDRESS_INDEX, keys.PLAIN_TABLES):
        assert "103" in failure_of(dagster.materialize(asset, key(100)))
    dagster.tick("change_feed")
    assert dagster.status(key(100)) == RED

    rule.cancel()
    assert dagster.materialize(keys.SLOT_COVERAGE, key(100)).success
    assert stored_bytes(store) == true_bytes(chain, 100, 109)
    dagster.tick("change_feed")
    assert dagster.status(key(100)) == GREEN


def test_the_partition_at_the_tip_is_not_complete_and_asks_for_no_future_slot(dagster, store):
    assert "only reached slot 140" in failure_of(dagster.run("archive_partition", key(140)))
    assert dagster.status(key(140)) == RED
    assert not store.coverage.gaps()


def test_healing_promotes_and_a_conflict_only_warns(dagster, provider, second, chain, store):
    poor, disputed = map(signature, chain.block(101)["transactions"][:2])
    provider.rewrite(rewrites.unrecorded("logMessages", where=rewrites.signed(poor, disputed)))
    provider.rewrite(rewrites.changed_fee(where=rewrites.signed(disputed)))
    assert dagster.run("archive_partition", key(100)).success
    assert dagster.status(key(100)) == GREEN
    shown = dagster.shown(keys.CANONICAL_TRANSACTIONS, key(100))
    assert (shown["healed"], shown["open_cases"]) == (1, 1)
    warning = dagster.check(CANONICAL_COMPLETE)
    assert not warning.passed and warning.severity.name == "WARN"
    assert warning.metadata["canonical_promotion_count"].value == 1

    for asset in (keys.CONFLICT_CASES, keys.RESOLUTION_HISTORY, keys.PROVIDER_QUALITY):
        assert dagster.materialize(asset).success
    assert [it["target"] for it in dagster.shown(keys.CONFLICT_CASES)["first_open_cases"]] == [
        disputed
    ]
    assert dagster.shown(keys.RESOLUTION_HISTORY)["canonical_promotion_count"] == 1
    scores = {it["endpoint"]: it for it in dagster.shown(keys.PROVIDER_QUALITY)["by_endpoint"]}
    assert scores.keys() == {"a", "b"} and scores["a"]["less_complete"] == 1


def test_an_account_scope_pays_for_no_block(dagster, ksp_home, provider, store):
    write_settings(ksp_home, provider.url, accounts=[accounts.TOKEN_PROGRAM])
    assert dagster.run("archive_partition", key(100)).success
    shown = dagster.shown(keys.SLOT_COVERAGE, key(100))
    assert shown["attested_slots"] == 10 and shown["transactions"] == len(stored_bytes(store)) > 0
    assert not [
        it for it in provider.calls("getBlock") if it.params[1]["transactionDetails"] == "full"
    ]


def test_the_derived_assets_are_built_and_follow_a_promotion(dagster, provider, store, chain):
    poor = signature(next(it for it in chain.block(101)["transactions"] if not is_vote(it)))
    rule = provider.rewrite(rewrites.unrecorded("logMessages", where=rewrites.signed(poor)))
    assert dagster.run("archive_partition", key(100)).success
    for asset in (keys.ADDRESS_INDEX, keys.PLAIN_TABLES, keys.PARQUET_ARCHIVE):
        assert dagster.materialize(asset, key(100)).success
    table = pyarrow.parquet.read_table(dagster.shown(keys.PARQUET_ARCHIVE, key(100))["path"])
    assert table.num_rows == 48
    assert not dagster.tick("stale_indexes").run_requests
    lines = sql(store, "select count(*) from ksp.logs")

    rule.cancel()
    acquire(store, [provider], 101, 101, refetch=True)
    assert dagster.tick("stale_indexes").run_requests
    assert dagster.run("refresh_indexes").success
    assert sql(store, "select count(*) from ksp.logs") > lines
    assert not dagster.tick("stale_indexes").run_requests


def test_the_inventory_says_what_each_endpoint_can_do(dagster, provider, second):
    provider.floor = 110
    second.down()
    result = dagster.run("examine_endpoints")
    assert [it.passed for it in result.get_asset_check_evaluations()] == [False]
    working, broken = dagster.shown(keys.ENDPOINT_INVENTORY)["inventory"]
    assert (working["id"], working["network"], working["history from"]) == ("a", "simnet", "110")
    assert broken["state"] == "FAILED" and broken["problem"] != "-"
