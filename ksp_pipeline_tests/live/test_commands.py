"""`ksp live`, `ksp watch` and the worker in `ksp status`, as processes."""

import signal

import pytest

from ksp_pipeline.simulator import Chain, Provider, accounts, faults, signature
from ksp_pipeline_tests.building import sql, stored_bytes
from ksp_pipeline_tests.live.running import FIRST, assert_equal, launched, wait_for
from ksp_pipeline_tests.reference import block_bytes
from ksp_pipeline_tests.transport.streams import SECRET


def test_only_one_worker_runs_and_a_killed_one_leaves_the_time_between_as_a_gap(
    ksp, ksp_home, store, chain, provider
):
    with launched(ksp, ksp_home, "--rpc", provider.url) as live:
        live.reach(store, chain.advance(4))
        refused = ksp("live", "--rpc", provider.url, status=1)
        assert "another live worker is running" in refused.stderr
        shown = ksp("status").stdout
        assert "Running, Healthy" in shown and "http-blocks: Streaming" in shown
        live.process.kill()
    wait_for(lambda: not store.workers.latest().alive)
    assert "Faulted (lost)" in ksp("status").stdout

    chain.advance(8)
    with launched(ksp, ksp_home, "--rpc", provider.url) as live:
        live.reach(store, chain.advance(3))
        assert "slots 153..155 complete" in live.stop(signal.SIGINT)
    status = ksp.json("status")
    assert (status["gaps"], status["worker"]["state"]) == ([[145, 152]], "Stopped")
    ksp("repair", "--rpc", provider.url)
    assert_equal(store, chain)


def test_a_gap_that_is_left_gives_status_3(ksp, ksp_home, store, chain, provider):
    provider.script("getBlock", faults.RpcError(-32009), on=[142])
    with launched(ksp, ksp_home, "--rpc", provider.url, repair_tries=1) as live:
        chain.advance(6)
        live.says("a gap in slots 142")
        assert "Gaps: 142" in live.stop(status=3)


def test_no_secret_is_shown_or_stored(ksp, ksp_home, store, chain, provider):
    provider.required_headers = {"x-token": SECRET}
    ksp.environment |= {"KSP_X_TOKEN": SECRET, "KEY": SECRET}
    tail = "/${KEY}?api-key=${KEY}"
    headers = 'headers = {x-token = "${KEY}"}'
    settings = f"""
        endpoints = [{{url = "{provider.url}{tail}", {headers}}}]
        sources = [
            "http-blocks",
            "grpc-transactions={provider.grpc_url}{tail}",
            {{kind = "ws-blocks", url = "{provider.ws_url}{tail}", {headers}}},
            {{kind = "ws-logs", url = "{provider.ws_url}{tail}", {headers}}},
        ]
    """
    rules = [
        provider.script("ws", faults.Http(503, SECRET), times=1),
        provider.script("blockSubscribe", faults.RpcError(-32603, SECRET, SECRET), times=1),
        provider.script("Subscribe", faults.GrpcError("INTERNAL", SECRET), times=1),
        provider.script("getBlock", faults.RpcError(-32000, SECRET, SECRET), times=2),
        provider.script("getTransaction", faults.Http(500, SECRET), times=1),
        provider.script("grpc-slot", faults.GrpcError("UNKNOWN", SECRET), on=[144], times=1),
        provider.script("ws-slot", faults.Raw(SECRET.encode()), on=[144], times=2),
    ]
    with launched(ksp, ksp_home, settings=settings) as live:
        provider.wait_for_subscribers(3)
        chain.pace(5)
        wait_for(lambda: all(rule.hits for rule in rules), lambda: rules)
        live.reach(store, chain.pace(0))
        shown = ksp("status").stdout + ksp("status", "--json").stdout + live.stop() + live.log
    tables = sql(store, "select oid::regclass from pg_class where relkind = 'r' and oid >= 16384")
    rows = [sql(store, f"select t::text from {table} t") for (table,) in tables]
    everything = shown + str(rows)
    assert "source grpc-transactions." in live.log
    for secret in (SECRET, SECRET.encode().hex(), "://"):
        assert secret not in everything
    assert not any(signature(it) in shown for _, _, it in chain.transactions(FIRST))
    assert_equal(store, chain)


def test_the_wrong_network_ends_with_status_2(ksp, store, chain, provider):
    other = Chain(seed=9, first_slot=100, tip=140, genesis_hash=accounts.named("other"))
    chain.advance(1_000)
    with Provider(other) as stranger:
        other.pace(10)
        wrong = f"--source=grpc-blocks={stranger.grpc_url}"
        assert "another network" in ksp("live", "--rpc", provider.url, wrong, status=2).stderr
        assert "genesis hash differs" in ksp("live", "--rpc", stranger.url, status=2).stderr
    assert stored_bytes(store) == []


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (f"ws://127.0.0.1:1/?key={SECRET}", "a source is KIND=URL"),
        (f"ws-blocks=http://127.0.0.1:1/{SECRET}", "not ws or wss"),
        ("grpc-blocks", "not http or https"),
    ],
)
def test_a_bad_source_is_refused(ksp, given, words):
    error = ksp("live", "--rpc", "http://127.0.0.1:1", "--source", given, status=2).stderr
    assert words in error and SECRET not in error


def test_watch_waits_for_a_transaction_and_stores_it(ksp, store, chain, provider):
    block = chain.block(145)
    wanted, expected = signature(block["transactions"][2]), block_bytes(block)[2]
    arguments = "watch", wanted, "--rpc", provider.url, "--ws", provider.ws_url
    assert "within 0 s" in ksp(*arguments, "--timeout", 0, status=1).stderr
    wait_for(lambda: not provider.subscriptions)
    with ksp.start(*arguments) as process:
        provider.wait_for_subscribers()
        chain.advance(6)
        out, err = process.communicate()
    assert (out.encode(), process.returncode) == (expected + b"\n", 0), err
    assert provider.calls("signatureSubscribe")[-1].params[0] == wanted
    assert stored_bytes(store) == [expected]


def test_watch_finds_an_old_transaction_without_a_websocket(ksp, store, chain, provider):
    block = chain.block(110)
    out = ksp("watch", signature(block["transactions"][0]), "--rpc", provider.url).stdout
    assert [out.encode().strip()] == stored_bytes(store) == block_bytes(block)[:1]
