"""Each real block, served by the simulator, gives the same bytes through every stream."""

import asyncio
from contextlib import contextmanager

import orjson
import pytest

from ksp_pipeline.raw import jsontext
from ksp_pipeline.raw.canonical import canonicalize
from ksp_pipeline.raw.jsontext import loads
from ksp_pipeline.raw.wire import signature_text
from ksp_pipeline.raw.yellowstone import updates
from ksp_pipeline.simulator import FileChain, Provider
from ksp_pipeline.simulator.protobuf import transaction_info
from ksp_pipeline.transport import websocket, yellowstone
from ksp_pipeline_tests.captures import BLOCK_FILES, DATA, needs_captures, read, real_block
from ksp_pipeline_tests.peers import needs_peers
from ksp_pipeline_tests.raw.yellowstone.test_updates import assert_triton_agrees
from ksp_pipeline_tests.transport.streams import in_loop

pytestmark = needs_captures
each_block = pytest.mark.parametrize("path", BLOCK_FILES, ids=lambda path: path.name)


def payloads(pairs):
    return {index: canonicalize(entry, index).payload for entry, index in pairs}


def numbered(entries):
    return [(entry, index) for index, entry in enumerate(entries)]


def as_asked_today(entry):
    """One capture predates two fields and one had rewards off. Protobuf can express neither."""
    meta = entry["meta"]
    if "version" not in entry:
        entry["version"] = "legacy"
        for group in meta["innerInstructions"]:
            for instruction in group["instructions"]:
                instruction["stackHeight"] = None
    if meta["rewards"] is None:
        meta["rewards"] = []
    return entry


@contextmanager
def about_to_stream(path, adjust=lambda entry: entry):
    """The provider, a function that releases the block, and what HTTP gives for it."""
    slot, header = real_block(path)
    entries = map(adjust, header.pop("transactions"))
    chain = FileChain([path], tip=slot - 1)

    def release():
        provider.wait_for_subscribers()
        chain.advance_to(slot)

    with Provider(chain) as provider:
        yield provider, release, (slot, {"rewards": []} | header, payloads(numbered(entries)))


@each_block
@pytest.mark.parametrize("carrying", ["blocks", "transactions"])
@in_loop
async def test_through_grpc(path, carrying):
    with about_to_stream(path, as_asked_today) as (provider, release, expected):
        async with yellowstone.subscribe(
            provider.grpc_url, yellowstone.request(carrying)
        ) as frames:
            await asyncio.to_thread(release)
            infos = []
            while updates.peek(frame := await anext(frames)).kind == "transaction":
                infos.append(updates.unpack_transaction(frame))
    block = updates.unpack_block(frame)
    converted = payloads(map(updates.convert, infos + block.transactions))
    assert (block.slot, block.header, converted) == expected
    assert block.transaction_count == len(converted)


@each_block
@in_loop
async def test_through_websocket(path):
    with about_to_stream(path) as (provider, release, expected):
        async with websocket.subscribe(provider.ws_url, [websocket.blocks()]) as frames:
            release()
            notification = websocket.peek(await anext(frames))
    header = {"rewards": []} | jsontext.loads(notification.block)
    converted = payloads(numbered(header.pop("transactions")))
    assert (notification.slot, header, converted) == expected


@in_loop
async def test_the_discovering_streams_name_every_transaction():
    with about_to_stream(DATA / "blocks/devnet-443787702.json") as (provider, release, expected):
        slot, _, stored = expected
        signatures = [canonicalize(loads(payload)).signature for payload in stored.values()]
        watched = websocket.signature(signature_text(signatures[0]))
        async with (
            yellowstone.subscribe(provider.grpc_url, yellowstone.request("statuses")) as statuses,
            websocket.subscribe(provider.ws_url, websocket.logs()) as logs,
            websocket.subscribe(provider.ws_url, [websocket.helius_transactions()]) as helius,
            websocket.subscribe(provider.ws_url, [watched]) as watch,
        ):
            await asyncio.to_thread(provider.wait_for_subscribers, 4)
            release()
            members = [updates.peek(await anext(statuses)).member for _ in signatures]
            assert [member.signature for member in sorted(members)] == signatures
            assert updates.peek(await anext(statuses)) == ("block_meta", slot, None)
            for frames in (logs, helius):
                named = {websocket.peek(await anext(frames))[1:3] for _ in signatures}
                assert named == {(slot, signature) for signature in signatures}
            assert websocket.peek(await anext(watch))[:2] == ("signatureNotification", slot)


@needs_peers
def test_triton_vouches_for_the_simulators_protobuf():
    entries = [entry for path in BLOCK_FILES for entry in real_block(path)[1]["transactions"]]
    entries.append(orjson.loads(read(DATA / "transactions/mainnet-467421524-v1.json")))
    infos = [transaction_info(*pair).SerializeToString() for pair in numbered(entries)]
    assert_triton_agrees(infos)
    assert canonicalize(*updates.convert(infos[-1])) == canonicalize(entries[-1], len(infos) - 1)
