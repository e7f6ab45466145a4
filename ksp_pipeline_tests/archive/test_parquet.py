import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from solders.pubkey import Pubkey

from ksp_pipeline.archive.columns import SCHEMA, batches
from ksp_pipeline.archive.parquet import export_parquet
from ksp_pipeline.archive.prune import prune
from ksp_pipeline.archive.selection import select
from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.scope import ALL, Scope
from ksp_pipeline.raw.slots import EVERY_SLOT, SlotRange
from ksp_pipeline.simulator import account_keys, is_vote, signature
from ksp_pipeline.store import pages
from ksp_pipeline.store.facade import Store
from ksp_pipeline_tests.building import block_delivery, loose_delivery, sql, true_bytes
from ksp_pipeline_tests.captures import BLOCK_FILES, needs_captures, real_block
from ksp_pipeline_tests.reading import SLOTS, entries, fill, narrow, promote, snippet
from ksp_pipeline_tests.reference import block_bytes

U64 = 2**64 - 1
TOKEN = {"accountIndex": 1, "mint": "m", "uiTokenAmount": {"amount": str(U64), "decimals": 9}}


def token(**amount):
    return [TOKEN | {"uiTokenAmount": TOKEN["uiTokenAmount"] | amount}]


ODD = [
    *(("fee", "fee", it) for it in ("5", 5.0, -1, 2**64, True, [])),
    *(("logMessages", "logs", it) for it in ("text", [1], [None], {}, [["a"]], [True], 0)),
    *(
        ("preBalances", "pre_balances", it)
        for it in ([2**64], [-1], [1.5], [5.0], [1e16], ["1"], [True], [None], 5)
    ),
    *(
        ("preTokenBalances", "pre_token_balances", it)
        for it in (
            *("", 0, {}, TOKEN, [None], [[]], [{}], [TOKEN | {"mint": 1}]),
            *([TOKEN | {"accountIndex": it}] for it in (256, -1, "1", 1.0, True, None)),
            *(token(amount=it) for it in (5, "", "0x10", "-1", "1e3", " 1", "٣", str(2**64), None)),
            token(decimals=256),
        )
    ),
]


@pytest.fixture
def store(database_url):
    with narrow(database_url) as store:
        yield store


def payloads(folder):
    return pq.read_table(folder)["payload"].to_pylist()


def manifest(folder):
    return json.loads((folder / "_manifest.json").read_text())


def tokens(balances):
    return balances and [
        {
            "account_index": it["accountIndex"],
            "mint": it["mint"],
            "owner": it.get("owner"),
            "program_id": it.get("programId"),
            "amount": int(it["uiTokenAmount"]["amount"]),
            "decimals": it["uiTokenAmount"]["decimals"],
        }
        for it in balances
    ]


@needs_captures
@pytest.mark.parametrize("path", BLOCK_FILES, ids=lambda path: path.name)
def test_every_column_of_a_real_block(store, path, tmp_path):
    slot, block = real_block(path)
    store.commit([block_delivery(slot, block)])
    assert export_parquet(store, SlotRange(slot, slot), ALL, tmp_path).holes.complete
    rows = pq.read_table(tmp_path).to_pylist()
    assert [row.pop("payload") for row in rows] == block_bytes(block)
    for index, (row, entry) in enumerate(zip(rows, block["transactions"], strict=True)):
        meta = entry["meta"]
        assert row.pop("block_time").timestamp() == block["blockTime"]
        assert json.loads(row.pop("error") or "null") == meta["err"]
        assert row == {
            "signature": signature(entry),
            "slot": slot,
            "index": index,
            "version": str(entry["version"]) if "version" in entry else None,
            "vote": is_vote(entry),
            "success": meta["err"] is None,
            "fee": meta["fee"],
            "compute_units": meta.get("computeUnitsConsumed"),
            "cost_units": meta.get("costUnits"),
            "accounts": account_keys(entry),
            "accounts_complete": True,
            "logs": meta["logMessages"],
            "pre_balances": meta["preBalances"],
            "post_balances": meta["postBalances"],
            "pre_token_balances": tokens(meta["preTokenBalances"]),
            "post_token_balances": tokens(meta["postTokenBalances"]),
            "unread": [],
        }


def test_the_documented_readers_get_exact_values(ksp, store, chain, tmp_path, monkeypatch):
    def edit(block):
        first, second = block["transactions"][:2]
        first["meta"].update(fee=U64, logMessages=["a\0b"], preBalances=[2**53 + 1, U64])
        first["meta"].update(preTokenBalances=[TOKEN])
        second["meta"] = None

    chain.edit(100, edit)
    fill(store, chain)
    monkeypatch.chdir(tmp_path)
    assert ksp("export", SLOTS, "--format", "parquet", "-o", "out").stdout == "out\n"
    names = {}
    exec(snippet("python", "duckdb") + snippet("python", 'read_parquet("'), names)
    paid = [it["meta"]["fee"] for it in entries(chain) if it["meta"] and not is_vote(it)]
    assert sum(fees or 0 for _, fees in names["fees"]) == sum(paid)
    assert (names["frame"].fee[0], names["frame"].logs[0]) == (U64, ["a\0b"])
    assert pd.isna(names["frame"].fee[1])
    plain = pd.read_parquet("out")
    assert (int(plain.fee[0]), plain.pre_balances[0].tolist()) == (U64, [2**53 + 1, U64])
    assert plain.pre_token_balances[0][0]["amount"] == U64
    query = "select fee, logs, pre_balances, pre_token_balances[1].amount from 'out/*.parquet'"
    assert duckdb.sql(query).fetchall()[:2] == [
        (U64, ["a\0b"], [2**53 + 1, U64], U64),
        (None, None, None, None),
    ]


def test_an_odd_field_is_named_and_costs_no_other(store, chain, tmp_path):
    """Each lies in a partition of its own, so that none hides behind another's error."""
    sound = entries(chain)
    for at, (key, _, value) in enumerate(ODD):
        odd = sound[at] | {"meta": sound[at]["meta"] | {key: value}}
        store.commit([loose_delivery(10 * at, odd)])
    export_parquet(store, EVERY_SLOT, ALL, tmp_path)
    rows = pq.read_table(tmp_path).to_pylist()
    for row, entry, (key, column, value) in zip(rows, sound, ODD, strict=False):
        assert (row["unread"], row[column]) == ([key], None), value
        assert row["post_token_balances"] == tokens(entry["meta"]["postTokenBalances"])
        assert row["success"] == (entry["meta"]["err"] is None)
    assert len(rows) == len(ODD)
    (page,) = select(store, EVERY_SLOT, ALL)
    for field in SCHEMA:
        (alone,) = batches(page, pa.schema([field]))
        assert alone[field.name].to_pylist() == [row[field.name] for row in rows]


def test_exports_add_up_and_rewrite_only_what_changed(store, chain, tmp_path):
    fill(store, chain, without={133})
    ranges = [SlotRange(100, 114), SlotRange(112, 127), SlotRange(103, 140)]
    with ThreadPoolExecutor(3) as threads:
        done = list(threads.map(lambda it: export_parquet(store, it, ALL, tmp_path), ranges))
    assert [it.holes.gaps for it in done] == [[], [], [(133, 133)]]
    held = manifest(tmp_path)
    assert (held["complete"], held["missing"]) == ([[100, 132], [134, 140]], [[133, 133]])
    fill(store, chain, SlotRange(133, 133))
    expected = true_bytes(chain, *SLOTS)
    expected[0] = promote(store, chain, 100, 0, fee=1).payload
    names = list(held["files"])
    (tmp_path / names[2]).write_bytes(b"damaged")
    assert export_parquet(store, SLOTS, ALL, tmp_path).written == [names[0], names[2], names[3]]
    assert export_parquet(store, SLOTS, ALL, tmp_path).written == []
    assert payloads(tmp_path) == expected
    for name, file in manifest(tmp_path)["files"].items():
        assert hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() == file["sha256"]
    with pytest.raises(UsageError, match="scope is all"):
        export_parquet(store, SLOTS, Scope(no_votes=True), tmp_path)


def test_a_file_outlives_what_the_store_loses(store, chain, tmp_path):
    fill(store, chain)
    out = tmp_path / "out"
    export_parquet(store, SLOTS, ALL, out)
    list(prune(store, tmp_path / "pruned", SlotRange(110, 119)))
    assert export_parquet(store, SLOTS, ALL, out).holes.complete
    assert export_parquet(store, SLOTS, ALL, tmp_path / "new").holes.pruned == [(110, 118)]
    sql(store, "delete from ksp_store.segment where slot = 131")
    promote(store, chain, 130, 0, fee=1)
    assert export_parquet(store, SLOTS, ALL, out).holes.short == [(131, 131)]
    assert payloads(out) == true_bytes(chain, *SLOTS)


@pytest.mark.parametrize("scope", [ALL, Scope(no_votes=True)], ids=lambda it: it.id)
def test_row_groups_from_several_processes_make_one_file(
    database_url, chain, tmp_path, monkeypatch, scope
):
    monkeypatch.setattr(pages, "_PAGE_MEMBERS", 1)
    with Store(database_url, "simnet") as store:
        fill(store, chain, without={133})
        done = export_parquet(store, SLOTS, scope, tmp_path, processes=2)
        whole = [it for page in select(store, SLOTS, scope) for it in batches(page)]
    ((name, file),) = done.files.items()
    assert (done.holes.gaps, file.transactions) == ([(133, 133)], sum(map(len, whole)))
    assert hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() == file.sha256
    assert pq.read_metadata(tmp_path / name).num_row_groups > 20
    rows = pa.Table.from_batches(whole).to_pylist()
    assert pq.read_table(tmp_path).to_pylist() == rows
    # DuckDB has a reader of its own, and skips row groups by their statistics.
    columns = "signature", "accounts", "logs", "post_token_balances", "payload"
    query = f"select {', '.join(columns)} from '{tmp_path / name}' where slot > 120"
    assert duckdb.sql(query).fetchall() == [
        itemgetter(*columns)(it) for it in rows if it["slot"] > 120
    ]


def test_a_scope_that_keeps_nothing_gives_a_readable_file(store, chain, tmp_path):
    fill(store, chain)
    done = export_parquet(store, SLOTS, Scope.of(accounts=[str(Pubkey.new_unique())]), tmp_path)
    assert done.holes.complete and done.written
    assert payloads(tmp_path) == duckdb.sql(f"from '{tmp_path}/*.parquet'").fetchall() == []
