import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from solana.rpc.async_api import AsyncClient
from solders.pubkey import Pubkey

from ksp_pipeline.simulator import Provider, account_keys, accounts, faults, rewrites, signature
from ksp_pipeline_tests.simulator.calls import FULL, error_code, post, request, result


def test_solana_py_reads_every_method(chain, provider):
    async def read():
        async with AsyncClient(provider.url) as client:
            assert str((await client.get_genesis_hash()).value) == chain.genesis_hash
            assert (await client.get_slot()).value == 110
            assert (await client.get_blocks(102, 106)).value == [102, 105, 106]
            assert (await client.get_first_available_block()).value == 100
            assert (await client.get_version()).value.solana_core
            assert (await client.get_block_time(100)).value == chain.block(100)["blockTime"]
            for slot in chain.slots():
                block = (await client.get_block(slot, "base64", 1)).value
                assert len(block.transactions) == 10
                assert all(all(t.transaction.verify_with_results()) for t in block.transactions)
            busy = Pubkey.from_string(accounts.BUSY)
            [newest] = (await client.get_signatures_for_address(busy, limit=1)).value
            found = (await client.get_transaction(newest.signature, "base64", None, 1)).value
            assert found.slot == newest.slot
            assert found.transaction.transaction.signatures[0] == newest.signature

    asyncio.run(read())


def test_get_block_honours_its_options(chain, provider):
    block = chain.block(100)
    assert result(provider, "getBlock", 100, FULL) == block
    bare = result(provider, "getBlock", 100, FULL | {"rewards": False})
    assert "rewards" not in bare and bare["transactions"][0]["meta"]["rewards"] is None
    listed = result(provider, "getBlock", 100, {"transactionDetails": "signatures"})
    assert listed["signatures"] == [signature(each) for each in block["transactions"]]
    header = result(provider, "getBlock", 100, {"transactionDetails": "none"})
    assert header.keys() == block.keys() - {"transactions"}


@pytest.mark.parametrize(
    ("params", "code"),
    [
        ([99, FULL], -32001),
        ([111, FULL], -32004),
        ([103, FULL], -32007),
        ([100, {"encoding": "base64"}], -32015),
        ([100, FULL | {"commitment": "processed"}], -32602),
        (["a slot"], -32602),
    ],
)
def test_get_block_fails_as_agave_does(provider, params, code):
    assert error_code(provider, "getBlock", *params) == code


def test_address_history_pages_between_its_cursors(chain, provider):
    key = accounts.LOADED_ONLY
    truth = [signature(t) for _, _, t in chain.transactions() if key in account_keys(t)][::-1]

    def page(**config):
        return [e["signature"] for e in result(provider, "getSignaturesForAddress", key, config)]

    assert len(truth) > 6 and page() == truth
    assert page(before=truth[1], limit=2) == truth[2:4]
    assert page(before=truth[0], until=truth[5]) == truth[1:5]
    assert error_code(provider, "getSignaturesForAddress", key, {"before": "1" * 64}) == -32020


def test_a_transaction_is_found_only_between_the_floor_and_the_tip(chain, provider):
    old, new = (signature(chain.block(slot)["transactions"][3]) for slot in (100, 111))
    assert result(provider, "getTransaction", old, FULL)["transactionIndex"] == 3
    assert result(provider, "getTransaction", new, FULL) is None
    chain.advance()
    provider.floor, provider.unlisted = 108, {109}
    assert result(provider, "getTransaction", old, FULL) is None
    assert result(provider, "getTransaction", new, FULL)["slot"] == 111
    assert result(provider, "getBlocks", 0, 500) == [108, 110, 111]


def test_rules_apply_in_order_to_their_slots_and_run_out(chain, provider):
    provider.script("getBlock", faults.RpcError(-32004, "secret"), on=[101], times=1)
    null = provider.script("getBlock", faults.NULL, on=[101])
    assert result(provider, "getBlock", 100, FULL) == chain.block(100)
    assert post(provider.url, "getBlock", 101, FULL).json()["error"]["message"] == "secret"
    assert result(provider, "getBlock", 101, FULL) is None
    null.cancel()
    assert result(provider, "getBlock", 101, FULL) == chain.block(101)
    assert [call.params[0] for call in provider.calls("getBlock")] == [100, 101, 101, 101]


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (faults.HTML, ValueError),
        (faults.CutOff(), ValueError),
        (faults.Http(500), httpx.HTTPStatusError),
        (faults.Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"), httpx.RemoteProtocolError),
        (faults.Drop(), httpx.RemoteProtocolError),
        (faults.Stall(), httpx.ReadTimeout),
    ],
)
def test_a_broken_reply_reaches_the_client(provider, fault, error):
    provider.script("http", fault, times=1)
    timeout = 0.1 if error is httpx.ReadTimeout else 30
    with pytest.raises(error):
        post(provider.url, "getSlot", timeout=timeout).raise_for_status().json()
    assert result(provider, "getSlot") == 110


def test_token_gzip_and_rate_limit(chain):
    token = {"X-Key": "secret"}
    with Provider(chain, required_headers=token, gzip=True) as provider:
        assert post(provider.url, "getSlot").status_code == 401
        assert post(provider.url, "getSlot", headers=token).headers["Content-Encoding"] == "gzip"
        provider.rate_limit = 2
        replies = [post(provider.url, "getSlot", headers=token) for _ in range(10)]
        refused = [reply for reply in replies if reply.status_code == 429]
        assert replies[1].is_success and len(refused) == provider.throttled > 0
        assert refused[0].headers["Retry-After"] == "1"


def test_peak_concurrency_counts_the_requests_in_flight(provider):
    url, stall = provider.url, provider.script("http", faults.Stall())
    with ThreadPoolExecutor(3) as threads:
        replies = [threads.submit(post, url, "getSlot") for _ in range(3)]
        while stall.hits < 3:
            threading.Event().wait(0.01)
        provider.heal()
    assert [reply.result().json()["result"] for reply in replies] == [110] * 3
    assert provider.peak_concurrency == 3


def test_rewrites_change_one_providers_copy(chain, provider):
    truth = chain.block(100)["transactions"]
    provider.rewrite(rewrites.changed_fee(where=rewrites.signed(signature(truth[0]))))
    provider.rewrite(rewrites.unrecorded("blockTime", "logMessages", "costUnits"), on=[100])
    provider.rewrite(rewrites.too_few_transactions(2), on=[100])
    provider.rewrite(rewrites.future_version(), on=[101])
    block = result(provider, "getBlock", 100, FULL)
    first, second = (each["meta"] for each in block["transactions"][:2])
    assert (first["fee"], second["fee"]) == (truth[0]["meta"]["fee"] + 1, truth[1]["meta"]["fee"])
    assert block["blockTime"] is first["logMessages"] is None and "costUnits" not in first
    assert len(block["transactions"]) == 8
    assert error_code(provider, "getBlock", 101, FULL) == -32015
    provider.heal()
    assert result(provider, "getBlock", 100, FULL)["transactions"] == truth


def test_a_provider_goes_down_comes_back_and_leaves_no_thread(chain):
    before = set(threading.enumerate())
    with httpx.Client(trust_env=False) as client, Provider(chain) as provider:
        provider.down("http")
        with pytest.raises(httpx.ConnectError):
            result(provider, "getSlot")
        provider.up()
        batch = client.post(provider.url, json=[request("getSlot"), request("getHealth")]).json()
        assert [reply["result"] for reply in batch] == [110, "ok"]
    assert set(threading.enumerate()) <= before
