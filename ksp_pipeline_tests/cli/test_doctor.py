import threading
from contextlib import contextmanager

import pytest

from ksp_pipeline.backfill import doctor
from ksp_pipeline.backfill.parity import check_parity
from ksp_pipeline.live.plan import KINDS, POLLED_BLOCKS, Source
from ksp_pipeline.raw.networks import NETWORKS
from ksp_pipeline.simulator import Chain, FileChain, Provider, faults, rewrites
from ksp_pipeline.transport.endpoints import Endpoint
from ksp_pipeline_tests.building import endpoints
from ksp_pipeline_tests.campaigning import until
from ksp_pipeline_tests.captures import DATA, needs_captures

STREAMS = [kind for kind in KINDS if kind != POLLED_BLOCKS]


@pytest.fixture
def chain():
    return Chain(first_slot=100, tip=300, slots_per_second=2, transactions_per_block=40)


def source(kind, provider, **settings):
    url = provider.grpc_url if KINDS[kind].protocol == "grpc" else provider.ws_url
    return Source(kind=kind, id=kind, url=url, **settings)


def options(provider, *kinds):
    return [it for kind in kinds for it in ("--source", f"{kind}={source(kind, provider).url}")]


def test_it_says_what_each_can_do_and_stores_nothing(ksp, store, provider):
    provider.floor, provider.replay_window = 200, 50
    report = ksp.json("doctor", "--rpc", provider.url, *options(provider, *STREAMS), "--parity")
    found = {it["kind"]: it for it in report["inventory"]}
    assert list(found) == ["endpoint", *STREAMS]
    assert {(it["network"], it["problem"]) for it in found.values()} == {("simnet", None)}
    assert (found["endpoint"]["floor"], found["endpoint"]["address_history"]) == (200, True)
    assert found["ws-logs"]["block_subscribe"] and 0 < found["grpc-blocks"]["replay_window"] <= 51
    assert [(it["identical"], it["differing"]) for it in report["parity"]] == [(120, 0)] * 3
    assert store.activity.totals().transactions == 0


def test_failures_and_differences_are_named_without_a_url(ksp, chain, provider):
    other = NETWORKS["devnet"].genesis_hash
    with Provider(chain) as lossy, Provider(chain, genesis_hash=other) as alien:
        lossy.rewrite(rewrites.log_limit(200))
        lossy.rewrite(rewrites.changed_fee())
        lossy.script("blockSubscribe", faults.RpcError(-32601))
        alien.down("grpc")
        urls = [it for each in (provider, lossy, alien) for it in ("--rpc", f"{each.url}/secret")]
        streams = [*options(lossy, "ws-blocks"), *options(alien, "grpc-blocks")]
        out = ksp("doctor", *urls, *streams, "--parity", status=1).stdout
    assert [line.split()[2] for line in out.splitlines()[1:6]] == ["ok"] * 2 + ["FAILED"] * 3
    for words in (
        "it is not on simnet",
        "refused the subscription",
        "cannot be reached",
        "DIFFERENT: 3 blocks, 0 transactions identical, 120 differing",
        "meta.fee differs in 120",
        "meta.logMessages is less complete",
    ):
        assert words in out
    assert "secret" not in out and "://" not in out


def test_what_an_endpoint_lacks_is_told(store, chain, provider, monkeypatch):
    monkeypatch.setattr(Endpoint, "websocket_url", provider.ws_url)
    [able] = doctor.examine(store, endpoints(provider))
    provider.script("blockSubscribe", faults.RpcError(-32601))
    provider.script("getSignaturesForAddress", faults.RpcError(-32011))
    provider.replay_window = 0
    plain, stream = doctor.examine(store, endpoints(provider), [source("grpc-status", provider)])
    assert (able.block_subscribe, able.address_history) == (True, True)
    assert (plain.block_subscribe, plain.address_history, plain.problem) == (False, False, None)
    assert stream.replay_window == 0


def test_a_stream_that_is_silent_or_of_another_chain_fails(store, provider, monkeypatch):
    with Provider(Chain(seed=2, first_slot=100, tip=200, skipped=(), slots_per_second=2)) as alien:
        _, *found = doctor.examine(
            store, endpoints(provider), [source(it, alien) for it in ("grpc-blocks", "ws-logs")]
        )
    assert all(it.problem and it.network != "simnet" for it in found)
    monkeypatch.setattr(doctor, "PATIENCE", 0.5)
    provider.script("grpc-slot", faults.Omit())
    _, silent = doctor.examine(store, endpoints(provider), [source("grpc-blocks", provider)])
    assert "nothing whole came" in silent.problem


@contextmanager
def streaming(path, slot, **settings):
    """The block comes once a stream has subscribed."""
    chain = FileChain([path], tip=slot - 1)
    with Provider(FileChain([path])) as http, Provider(chain, **settings) as stream:
        release = threading.Thread(
            target=lambda: (until(lambda: stream.subscriptions), chain.advance_to(slot))
        )
        release.start()
        yield http, stream
        release.join()


@pytest.mark.parametrize("v1_config", [True, False])
def test_a_plugin_that_hides_v1_is_noticed(store, v1_config):
    chain = Chain(first_slot=100, tip=100, slots_per_second=1, transactions_per_block=200)
    with Provider(chain, v1_config=v1_config) as provider:
        found = doctor.examine(store, endpoints(provider), [source("grpc-blocks", provider)])
    assert [(it.v1, it.problem) for it in found] == [(True, None), (v1_config, None)]


@needs_captures
def test_a_mainnet_block_is_identical_over_grpc(store, monkeypatch):
    monkeypatch.setattr("ksp_pipeline.backfill.parity.BLOCKS", 1)
    monkeypatch.setattr(doctor, "PATIENCE", 120)
    with streaming(DATA / "blocks/mainnet-361774429.json.zst", 361774429) as (http, stream):
        [parity] = check_parity(store, endpoints(http), [source("grpc-transactions", stream)])
    assert parity.holds and parity.identical > 1_000 and parity.differing == 0
