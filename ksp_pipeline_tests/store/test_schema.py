import shutil
from contextlib import suppress

import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from solders.signature import Signature

from ksp_pipeline.errors import StoreError, StoreUnavailable, UsageError, WrongNetwork
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.simulator import signature
from ksp_pipeline.store.database import Database
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.migrations import FOLDER, migrate
from ksp_pipeline_tests.building import block_delivery, loose_delivery, sql, stored_bytes
from ksp_pipeline_tests.editing import RICH, edited
from ksp_pipeline_tests.reference import canonical_bytes


def test_a_later_migration_applies_once_and_then_this_code_is_refused(store, tmp_path):
    shutil.copytree(FOLDER, tmp_path / "sql")
    (tmp_path / "sql" / "9999_later.sql").write_text("create table later ()")
    with Database(store.url).connect() as connection:
        migrate(connection, tmp_path / "sql")
        migrate(connection, tmp_path / "sql")
    with pytest.raises(StoreError, match="newer than this KSP"):
        Store(store.url)


def test_the_network_and_width_are_fixed_by_the_first_acquisition(database_url):
    Store(database_url, "devnet").close()
    with Store(database_url, "simnet", 500) as store:
        store.bind("first")
        assert store.partition_width == 500
        with pytest.raises(WrongNetwork):
            store.bind("second")
    with Store(database_url) as store:
        assert (store.network, store.genesis_hash, store.partition_width) == (
            "simnet",
            "first",
            500,
        )
    for arguments, cause in [(("mainnet",), "network is simnet"), ((None, 1), "width is 500")]:
        with pytest.raises(UsageError, match=cause):
            Store(database_url, *arguments)


@pytest.mark.parametrize(
    ("url", "error"),
    [
        ("postgresql://me:SECRET@127.0.0.1:1/db", StoreUnavailable),
        ("mysql://me:SECRET@here", UsageError),
    ],
)
def test_a_bad_database_url_is_not_repeated(url, error):
    with pytest.raises(error) as raised:
        Store(url)
    assert "SECRET" not in str(raised.value) and raised.value.__suppress_context__


def test_a_restart_of_postgres_goes_unnoticed_once_it_is_back(own_cluster, chain):
    with Store(own_cluster.url(), "simnet") as store:
        store.commit([block_delivery(100, chain.block(100))])
        own_cluster.stop()
        with pytest.raises(StoreUnavailable):
            store.activity.totals()
        own_cluster.start()
        assert store.activity.totals().blocks == 1


def test_nul_and_every_u64_survive(store):
    entry = edited(
        {
            "meta.logMessages": ["a\0b"],
            "meta.fee": 2**64 - 1,
            "meta.computeUnitsConsumed": 2**53 + 1,
        }
    )
    store.commit([loose_delivery(10, entry, block_time=86_400)])
    assert stored_bytes(store) == [canonical_bytes(entry)]
    columns = """signature, slot, index, extract(epoch from block_time), version, success, fee,
                 compute_units"""
    for source in ("ksp.transactions", f"ksp.transaction('{signature(RICH)}')"):
        (row,) = sql(store, f"select {columns} from {source}")
        assert row == (signature(RICH), 10, 0, 86_400, "legacy", False, 2**64 - 1, 2**53 + 1)
    assert sql(store, "select * from ksp.transaction(%s)", str(Signature.default())) == []


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 64), st.binary(min_size=64, max_size=64))
def test_base58_in_sql_agrees_with_solders(store, zeros, raw):
    raw = bytes(zeros) + raw[zeros:]
    text = str(Signature(raw))
    assert sql(store, "select ksp.base58(%s), ksp.unbase58(%s)", raw, text) == [(text, raw)]


def test_the_coverage_views_tell_stored_skipped_and_missing_apart(store, chain):
    store.coverage.ask(ALL, SlotRange(103, 109))
    store.commit([block_delivery(slot, chain.block(slot)) for slot in (103, 107, 108)])
    assert sql(store, "select first_slot, last_slot, state from ksp.coverage order by 1") == [
        (103, 103, "proven"),
        (104, 104, "gap"),
        (105, 108, "proven"),
        (109, 109, "gap"),
    ]
    states = [state for (state,) in sql(store, "select state from ksp.slots order by slot")]
    assert states == ["stored", "gap", "skipped", "skipped", "stored", "stored", "gap"]


@pytest.mark.parametrize(
    "statement", ["update {} set reason = ''", "delete from {}", "truncate {}"]
)
def test_history_is_append_only(store, statement):
    with pytest.raises(psycopg.Error, match="append-only"):
        sql(store, statement.format("ksp_store.history"))


def test_a_reader_needs_rights_on_the_views_alone(store, chain, cluster):
    block = chain.block(100)
    store.coverage.ask(ALL, SlotRange(100, 101))
    store.commit([block_delivery(100, block)])
    with psycopg.connect(cluster.url(), autocommit=True) as admin:
        admin.execute("drop role if exists analyst; create role analyst login")
    sql(
        store,
        "grant usage on schema ksp to analyst; grant select on all tables in schema ksp to analyst",
    )
    with psycopg.connect(store.url, user="analyst", autocommit=True) as reader:
        views = reader.execute("select viewname from pg_views where schemaname = 'ksp'").fetchall()
        for (view,) in views:
            # Opt-in views raise their own error until they are built.
            with suppress(psycopg.errors.RaiseException):
                reader.execute(f"select * from ksp.{view}").fetchall()
        found = reader.execute(
            "select slot from ksp.transaction(%s)", (signature(block["transactions"][0]),)
        )
        assert found.fetchall() == [(100,)]
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            reader.execute("select * from ksp_store.archive")
