from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from ksp_pipeline.archive.plain_tables import build_tables
from ksp_pipeline.archive.refresh import refresh
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.simulator import account_keys, accounts
from ksp_pipeline.simulator.shapes import decode
from ksp_pipeline_tests.building import block_delivery, sql
from ksp_pipeline_tests.captures import BLOCK_FILES, needs_captures, real_block
from ksp_pipeline_tests.reading import SLOTS, entries, fill, mentioning, promote, snippet


@needs_captures
@pytest.mark.parametrize(
    "path", [it for it in BLOCK_FILES if "361774429" not in it.name], ids=lambda path: path.name
)
def test_the_rows_of_a_real_block(store, path):
    slot, block = real_block(path)
    store.commit([block_delivery(slot, block)])
    assert build_tables(store, ALL).complete
    held, outer, inner, logs, tokens = [], [], [], [], []
    for entry in block["transactions"]:
        meta, keys, message = entry["meta"], account_keys(entry), decode(entry).message
        for at, key in enumerate(keys):
            balances = meta["preBalances"][at], meta["postBalances"][at]
            held.append((key, at < message.header.num_required_signatures, *balances))
        outer += [
            (keys[it.program_id_index], [keys[at] for at in it.accounts], it.data)
            for it in message.instructions
        ]
        inner += [
            (group["index"], keys[it["programIdIndex"]], it["data"], it.get("stackHeight"))
            for group in meta["innerInstructions"]
            for it in group["instructions"]
        ]
        logs += [(line,) for line in meta["logMessages"]]
        tokens += [
            (keys[it["accountIndex"]], it["mint"], int(it["uiTokenAmount"]["amount"]))
            for it in meta["postTokenBalances"]
        ]

    def rows(columns, source, order=""):
        return sql(store, f"select {columns} from ksp.{source} order by index, position{order}")

    assert rows("account, signer, pre_balance, post_balance", "accounts") == held
    assert rows("program, accounts, data", "instructions where inner_position is null") == outer
    nested = "instructions where inner_position >= 0"
    columns = "position, program, ksp.base58(data), stack_height"
    assert rows(columns, nested, ", inner_position") == inner
    assert rows("message", "logs") == logs
    assert rows("account, mint, amount", "token_balances where moment = 'post'") == tokens
    assert not sql(
        store, "select from ksp.accounts where not writable and pre_balance <> post_balance"
    )
    assert not sql(store, "select from ksp.outcomes where unread <> '{}' or not accounts_complete")


def test_stale_tables_refuse_until_they_are_refreshed(store, chain):
    fill(store, chain)
    with pytest.raises(psycopg.Error, match="not built"):
        sql(store, "select from ksp.logs")
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: build_tables(store, ALL), range(3)))
    assert sql(store, "select count(*) from ksp.outcomes") == [(len(entries(chain)),)]
    assert sql(store, snippet("sql", "ksp.instructions"))
    promote(store, chain, 101, 0, logMessages=["a\0b"], preBalances=[2**64 - 1])
    query = "select message, message_bytes from ksp.logs where message like 'a_b'"
    with pytest.raises(psycopg.Error, match="stale between slots 101 and 101"):
        sql(store, query)
    with psycopg.connect(store.url, options="-c ksp.allow_stale=on") as lenient:
        assert lenient.execute(query).fetchall() == []
    states = "select first_slot, last_slot, state from ksp.derived_coverage order by 1"
    assert sql(store, states)[:2] == [(100, 100, "proven"), (101, 101, "stale")]
    assert [it.transactions for it in refresh(store, "tables")] == [6]
    assert sql(store, query) == [("a\ufffdb", b"a\0b")]
    assert sql(store, "select max(pre_balance) from ksp.accounts") == [(2**64 - 1,)]


def test_fields_that_give_no_rows_are_named(store, chain):
    instruction = {"programIdIndex": 0, "accounts": [], "data": "not base58"}
    token = {"accountIndex": 0, "mint": "\0", "uiTokenAmount": {"amount": "1", "decimals": 0}}
    odd = {
        "innerInstructions": [{"index": 0, "instructions": [instruction]}],
        "preTokenBalances": [token],
        "loadedAddresses": {"writable": ["x" * 9000], "readonly": []},
        "preBalances": ["1"],
    }
    chain.edit(100, lambda it: it["transactions"][0]["meta"].update(odd, logMessages=None))
    fill(store, chain)
    build_tables(store, ALL)
    ((unread, unrecorded),) = sql(
        store, "select unread, unrecorded from ksp.outcomes where (slot, index) = (100, 0)"
    )
    assert (set(unread), unrecorded) == (set(odd), ["logMessages"])


def test_the_commands_keep_one_scope_until_it_is_dropped(ksp, store, chain):
    fill(store, chain, without={140})
    ksp("index", "build", "tables", "100..110", "--account", accounts.BUSY)
    assert "Gaps: 140." in ksp("index", "build", "tables", status=3).stdout
    assert "ksp index drop tables" in ksp("index", "build", "tables", "--no-votes", status=2).stderr
    fill(store, chain, SlotRange(140, 140))
    status = ksp.json("index", "status")
    assert (status["addresses"], status["tables"]["stale"]) == (None, [[140, 140]])
    ksp("index", "refresh")
    found = sql(store, "select signature from ksp.outcomes order by slot, index")
    assert [it for (it,) in found] == mentioning(chain, accounts.BUSY, SLOTS)
    ksp("index", "drop", "tables")
    assert sql(store, "select count(*) from ksp_store.plain_account") == [(0,)]
