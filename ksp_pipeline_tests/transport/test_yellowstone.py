import asyncio
import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import grpc
import pytest
from grpc import StatusCode

from ksp_pipeline.raw.yellowstone import geyser_pb2 as geyser
from ksp_pipeline.transport import yellowstone
from ksp_pipeline.transport.yellowstone import first_replayable_slot, request, subscribe
from ksp_pipeline_tests.peers import needs_peers, run_node
from ksp_pipeline_tests.transport.streams import (
    SECRET,
    certificate,
    fails_with,
    in_loop,
    refusing_port,
    settled,
)

PING = geyser.SubscribeUpdate(ping={}).SerializeToString()
PONG = geyser.SubscribeUpdate(pong={"id": 1}).SerializeToString()
SLOT = geyser.SubscribeUpdate(slot={"slot": 7}).SerializeToString()


@pytest.fixture(autouse=True)
def _no_secret_is_logged(caplog):
    caplog.set_level(logging.DEBUG)
    yield
    assert not [r for r in caplog.get_records("call") if SECRET in caplog.handler.format(r)]


@asynccontextmanager
async def server(stream=None, replay_info=None, credentials=None):
    async def on_subscribe(_, context):
        await stream(context)

    async def on_replay_info(*_):
        return replay_info

    handlers = {"Subscribe": grpc.stream_stream_rpc_method_handler(on_subscribe)}
    if replay_info is not None:
        handlers["SubscribeReplayInfo"] = grpc.unary_unary_rpc_method_handler(on_replay_info)
    running = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler("geyser.Geyser", handlers)]
    )
    if credentials:
        url = f"https://127.0.0.1:{running.add_secure_port('127.0.0.1:0', credentials)}"
    else:
        url = f"http://127.0.0.1:{running.add_insecure_port('127.0.0.1:0')}"
    await running.start()
    try:
        yield f"{url}/{SECRET}"
    finally:
        await running.stop(None)


def sending(*frames):
    async def stream(context):
        await context.read()
        for frame in frames:
            await context.write(frame)

    return stream


async def first_frame(url, **options):
    async with subscribe(url, request("blocks"), **options) as frames:
        return await anext(frames)


@needs_peers
def test_triton_reads_each_request_as_meant():
    requests = [
        request("blocks", accounts=["a"], from_slot=0),
        request("transactions"),
        request("statuses", votes=False, accounts=["a", "b"], from_slot=2**60 + 1),
    ]
    blocks, transactions, statuses = run_node(
        """const { SubscribeRequest: schema } = require("@triton-one/yellowstone-grpc");
        return given.map((hex) => schema.toJSON(schema.decode(Buffer.from(hex, "hex"))));""",
        [each.SerializeToString().hex() for each in requests],
    )
    finalized = {"commitment": "FINALIZED"}
    with_meta = finalized | {"blocksMeta": {"ksp": {}}}
    assert blocks == finalized | {
        "blocks": {"ksp": {"accountInclude": ["a"], "includeTransactions": True}},
        "fromSlot": "0",
    }
    assert transactions == with_meta | {"transactions": {"ksp": {}}}
    assert statuses == with_meta | {
        "transactionsStatus": {"ksp": {"vote": False, "accountInclude": ["a", "b"]}},
        "fromSlot": str(2**60 + 1),
    }


@in_loop
async def test_the_token_is_sent_and_a_ping_is_answered_with_only_a_ping(monkeypatch):
    monkeypatch.setattr(yellowstone, "QUIET_SECONDS", 0)
    seen = []

    async def stream(context):
        seen.append(dict(context.invocation_metadata())["x-token"])
        seen.append(geyser.SubscribeRequest.FromString(await context.read()))
        await context.write(PING)
        seen.append(geyser.SubscribeRequest.FromString(await context.read()))
        await context.write(PONG)
        await context.write(SLOT)

    wanted = request("transactions", from_slot=5)
    async with server(stream) as url, subscribe(url, wanted, token=SECRET) as frames:
        assert await anext(frames) == SLOT
        with fails_with("closed"):
            await anext(frames)
    assert seen == [SECRET, wanted, geyser.SubscribeRequest(ping={"id": 1})]


@in_loop
async def test_a_large_frame_passes_and_one_past_the_limit_is_refused():
    frame = bytes(20 << 20)
    async with server(sending(frame)) as url:
        assert await first_frame(url) == frame
        with fails_with("too_large"):
            await first_frame(url, max_frame_bytes=len(frame) - 1)


@in_loop
async def test_a_slow_consumer_stops_the_server_and_loses_nothing():
    sent = 0

    async def stream(context):
        nonlocal sent
        await context.read()
        for sent in range(200):
            await context.write(bytes([sent]) * (1 << 20))

    async with server(stream) as url, subscribe(url, request("blocks")) as frames:
        assert await settled(lambda: sent) < 100
        assert [(await anext(frames))[0] for _ in range(200)] == list(range(200))


@pytest.mark.parametrize(
    ("status", "text", "code"),
    [
        (StatusCode.OUT_OF_RANGE, "", "replay_too_old"),
        (StatusCode.INTERNAL, "from 1 is not available, last available: 9", "replay_too_old"),
        (StatusCode.INTERNAL, "from_slot is not supported", "replay_unsupported"),
        (StatusCode.INTERNAL, "failed to get replay response", "replay_failed"),
        (StatusCode.INTERNAL, "failed to send from_slot request", "failed"),
        (StatusCode.INTERNAL, "lagged to send an update", "lagged"),
        (StatusCode.INVALID_ARGUMENT, "failed to create filter: ", "bad_request"),
        (StatusCode.UNAUTHENTICATED, "No valid auth token", "unauthorized"),
        (StatusCode.RESOURCE_EXHAUSTED, "rate limit exceeded", "throttled"),
        (StatusCode.UNAVAILABLE, "server is shutting down", "unreachable"),
    ],
)
@in_loop
async def test_each_status_has_its_code(status, text, code):
    async def stream(context):
        await context.abort(status, f"{text} {SECRET}")

    async with server(stream) as url:
        with fails_with(code):
            await first_frame(url)


@in_loop
async def test_a_refusal_is_not_lost_in_the_race_with_the_answer_to_a_ping():
    async def stream(context):
        await context.read()
        await context.write(PING)
        await context.abort(StatusCode.OUT_OF_RANGE, SECRET)

    async with server(stream) as url:
        for _ in range(20):
            with fails_with("replay_too_old"):
                await first_frame(url)


@in_loop
async def test_a_refusal_is_not_lost_in_the_race_with_the_request():
    # Only a server outside this event loop can answer before the request is written.
    handler = grpc.stream_stream_rpc_method_handler(
        lambda _, context: context.abort(StatusCode.UNAUTHENTICATED, SECRET)
    )
    handlers = [grpc.method_handlers_generic_handler("geyser.Geyser", {"Subscribe": handler})]
    with ThreadPoolExecutor(1) as threads:
        running = grpc.server(threads, handlers)
        url = f"http://127.0.0.1:{running.add_insecure_port('127.0.0.1:0')}"
        running.start()
        try:
            for _ in range(100):
                with fails_with("unauthorized"):
                    await first_frame(url)
        finally:
            running.stop(None).wait()


@in_loop
async def test_a_cancelled_read_leaves_no_task_and_ends_the_call():
    ended = asyncio.Event()

    async def stream(context):
        context.add_done_callback(lambda _: ended.set())
        await context.write(PING)
        await ended.wait()

    before = asyncio.all_tasks()
    async with server(stream) as url:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(first_frame(url), 0.5)
        await ended.wait()
    await settled(asyncio.all_tasks)
    assert asyncio.all_tasks() == before


@in_loop
async def test_a_frame_that_is_not_protobuf():
    async with server(sending(b"\xff")) as url:
        with fails_with("bad_reply"):
            await first_frame(url)


@in_loop
async def test_a_bad_url_a_bad_token_or_a_closed_port():
    with refusing_port() as port:
        for url, token, code in [
            (f"http://127.0.0.1:{port}", SECRET, "unreachable"),
            (f"http://127.0.0.1:{port}", f"{SECRET}\n", "bad_token"),
            (f"127.0.0.1:{port}", None, "bad_url"),
            (f"http://127.0.0.1:{SECRET}", None, "bad_url"),
        ]:
            with fails_with(code):
                await first_frame(url, token=token)
            with fails_with(code):
                await first_replayable_slot(url, token=token)


@pytest.mark.parametrize(("stated", "slot"), [(9, 9), (0, 0), (None, None), (2**64 - 1, None)])
@in_loop
async def test_the_first_replayable_slot(stated, slot):
    info = geyser.SubscribeReplayInfoResponse(first_available=stated)
    async with server(replay_info=info.SerializeToString()) as url:
        assert await first_replayable_slot(url) == slot


@in_loop
async def test_a_server_without_replay_info_has_no_replayable_slot():
    async with server() as url:
        assert await first_replayable_slot(url) is None


CLIENT = """
import asyncio, sys
from ksp_pipeline.errors import EndpointError
from ksp_pipeline.transport import yellowstone
from ksp_pipeline.transport.yellowstone import request, subscribe

async def main():
    try:
        async with subscribe(sys.argv[1], request("blocks")) as frames:
            print((await anext(frames)).hex())
    except EndpointError as error:
        print(error.code)

asyncio.run(main())
"""


@in_loop
async def test_tls_needs_a_trusted_certificate_and_the_library_prints_nothing(tmp_path):
    # In a process of its own: gRPC reads its roots once, and writes straight to the descriptor.
    async def output(url, **variables):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("GRPC_")}
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
        client = await asyncio.create_subprocess_exec(
            sys.executable, "-c", CLIENT, url, env=environment | variables, **pipes
        )
        return (await client.communicate())[0].decode().strip()

    cert, key = certificate(tmp_path)
    credentials = grpc.ssl_server_credentials([(key.read_bytes(), cert.read_bytes())])
    async with server(sending(SLOT), credentials=credentials) as url:
        assert await output(url) == "tls"
        assert await output(url, GRPC_DEFAULT_SSL_ROOTS_FILE_PATH=str(cert)) == SLOT.hex()
