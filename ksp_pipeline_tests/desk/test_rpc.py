import copy
import json
from base64 import b64encode

import pytest
from solders.hash import Hash
from solders.instruction import Instruction
from solders.keypair import Keypair
from solders.pubkey import Pubkey
from solders.transaction import Transaction

from ksp_pipeline.archive.address_index import build_address_index
from ksp_pipeline.archive.prune import prune
from ksp_pipeline.desk.app import MAX_REQUEST_BYTES
from ksp_pipeline.desk.rpc.endpoint import MAX_BATCH, MAX_NESTING
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.raw.wire import signature_text
from ksp_pipeline.simulator import GENESIS_HASH, account_keys, is_vote, signature
from ksp_pipeline_tests.building import block_delivery, loose_delivery
from ksp_pipeline_tests.desk.serving import WHOLE, serving
from ksp_pipeline_tests.editing import OMIT, RICH, edited
from ksp_pipeline_tests.reading import OPERATOR, entries, fill, mentioning, narrow, promote

UNKNOWN = signature_text(bytes(range(64)))
MEMO_PROGRAM = "MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr"
VOTE_PROGRAM = "Vote111111111111111111111111111111111111111"


def test_blocks_and_slots_are_the_chains(store, chain, desk):
    fill(store, chain)
    store.bind(GENESIS_HASH)
    assert desk.result("getGenesisHash") == GENESIS_HASH
    assert (desk.result("getFirstAvailableBlock"), desk.result("getSlot")) == (100, 140)
    assert desk.result("getBlocks", 100) == list(chain.slots())
    assert desk.result("getBlocks", 104, 107, {"commitment": "confirmed"}) == [104, 107]
    assert desk.result("getBlocks", 139, 2**64 - 1) == [139, 140]
    assert desk.result("getBlocks", 141, 150) == []
    for slot in chain.slots():
        assert desk.result("getBlock", slot, WHOLE) == chain.block(slot)
    block = chain.block(107)
    assert desk.result("getBlockTime", 107) == block["blockTime"]
    header = {key: it for key, it in block.items() if key not in ("transactions", "rewards")}
    assert desk.result("getBlock", 107, {"transactionDetails": "none", "rewards": False}) == header
    listed = desk.result("getBlock", 107, {"transactionDetails": "signatures"})
    assert listed["signatures"] == [*map(signature, block["transactions"])]
    bare = desk.result("getBlock", 107, WHOLE | {"rewards": False})
    assert bare["transactions"] == [
        edited({"meta.rewards": None}, it) for it in block["transactions"]
    ]


def test_a_transaction_is_its_canonical_and_follows_a_promotion(store, chain, desk):
    fill(store, chain)
    block = chain.block(110)
    entry = block["transactions"][2]
    place = {"slot": 110, "blockTime": block["blockTime"], "transactionIndex": 2}
    assert desk.result("getTransaction", signature(entry), WHOLE) == entry | place
    promote(store, chain, 110, 2, fee=1)
    assert desk.result("getTransaction", signature(entry), WHOLE)["meta"]["fee"] == 1
    assert desk.result("getBlock", 110, WHOLE)["transactions"][2]["meta"]["fee"] == 1
    assert desk.result("getTransaction", UNKNOWN) is None


def test_versions_are_refused_and_hidden_as_agave_does(store, chain, desk):
    fill(store, chain)
    by_version = {it["version"]: signature(it) for it in entries(chain)}
    assert "version" not in desk.result("getTransaction", by_version["legacy"], "base64")
    assert desk.code("getTransaction", by_version[0]) == -32015
    only_v0 = {"maxSupportedTransactionVersion": 0}
    assert desk.result("getTransaction", by_version[0], only_v0)["version"] == 0
    assert desk.code("getTransaction", by_version[1], only_v0) == -32015
    slot = desk.result("getTransaction", by_version[1], WHOLE)["slot"]
    assert desk.code("getBlock", slot, only_v0) == -32015


@pytest.mark.parametrize(
    "changes",
    [
        {"meta.logMessages": ["a\0b", '"},"version":0}'], "meta.fee": 2**53 + 1},
        {"meta": None, "version": OMIT, "transactionIndex": OMIT},
        {"meta": {"a": 1, "transactionIndex": 5}, "version": OMIT, "transactionIndex": OMIT},
        {"meta": OMIT},
    ],
)
def test_odd_contents_come_back_exactly(store, desk, changes):
    entry = edited(changes)
    store.commit([loose_delivery(7, entry)])
    expected = entry | {"slot": 7, "blockTime": None}
    assert desk.result("getTransaction", signature(RICH), WHOLE) == expected
    spelled = desk.result("getTransaction", signature(RICH), WHOLE | {"encoding": "json"})
    assert spelled | {"transaction": entry["transaction"]} == expected


def test_only_a_proven_skip_is_called_one(store, chain, desk):
    fill(store, chain, without={107, 130})
    assert desk.code("getBlock", 119) == desk.code("getBlockTime", 120) == -32007
    # Slots 105 and 106 were skipped, but the block that proves it is missing.
    for slot in (105, 106, 107, 130, 141, 2**64 - 1):
        assert desk.code("getBlock", slot) == desk.code("getBlockTime", slot) == -32004
    assert desk.code("getBlocks", 125, 135) == desk.code("getBlocks", 100) == -32004
    assert desk.result("getBlocks", 118, 121) == [118, 121]
    assert desk.code("getBlock", 50) == desk.code("getBlocks", 50, 101) == -32001


def test_a_filtered_block_is_not_served_as_whole(store, chain, desk):
    fill(store, chain, scope=Scope(no_votes=True))
    slot = next(it for it in chain.slots() if any(map(is_vote, chain.block(it)["transactions"])))
    assert desk.code("getBlock", slot, WHOLE) == -32014
    assert desk.code("getBlock", slot, {"transactionDetails": "signatures"}) == -32014
    assert desk.result("getBlockTime", slot) == chain.block(slot)["blockTime"]
    assert desk.code("getSignaturesForAddress", VOTE_PROGRAM) == -32019


def test_a_disputed_block_waits_for_its_decision(store, chain, desk):
    fill(store, chain)
    short = copy.deepcopy(chain.block(110))
    dropped = signature(short["transactions"].pop())
    store.commit([block_delivery(110, short, "b")])
    assert desk.code("getBlock", 110, WHOLE) == desk.code("getBlocks", 100) == -32004
    assert desk.code("getTransaction", dropped, WHOLE) == -32004
    store.decisions.promote(110, store.detail(110).variants[1].hash.hex(), OPERATOR)
    assert desk.result("getBlock", 110, WHOLE) == short
    assert desk.result("getTransaction", dropped, WHOLE) is None


def test_pruned_slots_are_cleaned_up_and_history_starts_after_them(database_url, chain, tmp_path):
    with narrow(database_url) as store, serving(store) as desk:
        fill(store, chain)
        assert [it.refusal for it in prune(store, tmp_path, SlotRange(100, 109))] == [None]
        assert desk.code("getBlock", 101) == desk.code("getBlocks", 100, 115) == -32001
        assert desk.result("getFirstAvailableBlock") == 110
        listed = [it["signature"] for it in desk.result("getSignaturesForAddress", VOTE_PROGRAM)]
        assert listed == mentioning(chain, VOTE_PROGRAM, SlotRange(110, 140))[::-1]
        assert "This slot was pruned" in desk.get("/block/101").text
        assert "10 pruned" in desk.get("/").text


def test_a_memo_is_listed_with_its_length(store, chain, desk):
    payer, program = Keypair.from_seed(bytes(32)), Pubkey.from_string(MEMO_PROGRAM)
    memos = [Instruction(program, data, []) for data in ("é\0".encode(), b"\xff")]
    signed = Transaction.new_signed_with_payer(memos, payer.pubkey(), [payer], Hash.default())
    entry = RICH | {"transaction": [b64encode(bytes(signed)).decode(), "base64"]}
    store.commit([block_delivery(100, chain.block(100) | {"transactions": [entry]})])
    (found,) = desk.result("getSignaturesForAddress", MEMO_PROGRAM)
    assert (found["memo"], found["err"]) == ("[3] é\0; [1] (unparseable)", RICH["meta"]["err"])


def test_statuses(store, chain, desk):
    fill(store, chain)
    failed = next(it for it in entries(chain) if it["meta"]["err"])
    passed = next(it for it in entries(chain) if not it["meta"]["err"])
    asked = [signature(failed), UNKNOWN, signature(passed)]
    reply = desk.result("getSignatureStatuses", asked, {"searchTransactionHistory": True})
    assert reply["context"] == {"slot": 140}
    first, second, third = reply["value"]
    assert (first["err"], first["status"]) == (failed["meta"]["err"], failed["meta"]["status"])
    assert second is None
    assert (third["err"], third["confirmationStatus"]) == (None, "finalized")


def test_address_history_pages_and_never_crosses_a_gap(store, chain, desk):
    fill(store, chain, without={110})
    build_address_index(store)
    newest_first = mentioning(chain, VOTE_PROGRAM)[::-1]

    def page(**options):
        return [
            it["signature"] for it in desk.result("getSignaturesForAddress", VOTE_PROGRAM, options)
        ]

    assert page(limit=5) == newest_first[:5]
    assert page(before=newest_first[4], until=newest_first[9]) == newest_first[5:9]
    assert desk.code("getSignaturesForAddress", VOTE_PROGRAM) == -32019
    assert desk.code("getSignaturesForAddress", VOTE_PROGRAM, {"before": UNKNOWN}) == -32020
    fill(store, chain)
    assert page() == newest_first


def test_an_archive_without_blocks_does_not_claim_older_history(store, chain, desk):
    entry = chain.block(130)["transactions"][0]
    scope, slots = Scope.of(accounts=account_keys(entry)[:1]), SlotRange(130, 130)
    store.coverage.ask(scope, slots)
    store.commit([loose_delivery(130, entry)])
    store.coverage.attest(scope, slots)
    assert desk.result("getFirstAvailableBlock") == 130
    (found,) = desk.result("getSignaturesForAddress", account_keys(entry)[0])
    assert found["signature"] == signature(entry)


def test_bad_calls_get_agaves_codes(store, chain, desk):
    fill(store, chain, SlotRange(100, 101))
    assert desk.code("sendTransaction", "x") == -32601
    assert desk.code("getSlot", {"minContextSlot": 2**64}) == -32016
    for call in [
        ("getBlock",),
        ("getBlock", -1),
        ("getBlock", "100"),
        ("getBlock", 100, {"commitment": "processed"}),
        ("getBlock", 100, {"encoding": "jsonParsed"}),
        ("getBlock", 100, {"transactionDetails": "accounts"}),
        ("getTransaction", "not\0base58"),
        ("getSignatureStatuses", [UNKNOWN] * 257),
        ("getSignaturesForAddress", "x"),
        ("getSignaturesForAddress", VOTE_PROGRAM, {"limit": 1001}),
        ("getHealth", 1),
    ]:
        assert desk.code(*call) == -32602, call
    store.coverage.ask(Scope(), SlotRange(0, 600_000))
    assert desk.code("getBlocks", 0, 600_000) == -32602
    for body, code in [(b"", -32700), (b"\xff{", -32700), (b"[]", -32600), (b'{"id":1}', -32600)]:
        assert desk.post("/rpc", content=body).json()["error"]["code"] == code
    assert desk.get("/rpc").status_code == 405


def test_a_batch_answers_each_call_but_notifications(desk):
    call = {"jsonrpc": "2.0", "method": "getHealth"}
    batch = [call | {"id": "a"}, call, 1, call | {"id": 2**64 - 1, "method": "x"}]
    first, second, third = desk.post("/rpc", json=batch).json()
    assert first == {"jsonrpc": "2.0", "result": "ok", "id": "a"}
    assert (second["error"]["code"], second["id"]) == (-32600, None)
    assert (third["error"]["code"], third["id"]) == (-32601, 2**64 - 1)
    assert desk.post("/rpc", json=[call]).content == b""


def test_limits_on_size_batches_and_nesting(desk):
    call = {"jsonrpc": "2.0", "id": 1, "method": "getSlot"}
    full = json.dumps(call).encode().ljust(MAX_REQUEST_BYTES)
    assert desk.post("/rpc", content=full).json()["result"] == 0
    assert desk.post("/rpc", content=full + b" ").status_code == 413
    assert desk.post("/rpc", content=iter([full, b" "])).status_code == 413

    assert len(desk.post("/rpc", json=[call] * MAX_BATCH).json()) == MAX_BATCH
    refusal = desk.post("/rpc", json=[call] * (MAX_BATCH + 1)).json()["error"]
    assert refusal["code"] == -32600 and str(MAX_BATCH) in refusal["message"]

    def nested(levels):
        inner = "[" * (levels - 3) + "]" * (levels - 3)
        body = json.dumps(call | {"params": [{"unknown": None}]}).replace("null", inner)
        return desk.post("/rpc", content=body).json()

    assert nested(MAX_NESTING)["result"] == 0
    for levels in (MAX_NESTING + 1, 100_000):
        assert "nested" in nested(levels)["error"]["message"]
