"""Other people's clients and encoders, and a second KSP, against the endpoint."""

import asyncio
import json

import pytest
from solana.rpc.async_api import AsyncClient
from solders.pubkey import Pubkey
from solders.signature import Signature

from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.simulator import GENESIS_HASH, account_keys, signature
from ksp_pipeline.simulator.protobuf import transaction_info
from ksp_pipeline.store.facade import Store
from ksp_pipeline_tests.building import acquire, block_delivery, stored_bytes, true_bytes
from ksp_pipeline_tests.captures import BLOCK_FILES, DATA, needs_captures, real_block
from ksp_pipeline_tests.conftest import fresh_database
from ksp_pipeline_tests.desk.serving import WHOLE
from ksp_pipeline_tests.fixtures import NETWORK, Command
from ksp_pipeline_tests.peers import needs_peers, run_node
from ksp_pipeline_tests.reading import entries, fill, mentioning
from ksp_pipeline_tests.reference import block_bytes

MAINNET = DATA / "blocks" / "mainnet-361774429.json.zst"


@pytest.fixture(params=["simulated", pytest.param("mainnet", marks=needs_captures)])
def served(request, store, chain):
    """The slot of the one block that is stored, and the block."""
    slot, block = real_block(MAINNET) if request.param == "mainnet" else (107, chain.block(107))
    store.bind(GENESIS_HASH)
    store.commit([block_delivery(slot, block)])
    return slot, block


def payer_history(block):
    payer = account_keys(block["transactions"][-1])[0]
    found = [signature(it) for it in block["transactions"] if payer in account_keys(it)]
    return payer, found[::-1]


def test_solana_py(desk, served):
    slot, block = served
    signatures = [*map(signature, block["transactions"])]
    last = Signature.from_string(signatures[-1])
    payer, history = payer_history(block)

    async def read():
        async with AsyncClient(desk.url, timeout=120) as client:
            assert await client.is_connected()
            assert str((await client.get_genesis_hash()).value) == GENESIS_HASH
            assert (await client.get_slot()).value == slot
            assert (await client.get_first_available_block()).value == slot
            assert (await client.get_blocks(slot, slot + 9)).value == [slot]
            assert (await client.get_block_time(slot)).value == block["blockTime"]
            for encoding in ("json", "base64"):
                options = {"encoding": encoding, "max_supported_transaction_version": 1}
                found = (await client.get_block(slot, **options)).value
                assert [
                    str(it.transaction.signatures[0]) for it in found.transactions
                ] == signatures
                one = (await client.get_transaction(last, **options)).value
                assert one.transaction.meta.fee == block["transactions"][-1]["meta"]["fee"]
            (status,) = (await client.get_signature_statuses([last], True)).value
            assert status.slot == slot
            listed = (await client.get_signatures_for_address(Pubkey.from_string(payer))).value
            assert [str(it.signature) for it in listed] == history

    asyncio.run(read())


@needs_peers
def test_the_official_javascript_clients(desk, served):
    slot, block = served
    payer, history = payer_history(block)
    signatures = [*map(signature, block["transactions"])]
    script = """
        const {url, slot, payer, last} = given, options = {maxSupportedTransactionVersion: 1};
        const kit = require("@solana/kit").createSolanaRpc(url);
        const web3 = require("@solana/web3.js"), old = new web3.Connection(url, "finalized");
        const first = (it) => it.transaction.signatures[0];
        const named = (listed) => listed.map((it) => it.signature);
        const at = BigInt(slot), json = {...options, encoding: "json"};
        return [{
            genesis: await kit.getGenesisHash().send(),
            slots: [await kit.getSlot().send(), await kit.getFirstAvailableBlock().send(),
                    ...await kit.getBlocks(at).send(),
                    (await kit.getSignatureStatuses([last]).send()).value[0].slot].map(Number),
            time: Number(await kit.getBlockTime(at).send()),
            block: (await kit.getBlock(at, json).send()).transactions.map(first),
            one: first(await kit.getTransaction(last, json).send()),
            history: named(await kit.getSignaturesForAddress(payer).send()),
        }, {
            genesis: await old.getGenesisHash(),
            slots: [await old.getSlot(), await old.getFirstAvailableBlock(),
                    ...await old.getBlocks(slot), (await old.getSignatureStatus(last)).value.slot],
            time: await old.getBlockTime(slot),
            block: (await old.getBlock(slot, options)).transactions.map(first),
            one: first((await old.getTransactions([last, last], options))[1]),
            history: named(await old.getSignaturesForAddress(new web3.PublicKey(payer))),
        }];
    """
    expected = {
        "genesis": GENESIS_HASH,
        "slots": [slot] * 4,
        "time": block["blockTime"],
        "block": signatures,
        "one": signatures[-1],
        "history": history,
    }
    given = {"url": desk.url, "slot": slot, "payer": payer, "last": signatures[-1]}
    assert run_node(script, given) == [expected, expected]


@needs_peers
@needs_captures
def test_real_blocks_in_base64_are_the_captures_and_in_json_are_agaves(store, desk):
    """Triton's package holds Agave's own encoder."""
    blocks = dict(map(real_block, BLOCK_FILES))
    store.commit([block_delivery(slot, block) for slot, block in blocks.items()])
    script = """
        const {txEncode} = require("@triton-one/yellowstone-grpc");
        return given.map((hex) => txEncode.encode_raw(Buffer.from(hex, "hex"), 3, 1, true));
    """
    for slot, block in blocks.items():
        assert desk.result("getBlock", slot, WHOLE) == block
        spelled = desk.result("getBlock", slot, WHOLE | {"encoding": "json"})["transactions"]
        infos = [transaction_info(it, 0).SerializeToString().hex() for it in block["transactions"]]
        agaves = [json.loads(text)["transaction"] for text in run_node(script, infos)]
        assert spelled == [
            entry | {"transaction": it}
            for entry, it in zip(block["transactions"], agaves, strict=True)
        ]


@pytest.fixture
def second(cluster):
    with fresh_database(cluster) as url, Store(url, NETWORK) as store:
        yield store


def test_a_second_ksp_gets_the_same_bytes_to_a_range_that_ends_in_a_skip(
    store, chain, provider, desk, second
):
    assert acquire(store, [provider], 105, 119).acquisition_complete
    done = Command(second.url)("backfill", "105..119", "--rpc", desk.url)
    assert done.stdout.startswith("Complete")
    assert stored_bytes(second) == true_bytes(chain, 105, 119)
    for slot in chain.slots(107, 121):
        assert second.detail(slot).variants[0].hash == store.detail(slot).variants[0].hash


@needs_captures
def test_a_second_ksp_gets_a_real_blocks_bytes(store, desk, second):
    slot, block = real_block(MAINNET)
    store.bind(GENESIS_HASH)
    store.commit([block_delivery(slot, block)])
    assert acquire(second, [desk], slot, slot).acquisition_complete
    assert stored_bytes(second) == block_bytes(block)


def test_a_second_ksp_inherits_a_gap_as_a_gap(store, chain, desk, second):
    store.bind(GENESIS_HASH)
    fill(store, chain, without={110})
    assert acquire(second, [desk], 100, 140).gaps == [SlotRange(110, 110)]
    assert [it.false_skips for it in second.activity.provider_quality()] == [0]


def test_a_second_ksp_fills_an_account_scope_from_history(store, chain, desk, second):
    store.bind(GENESIS_HASH)
    fill(store, chain)
    account = account_keys(entries(chain)[0])[0]
    Command(second.url)("backfill", "100..140", "--account", account, "--rpc", desk.url)
    expected = mentioning(chain, account)
    assert stored_bytes(second) == [
        store.reads.transaction(bytes(Signature.from_string(it))).content.payload for it in expected
    ]
    assert not second.coverage.unsettled(Scope.of(accounts=[account]), SlotRange(100, 140))
