"""A Yellowstone gRPC subscription, as a stream of serialized `SubscribeUpdate` frames.

    async with subscribe(url, request("blocks", from_slot=slot), token=token) as frames:
        async for frame in frames:
            update = raw.yellowstone.updates.peek(frame)

`http://` is plain and `https://` is TLS; only the URL's host and port are used. A consumer that
stops reading stops the server too. Every failure, the stream's end included, is an
`EndpointError`. Pings are answered and not passed on, so a stream that only pings looks silent;
only the caller knows how long that may last.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal, TypeVar
from urllib.parse import urlsplit

# gRPC's core writes host names and the server's own words to standard error.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc
from google.protobuf.message import DecodeError
from grpc import StatusCode

from ksp_pipeline.errors import BadData, EndpointError
from ksp_pipeline.raw.yellowstone import geyser_pb2 as geyser
from ksp_pipeline.raw.yellowstone.updates import peek
from ksp_pipeline.transport.websocket import MAX_FRAME_BYTES, OPEN_SECONDS

Carrying = Literal["blocks", "transactions", "statuses"]
CARRYING: dict[str, Carrying] = {
    "grpc-blocks": "blocks",
    "grpc-transactions": "transactions",
    "grpc-status": "statuses",
}
"""By a source's kind."""

# Subscribe again without `from_slot`, and repair the gap another way.
REPLAY_REFUSALS = frozenset({"replay_too_old", "replay_unsupported", "replay_failed"})

# Status (None for any), words in the server's text, code. The first match wins.
_CODES = (
    (StatusCode.OUT_OF_RANGE, "", "replay_too_old"),
    (None, "is not available, last available", "replay_too_old"),
    (None, "from_slot is not supported", "replay_unsupported"),
    (StatusCode.INTERNAL, "failed to get replay response", "replay_failed"),
    (StatusCode.INTERNAL, "lagged", "lagged"),
    (StatusCode.UNAUTHENTICATED, "", "unauthorized"),
    (StatusCode.PERMISSION_DENIED, "", "unauthorized"),
    (StatusCode.INVALID_ARGUMENT, "", "bad_request"),
    (StatusCode.UNIMPLEMENTED, "", "unsupported"),
    (StatusCode.RESOURCE_EXHAUSTED, "larger than max", "too_large"),
    (StatusCode.RESOURCE_EXHAUSTED, "", "throttled"),
    (StatusCode.DEADLINE_EXCEEDED, "", "timeout"),
    (StatusCode.UNAVAILABLE, "handshake failed", "tls"),
    (StatusCode.UNAVAILABLE, "peer name", "tls"),
    (StatusCode.UNAVAILABLE, "", "unreachable"),
    (None, "", "failed"),
)
_MESSAGES = {
    "replay_too_old": "the endpoint no longer holds the slot to replay from",
    "replay_unsupported": "the endpoint does not replay",
    "replay_failed": "the endpoint had nothing to replay, or failed to",
    "lagged": "the endpoint dropped the stream for falling behind",
    "unauthorized": "the endpoint refused the token",
    "bad_request": "the endpoint refused the subscription's filter",
    "unsupported": "the endpoint does not offer this Yellowstone method",
    "too_large": "a frame is larger than the limit",
    "throttled": "the endpoint's rate or subscription limit is reached",
    "timeout": "the endpoint did not answer in time",
    "tls": "the TLS handshake failed",
    "unreachable": "the endpoint cannot be reached",
    "failed": "the call failed",
    "closed": "the stream was closed",
    "bad_reply": "the endpoint sent a frame that breaks the protocol",
    "bad_url": "the URL is not a valid http:// or https:// one",
    "bad_token": "the token holds a character that is not printable ASCII",
}

_SUBSCRIBE = "/geyser.Geyser/Subscribe"
_REPLAY_INFO = "/geyser.Geyser/SubscribeReplayInfo"
_PING = geyser.SubscribeRequest(ping=geyser.SubscribeRequestPing(id=1)).SerializeToString()
# A ping is a timestamp and little else, so longer frames are passed on unread.
_LONGEST_PING = 200
# The first ping comes just before any refusal, and grpcio replaces a call's status with one of its
# own when a write meets the call's end. So pings that closely follow a request get no answer.
QUIET_SECONDS = 1.0
_NO_BLOCK_YET = 2**64 - 1
_Metadata = tuple[tuple[str, str], ...]
_T = TypeVar("_T")


def request(
    carrying: Carrying,
    *,
    votes: bool = True,
    accounts: Sequence[str] = (),
    from_slot: int | None = None,
) -> geyser.SubscribeRequest:
    """Finalized data. Transactions and statuses come with block meta; blocks keep their votes."""
    wanted = geyser.SubscribeRequest(commitment=geyser.FINALIZED, from_slot=from_slot)
    if carrying == "blocks":
        wanted.blocks["ksp"].include_transactions = True
        wanted.blocks["ksp"].account_include.extend(accounts)
        return wanted
    filters = wanted.transactions if carrying == "transactions" else wanted.transactions_status
    filters["ksp"].account_include.extend(accounts)
    # True would mean "only votes".
    if not votes:
        filters["ksp"].vote = False
    wanted.blocks_meta.get_or_create("ksp")
    return wanted


@asynccontextmanager
async def subscribe(
    url: str,
    wanted: geyser.SubscribeRequest,
    *,
    token: str | None = None,
    max_frame_bytes: int = MAX_FRAME_BYTES,
) -> AsyncIterator[AsyncIterator[bytes]]:
    """Enters once the request is sent. The protocol confirms nothing: a read may bring a refusal.

    Cancelling a read ends the stream.
    """
    metadata = _metadata(token)
    async with _channel(url, max_frame_bytes) as channel:
        yield await _guarded(_open(channel, wanted.SerializeToString(), metadata))


async def first_replayable_slot(url: str, *, token: str | None = None) -> int | None:
    """None if the endpoint has nothing to replay. The slot may be gone a moment later."""
    metadata = _metadata(token)
    async with _channel(url, MAX_FRAME_BYTES) as channel:
        return await _guarded(_first_available(channel, metadata))


async def _open(channel: grpc.aio.Channel, message: bytes, metadata: _Metadata) -> "_Frames":
    frames = _Frames(channel.stream_stream(_SUBSCRIBE)(metadata=metadata))
    try:
        await frames.send(message)
    except grpc.aio.AioRpcError as error:
        # A prompt refusal met the write, and its status is lost. A one-way call hears it whole.
        if error.code() == StatusCode.INTERNAL:
            one_way: Any = channel.unary_stream(_SUBSCRIBE)
            await one_way(message, metadata=metadata, timeout=OPEN_SECONDS).read()
        raise
    return frames


async def _first_available(channel: grpc.aio.Channel, metadata: _Metadata) -> int | None:
    method: Any = channel.unary_unary(_REPLAY_INFO)
    try:
        reply = await method(b"", metadata=metadata, timeout=OPEN_SECONDS)
    except grpc.aio.AioRpcError as error:
        if error.code() == StatusCode.UNIMPLEMENTED:
            return None
        raise
    info = geyser.SubscribeReplayInfoResponse.FromString(reply)
    known = info.HasField("first_available") and info.first_available != _NO_BLOCK_YET
    return info.first_available if known else None


class _Frames:
    def __init__(self, call: "grpc.aio.StreamStreamCall[bytes, bytes]") -> None:
        self._call = call
        self._sent_at = 0.0

    def __aiter__(self) -> "_Frames":
        return self

    async def __anext__(self) -> bytes:
        return await _guarded(self._read())

    async def send(self, message: bytes) -> None:
        async with asyncio.timeout(OPEN_SECONDS):
            # The call is over already, and the next read says why.
            with suppress(asyncio.InvalidStateError):
                await self._call.write(message)
        self._sent_at = time.monotonic()

    async def _read(self) -> bytes:
        while isinstance(frame := await self._call.read(), bytes):
            kind = peek(frame).kind if len(frame) <= _LONGEST_PING else None
            if kind not in ("ping", "pong"):
                return frame
            if kind == "ping" and time.monotonic() - self._sent_at >= QUIET_SECONDS:
                await self.send(_PING)
        raise _failure("closed")


def _channel(url: str, max_frame_bytes: int) -> grpc.aio.Channel:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and (host := parts.hostname):
            secure = parts.scheme == "https"
            port = parts.port or (443 if secure else 80)
            target = f"dns:///[{host}]:{port}" if ":" in host else f"dns:///{host}:{port}"
            options = [
                ("grpc.max_receive_message_length", max_frame_bytes),
                # A shared connection would tie one source's faults and backoff to another's.
                ("grpc.use_local_subchannel_pool", 1),
            ]
            if secure:
                return grpc.aio.secure_channel(target, grpc.ssl_channel_credentials(), options)
            return grpc.aio.insecure_channel(target, options)
    raise _failure("bad_url")


def _metadata(token: str | None) -> _Metadata:
    # gRPC would refuse it too, but by logging it.
    if token and not (token.isascii() and token.isprintable()):
        raise _failure("bad_token")
    return (("x-token", token),) if token else ()


async def _guarded(step: Awaitable[_T]) -> _T:
    try:
        return await step
    except grpc.aio.AioRpcError as error:
        text = (error.details() or "").lower()
        code = next(
            code
            for status, words, code in _CODES
            if status in (None, error.code()) and words in text
        )
    except TimeoutError:
        code = "timeout"
    except (BadData, DecodeError):
        code = "bad_reply"
    # Raised out here, it has no context. `from None` only hides one, and not from every reporter.
    raise _failure(code)


def _failure(code: str) -> EndpointError:
    return EndpointError(_MESSAGES[code], code)
