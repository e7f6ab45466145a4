import asyncio
import json

import pytest
from solana.rpc.websocket_api import SolanaWsClient
from solders.signature import Signature
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from ksp_pipeline.simulator import account_keys, accounts, faults, is_vote, rewrites, signature
from ksp_pipeline_tests.simulator.calls import FULL, request

PARITY = FULL | {"showRewards": True}


@pytest.fixture
def socket(provider):
    with connect(provider.ws_url, proxy=None) as socket:
        yield socket


def call(socket, method, *params):
    socket.send(json.dumps(request(method, *params)))
    return json.loads(socket.recv(30))


def results(socket, count):
    return [json.loads(socket.recv(30))["params"]["result"] for _ in range(count)]


def test_solana_py_follows_blocks_logs_slots_and_a_signature(chain, provider):
    block = chain.block(111)
    awaited = signature(block["transactions"][0])
    logged = sum(not is_vote(each) for each in block["transactions"])

    async def follow():
        async with SolanaWsClient(provider.ws_url) as client:
            await client.block_subscribe(max_supported_transaction_version=1)
            await client.logs_subscribe()
            await client.slot_subscribe()
            await client.signature_subscribe(signature=Signature.from_string(awaited))
            chain.advance()
            return [await client.recv() for _ in range(logged + 3)]

    first, *logs, slot, landed = asyncio.run(follow())
    assert str(first.result.value.block.blockhash) == block["blockhash"]
    assert all(each.result.value.logs for each in logs)
    assert slot.result.slot == landed.result.context.slot == 111


def test_blocks_equal_the_chain_and_stop_on_unsubscribe(chain, provider, socket):
    assert call(socket, "blockSubscribe", "all", PARITY)["result"] == 0
    chain.advance(3)
    blocks = [each["value"]["block"] for each in results(socket, 2)]
    assert blocks == [chain.block(111), chain.block(113)]
    assert call(socket, "blockUnsubscribe", 0)["result"] is True
    assert not provider.subscriptions


def test_helius_filters_on_loaded_addresses_and_keeps_true_indexes(chain, socket):
    call(socket, "transactionSubscribe", {"accountInclude": [accounts.LOADED_ONLY]}, PARITY)
    truth = chain.transactions(111, chain.advance(6))
    wanted = [each for each in truth if accounts.LOADED_ONLY in account_keys(each[2])]
    received = results(socket, len(wanted))
    assert wanted
    assert [(r["slot"], r["transactionIndex"], r["transaction"]) for r in received] == wanted


def test_slots_are_omitted_doubled_and_failed(chain, provider, socket):
    provider.script("ws-slot", faults.Omit(), on=[111])
    provider.script("ws-slot", faults.Twice(), on=[113])
    provider.script("ws-slot", faults.NullBlock(), on=[114])
    provider.rewrite(rewrites.future_version(), on=[115])
    provider.script("ws-slot", faults.Drop(), on=[116])
    call(socket, "blockSubscribe", "all", PARITY)
    chain.advance(6)
    assert [(each["value"]["slot"], each["value"]["err"]) for each in results(socket, 4)] == [
        (113, None),
        (113, None),
        (114, "BlockStoreError"),
        (115, {"UnsupportedTransactionVersion": 2}),
    ]
    with pytest.raises(ConnectionClosedError):
        socket.recv(30)


def test_logs_can_carry_the_zero_signature(chain, provider, socket):
    provider.script("ws-slot", faults.ZeroSignature())
    call(socket, "logsSubscribe", "allWithVotes")
    truth = [signature(each) for each in chain.block(chain.advance())["transactions"]]
    assert [each["value"]["signature"] for each in results(socket, 11)] == ["1" * 64, *truth]


@pytest.mark.parametrize(("fault", "pongs"), [(faults.Stall(), True), (faults.Silence(), False)])
def test_a_stalled_stream_catches_up(chain, provider, socket, fault, pongs):
    rule = provider.script("ws-slot", fault)
    call(socket, "slotSubscribe")
    chain.advance(3)
    while not rule.hits:
        with pytest.raises(TimeoutError):
            socket.recv(0.05)
    assert socket.ping().wait(30 if pongs else 0.1) is pongs
    rule.cancel()
    assert [each["slot"] for each in results(socket, 2)] == [111, 113]


def test_subscriptions_and_connections_can_be_refused_or_cut(provider, socket):
    provider.script("blockSubscribe", faults.RpcError(-32601))
    assert call(socket, "blockSubscribe", "all")["error"]["code"] == -32601
    assert call(socket, "logsSubscribe", {"mentions": []})["error"]["code"] == -32602
    provider.cut()
    with pytest.raises(ConnectionClosedError):
        socket.recv(30)
    provider.script("ws", faults.Http(403))
    with pytest.raises(InvalidStatus, match="403"), connect(provider.ws_url, proxy=None):
        pass
