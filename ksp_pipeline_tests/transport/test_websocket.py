import asyncio
import json
import logging
import ssl
from contextlib import asynccontextmanager, suppress

import pytest
from msgspec import Raw
from solders.signature import Signature
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from ksp_pipeline.transport import websocket
from ksp_pipeline.transport.websocket import blocks, logs, peek, slots, subscribe
from ksp_pipeline_tests.captures import DATA, needs_captures
from ksp_pipeline_tests.transport.streams import (
    SECRET,
    certificate,
    fails_with,
    in_loop,
    refusing_port,
    settled,
)

SIGNATURE = Signature(b"\7" * 64)


@pytest.fixture(autouse=True)
def _no_secret_is_logged(caplog):
    caplog.set_level(logging.DEBUG)
    yield
    assert not [r for r in caplog.get_records("call") if SECRET in caplog.handler.format(r)]


@asynccontextmanager
async def server(behaviour, **options):
    async def handler(peer):
        with suppress(ConnectionClosed):
            await behaviour(peer)
            await peer.wait_closed()

    logger = logging.Logger("server", logging.CRITICAL)
    async with serve(handler, "127.0.0.1", 0, logger=logger, **options) as running:
        scheme = "wss" if "ssl" in options else "ws"
        yield f"{scheme}://127.0.0.1:{running.sockets[0].getsockname()[1]}/?api-key={SECRET}"


async def confirm(peer, subscription=0):
    request = json.loads(await peer.recv())
    await peer.send(json.dumps({"jsonrpc": "2.0", "result": subscription, "id": request["id"]}))
    return request


def notification(name, result):
    params = {"result": result, "subscription": 0}
    return json.dumps(
        {"jsonrpc": "2.0", "method": f"{name}Notification", "params": params}
    ).encode()


def sending(*frames):
    async def behaviour(peer):
        await confirm(peer)
        for frame in frames:
            await peer.send(frame, text=True)

    return behaviour


async def first_frame(url, **options):
    async with subscribe(url, [slots()], **options) as frames:
        return await anext(frames)


@in_loop
async def test_frames_come_in_order_also_from_between_two_confirmations():
    sent = [notification("slot", {"slot": slot}) for slot in (1, 2)]
    seen = []

    async def behaviour(peer):
        seen.append(peer.request.headers["x-api-key"])
        for subscription, frame in enumerate(sent):
            seen.append((await confirm(peer, subscription))["method"])
            await peer.send(frame, text=True)
        await peer.close(1011, SECRET)

    async with (
        server(behaviour) as url,
        subscribe(url, [slots(), blocks()], headers={"x-api-key": SECRET}) as frames,
    ):
        assert [await anext(frames), await anext(frames)] == sent
        with fails_with("closed"):
            await anext(frames)
    assert seen == [SECRET, "slotSubscribe", "blockSubscribe"]


@in_loop
async def test_a_large_frame_passes_and_one_past_the_limit_is_refused():
    frame = b" " * (20 << 20)
    async with server(sending(frame)) as url:
        assert await first_frame(url) == frame
        with fails_with("too_large"):
            await first_frame(url, max_frame_bytes=len(frame) - 1)


@in_loop
async def test_a_slow_consumer_stops_the_server_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(websocket, "PING_SECONDS", 0.05)
    sent = 0

    async def behaviour(peer):
        nonlocal sent
        await confirm(peer)
        for sent in range(100):
            await peer.send(bytes([sent]) * (1 << 20))

    async with server(behaviour) as url, subscribe(url, [blocks()]) as frames:
        assert await settled(lambda: sent) < 50
        assert [(await anext(frames))[0] for _ in range(100)] == list(range(100))


@in_loop
async def test_an_idle_connection_is_pinged(monkeypatch):
    monkeypatch.setattr(websocket, "PING_SECONDS", 0.01)

    async def behaviour(peer):
        await confirm(peer)
        peer.process_event = lambda frame: events.put_nowait(frame.opcode.name)
        await done.wait()
        del peer.process_event

    events, done = asyncio.Queue(), asyncio.Event()
    async with server(behaviour) as url, subscribe(url, [slots()]):
        assert [await events.get(), await events.get()] == ["PING", "PING"]
        done.set()


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (json.dumps({"id": 1, "error": {"code": -32601, "message": SECRET}}), "rpc_-32601"),
        (json.dumps({"id": 1, "error": SECRET}), "bad_reply"),
        (json.dumps({"id": 9, "result": 1}), "bad_reply"),
        (f"<html>{SECRET}", "bad_reply"),
        (None, "timeout"),
    ],
)
@in_loop
async def test_a_subscription_that_is_not_confirmed(reply, code, monkeypatch):
    async def behaviour(peer):
        await peer.recv()
        if reply:
            await peer.send(reply)

    if not reply:
        monkeypatch.setattr(websocket, "OPEN_SECONDS", 0.2)
    async with server(behaviour) as url:
        with fails_with(code):
            await first_frame(url)


@in_loop
async def test_notifications_before_a_confirmation_are_bounded():
    async def behaviour(peer):
        for slot in range(100):
            await peer.send(notification("slot", {"slot": slot}))

    async with server(behaviour) as url:
        with fails_with("too_large"):
            await first_frame(url, max_frame_bytes=1000)


@pytest.mark.parametrize(
    ("status", "code"), [(401, "unauthorized"), (429, "throttled"), (307, "http_307")]
)
@in_loop
async def test_a_refused_handshake(status, code):
    def refuse(peer, request):
        response = peer.respond(status, SECRET)
        response.headers["Location"] = "/elsewhere"
        return response

    async with server(None, process_request=refuse) as url:
        with fails_with(code):
            await first_frame(url)


@in_loop
async def test_a_bad_url_or_a_closed_port():
    with refusing_port() as port:
        for url, code in [
            (f"ws://127.0.0.1:{port}/{SECRET}", "unreachable"),
            (f"http://127.0.0.1:{port}/{SECRET}", "bad_url"),
            (f"ws://127.0.0.1:{SECRET}", "bad_url"),
        ]:
            with fails_with(code):
                await first_frame(url)


@in_loop
async def test_tls_needs_a_trusted_certificate(tmp_path, monkeypatch):
    files = certificate(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*files)
    async with server(sending(b"{}"), ssl=context) as url:
        with fails_with("tls"):
            await first_frame(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
        assert await first_frame(url) == b"{}"


def test_logs_take_one_subscription_per_account():
    assert [each.params[0] for each in logs()] == ["allWithVotes"]
    assert [each.params[0] for each in logs(votes=False)] == ["all"]
    assert [each.params[0]["mentions"] for each in logs(accounts=["a", "b"])] == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("name", "result", "expected"),
    [
        ("slot", {"slot": 0, "parent": 0, "root": 0}, (0, None, None)),
        (
            "block",
            {"context": {"slot": 9}, "value": {"slot": 5, "block": {}}},
            (5, None, Raw(b"{}")),
        ),
        ("block", {"value": {"slot": 5, "block": None, "err": "BlockStoreError"}}, (5, None, None)),
        ("logs", {"context": {"slot": 5}, "value": {"signature": "1" * 64}}, (5, None, None)),
        ("signature", {"context": {"slot": 5}, "value": "receivedSignature"}, (5, None, None)),
        ("transaction", {"slot": 5, "signature": str(SIGNATURE)}, (5, bytes(SIGNATURE), None)),
    ],
)
def test_peek(name, result, expected):
    assert peek(notification(name, result)) == (f"{name}Notification", *expected)


@needs_captures
def test_peek_at_a_real_notification():
    frame = (DATA / "websocket/logs-notification.json").read_bytes().removeprefix(b"\xef\xbb\xbf")
    result = json.loads(frame)["params"]["result"]
    signature = bytes(Signature.from_string(result["value"]["signature"]))
    assert peek(frame) == ("logsNotification", result["context"]["slot"], signature, None)


@pytest.mark.parametrize(
    "frame",
    [
        b"",
        b"{}",
        b'{"method":"\xff"}',
        pytest.param(b'{"x":' + b"[" * 100_000, id="nested"),
        notification("slot", {}),
        notification("slot", {"slot": 2**64}),
        notification("logs", {"slot": 1, "signature": SECRET}),
    ],
)
def test_peek_refuses_what_is_no_notification(frame):
    with fails_with("bad_reply"):
        peek(frame)
