import json
from contextlib import contextmanager
from itertools import islice

import grpc
import pytest

from ksp_pipeline.raw.yellowstone import geyser_pb2 as pb
from ksp_pipeline.simulator import FileChain, account_keys, accounts, faults, is_vote, rewrites
from ksp_pipeline.simulator.bincode import INSTRUCTION_ERRORS, TRANSACTION_ERRORS, encode_error
from ksp_pipeline.simulator.protobuf import transaction_info
from ksp_pipeline_tests.captures import DATA, needs_captures
from ksp_pipeline_tests.peers import needs_peers, run_node

ALL = {"all": {}}


@contextmanager
def subscribe(provider, *later_requests, **request):
    requests = [pb.SubscribeRequest(commitment=pb.FINALIZED, **request), *later_requests]
    target = provider.grpc_url.removeprefix("http://")
    with grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)]) as channel:
        method = channel.stream_stream(
            "/geyser.Geyser/Subscribe",
            pb.SubscribeRequest.SerializeToString,
            pb.SubscribeUpdate.FromString,
        )
        updates = method(iter(requests), timeout=60)
        assert next(updates).HasField("ping")
        yield updates


def kinds(updates, count):
    return [update.WhichOneof("update_oneof") for update in islice(updates, count)]


@needs_peers
def test_tritons_client_subscribes_and_reads_the_true_transactions(chain, provider):
    provider.required_headers = {"x-token": "secret"}
    script = """
        const triton = require("@triton-one/yellowstone-grpc");
        const client = new triton.default(given.url, "secret", undefined);
        await client.connect();
        const tip = (await client.getSlot(2)).slot;
        const floor = (await client.subscribeReplayInfo()).firstAvailable;
        const stream = await client.subscribe();
        stream.write(triton.SubscribeRequest.fromPartial(
            {blocks: {all: {}}, commitment: 2, fromSlot: floor}));
        const found = [];
        for await (const {block} of stream) {
            for (const info of block?.transactions ?? []) {
                const bytes = triton.SubscribeUpdateTransactionInfo.encode(info).finish();
                const text = triton.txEncode.encode_raw(bytes, 1, 1, true);
                found.push([Number(block.slot), Number(info.index), text]);
            }
            if (block?.slot === tip) return found;
        }
    """
    found = sorted(run_node(script, {"url": provider.grpc_url}))
    stored = [(slot, index, json.loads(as_stored(text))) for slot, index, text in found]
    assert stored == list(chain.transactions())


def as_stored(text):
    """A node's storage turns a zero amount into null; Triton's encoder skips that step."""
    return text.replace('"uiAmount":0.0,', '"uiAmount":null,')


@needs_peers
@needs_captures
def test_tritons_encoder_restores_a_mainnet_block():
    chain = FileChain([DATA / "blocks/mainnet-361774429.json.zst"])
    truth = [transaction for _, _, transaction in chain.transactions()]
    script = """
        const {txEncode} = require("@triton-one/yellowstone-grpc");
        return given.map((hex) => txEncode.encode_raw(Buffer.from(hex, "hex"), 1, 1, true));
    """
    texts = run_node(script, [transaction_info(t, 0).SerializeToString().hex() for t in truth])
    assert [json.loads(as_stored(text)) for text in texts] == truth


@needs_peers
def test_triton_decodes_every_error():
    payloads = {
        "InstructionError": [3, {"Custom": 6001}],
        "DuplicateInstruction": 3,
        "InsufficientFundsForRent": {"account_index": 2},
        "ProgramExecutionTemporarilyRestricted": {"account_index": 2},
    }
    errors = [{name: payloads[name]} if name in payloads else name for name in TRANSACTION_ERRORS]
    errors += [{"InstructionError": [1, name]} for name in INSTRUCTION_ERRORS if name != "Custom"]
    script = """
        const {txErrDecode} = require("@triton-one/yellowstone-grpc");
        return given.map((hex) => txErrDecode.decode(Buffer.from(hex, "hex")));
    """
    assert run_node(script, [encode_error(error).hex() for error in errors]) == errors


@pytest.mark.parametrize("meta_first", [False, True])
def test_a_live_slot_arrives_as_a_unit(chain, provider, meta_first):
    provider.block_meta_first = meta_first
    provider.rewrite(rewrites.too_few_transactions())
    slots = {"all": {"filter_by_commitment": True}}
    with subscribe(provider, transactions=ALL, blocks_meta=ALL, slots=slots) as updates:
        provider.wait_for_subscribers()
        chain.advance()
        *transactions, slot = islice(updates, 11)
    meta = transactions.pop(0 if meta_first else -1).block_meta
    indexes = [each.transaction.transaction.index for each in transactions]
    assert sorted(indexes) == list(range(9)) != indexes
    assert (meta.slot, meta.executed_transaction_count) == (111, 10)
    assert (slot.slot.slot, slot.slot.status) == (111, pb.SLOT_FINALIZED)


def test_filters_name_themselves_in_statuses(chain, provider):
    filters = {"votes": {"vote": True}, "loaded": {"account_include": [accounts.LOADED_ONLY]}}
    wanted = {
        (slot, index, "votes" if is_vote(each) else "loaded")
        for slot, index, each in chain.transactions()
        if is_vote(each) or accounts.LOADED_ONLY in account_keys(each)
    }
    with subscribe(provider, transactions_status=filters, from_slot=100) as updates:
        received = [(u.transaction_status, *u.filters) for u in islice(updates, len(wanted))]
    assert {(status.slot, status.index, name) for status, name in received} == wanted


@pytest.mark.parametrize(
    ("window", "from_slot", "status", "message"),
    [
        (5, 105, "OUT_OF_RANGE", "last available: 106"),
        (5, 111, "INTERNAL", "failed to get replay response"),
        (0, 110, "INTERNAL", "from_slot is not supported"),
    ],
)
def test_replay_is_refused(provider, window, from_slot, status, message):
    provider.replay_window = window
    refused = pytest.raises(grpc.RpcError, match=message)
    with subscribe(provider, blocks=ALL, from_slot=from_slot) as updates, refused as error:
        next(updates)
    assert error.value.code().name == status


def test_replay_can_be_accepted_and_ignored(chain, provider):
    provider.replay_ignores = {"blocks"}
    with subscribe(provider, blocks=ALL, blocks_meta=ALL, from_slot=109) as updates:
        assert kinds(updates, 2) == ["block_meta", "block_meta"]
        chain.advance()
        assert next(updates).block.slot == 111


def test_a_stalled_stream_still_pings_and_pongs(provider):
    provider.ping_interval = 0.02
    rule = provider.script("grpc-slot", faults.Stall())
    ping = pb.SubscribeRequest(ping={"id": 7})
    with subscribe(provider, ping, blocks=ALL, from_slot=110) as updates:
        while not (update := next(updates)).HasField("pong"):
            assert update.HasField("ping")
        assert (update.pong.id, kinds(updates, 2)) == (7, ["ping", "ping"])
        rule.cancel()
        assert next(u for u in updates if u.HasField("block")).block.slot == 110


def test_an_old_plugin_makes_v1_look_like_v0(chain):
    v1 = next(each for _, _, each in chain.transactions() if each["version"] == 1)
    message = transaction_info(v1, 0, v1_config=False).transaction.message
    assert message.versioned and not message.HasField("config")


def test_streams_are_cut_and_refused(provider):
    for cut in (provider.cut, provider.down):
        with subscribe(provider, blocks=ALL) as updates, pytest.raises(grpc.RpcError) as error:
            provider.wait_for_subscribers()
            cut()
            next(updates)
        assert error.value.code().name == "UNAVAILABLE"
    assert not provider.subscriptions
    with pytest.raises(grpc.RpcError, match="UNAVAILABLE"), subscribe(provider):
        pass
    provider.up()
    provider.required_headers = {"x-token": "secret"}
    with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"), subscribe(provider):
        pass
