"""JSON-RPC subscriptions over one WebSocket connection, as a stream of raw frames.

    async with subscribe(url, [blocks(), slots()]) as frames:
        async for frame in frames:
            notification = peek(frame)

A consumer that stops reading stops the socket too. Every failure, the server's closing included,
is an `EndpointError`. Silence is not one: only the caller knows how long slots may stand still.
"""

import asyncio
import logging
import ssl
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, InvalidURI, WebSocketException
from websockets.frames import CloseCode

from ksp_pipeline.errors import BadData, EndpointError, UsageError
from ksp_pipeline.raw import jsontext, wire
from ksp_pipeline.raw.results import PARITY_OPTIONS

MAX_FRAME_BYTES = 256 << 20
OPEN_SECONDS = 15.0
PING_SECONDS = 30.0

# The library logs URLs, headers and the server's own words.
_SILENT = logging.Logger(__name__)
_SILENT.disabled = True

_FINALIZED = {"commitment": "finalized"}
_HTTP_CODES = {401: "unauthorized", 403: "unauthorized", 429: "throttled"}
_T = TypeVar("_T")


class Subscription(NamedTuple):
    method: str
    params: list[Any]


def blocks() -> Subscription:
    """Whole blocks, with the flags that give the same bytes as `getBlock`."""
    flags = PARITY_OPTIONS | {"transactionDetails": "full", "showRewards": True}
    return Subscription("blockSubscribe", ["all", flags])


def blocks_mentioning(accounts: Sequence[str]) -> list[Subscription]:
    """One subscription per account. The filter loses the indexes, so only signatures are asked."""
    flags = PARITY_OPTIONS | {"transactionDetails": "signatures", "showRewards": False}
    return [
        Subscription("blockSubscribe", [{"mentionsAccountOrProgram": key}, flags])
        for key in accounts
    ]


def logs(*, votes: bool = True, accounts: Sequence[str] = ()) -> list[Subscription]:
    """One subscription per account, as the method demands. Those cannot leave votes out."""
    mentions = [{"mentions": [key]} for key in accounts]
    everything = ["allWithVotes" if votes else "all"]
    return [Subscription("logsSubscribe", [each, _FINALIZED]) for each in mentions or everything]


def helius_transactions(*, votes: bool = True, accounts: Sequence[str] = ()) -> Subscription:
    # `vote` and `failed` are never true, which may mean "only those".
    wanted: dict[str, Any] = {} if votes else {"vote": False}
    if accounts:
        wanted["accountInclude"] = list(accounts)
    flags = PARITY_OPTIONS | {"transactionDetails": "signatures"}
    return Subscription("transactionSubscribe", [wanted, flags])


def signature(text: str) -> Subscription:
    return Subscription("signatureSubscribe", [text, _FINALIZED])


def slots() -> Subscription:
    """A heartbeat. Its slots are not finalized, and some never get a block."""
    return Subscription("slotSubscribe", [])


@asynccontextmanager
async def subscribe(
    url: str,
    subscriptions: Sequence[Subscription],
    *,
    headers: Mapping[str, str] | None = None,
    max_frame_bytes: int = MAX_FRAME_BYTES,
) -> AsyncIterator[AsyncIterator[bytes]]:
    """Enters once the server has confirmed every subscription."""
    connection = await _guarded(_open(url, headers, max_frame_bytes))
    try:
        early = await _guarded(_confirm(connection, subscriptions, max_frame_bytes))
        yield _Frames(connection, early)
    finally:
        await connection.close()


class Notification(NamedTuple):
    # Such as blockNotification.
    method: str
    slot: int
    # None if the notification names no transaction, or has the all-zero placeholder.
    signature: bytes | None
    # The JSON of a `getBlock` result. None in a blockNotification: fetch that slot over HTTP.
    block: msgspec.Raw | None


def peek(frame: bytes) -> Notification:
    """What a frame is about, without building the objects of its payload."""
    message = _decode(frame)
    if message.params is None:
        raise _bad_reply()
    result = message.params.result
    value = result.value if isinstance(result.value, _Value) else _Value()
    stated = (value.slot, result.slot, result.context.slot if result.context else None)
    slot = next((each for each in stated if each is not None), -1)
    if not 0 <= slot < 1 << 64:
        raise _bad_reply()
    block = None if value.block == _NULL else value.block
    return Notification(
        message.method, slot, _signature(value.signature or result.signature), block
    )


_NULL = msgspec.Raw(b"null")


class _Context(msgspec.Struct):
    slot: int


class _Value(msgspec.Struct):
    slot: int | None = None
    signature: str | None = None
    block: msgspec.Raw = _NULL


class _Result(msgspec.Struct):
    context: _Context | None = None
    value: _Value | str | None = None
    slot: int | None = None
    signature: str | None = None


class _Params(msgspec.Struct):
    result: _Result


class _Error(msgspec.Struct):
    code: int


class _Message(msgspec.Struct):
    id: int | None = None
    result: int | None = None
    error: _Error | None = None
    method: str = ""
    params: _Params | None = None


_DECODER = msgspec.json.Decoder(_Message)


def _decode(frame: bytes) -> _Message:
    with suppress(BadData):
        message = jsontext.decode(frame, _DECODER)
        if message.error is None:
            return message
        code = message.error.code
        raise EndpointError(f"the endpoint refused the subscription ({code})", f"rpc_{code}")
    raise _bad_reply()


def _signature(text: str | None) -> bytes | None:
    if text is None:
        return None
    with suppress(UsageError):
        decoded = wire.parse_signature(text)
        return decoded if any(decoded) else None
    raise _bad_reply()


class _Frames:
    def __init__(self, connection: ClientConnection, early: deque[bytes]) -> None:
        self._connection = connection
        self._early = early

    def __aiter__(self) -> "_Frames":
        return self

    async def __anext__(self) -> bytes:
        if self._early:
            return self._early.popleft()
        return await _guarded(self._connection.recv(decode=False))


class _ConnectWithoutRedirects(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        # Following one would hand the secret headers to another host.
        return exc


async def _open(url: str, headers: Mapping[str, str] | None, limit: int) -> ClientConnection:
    return await _ConnectWithoutRedirects(
        url,
        additional_headers=headers,
        # One compressed read could swell into any number of frames, past the queue's bound.
        compression=None,
        max_size=limit,
        max_queue=1,
        open_timeout=OPEN_SECONDS,
        close_timeout=1,
        ping_interval=PING_SECONDS,
        # Under backpressure the pong waits behind unread frames, which is no fault.
        ping_timeout=None,
        logger=_SILENT,
    )


async def _confirm(
    connection: ClientConnection, subscriptions: Sequence[Subscription], room: int
) -> deque[bytes]:
    """Subscribe, and return the notifications that came before the last confirmation."""
    early: deque[bytes] = deque()
    for number, (method, params) in enumerate(subscriptions, 1):
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        async with asyncio.timeout(OPEN_SECONDS):
            await connection.send(msgspec.json.encode(request), text=True)
            while (reply := _decode(frame := await connection.recv(decode=False))).params:
                early.append(frame)
                room -= len(frame)
                if room < 0:
                    raise EndpointError("too much came before the confirmation", "too_large")
        if reply.id != number or reply.result is None:
            raise _bad_reply()
    return early


async def _guarded(step: Awaitable[_T]) -> _T:
    try:
        return await step
    except (WebSocketException, OSError, ValueError) as error:
        failure = _failure(error)
    # Raised out here, it has no context. `from None` only hides one, and not from every reporter.
    raise failure


def _failure(error: Exception) -> EndpointError:
    match error:
        case ConnectionClosed(sent=sent) if (
            sent and sent.code == CloseCode.MESSAGE_TOO_BIG and not error.rcvd_then_sent
        ):
            return EndpointError("a frame is larger than the limit", "too_large")
        case ConnectionClosed():
            return EndpointError("the connection was closed", "closed")
        case InvalidStatus():
            status = error.response.status_code
            code = _HTTP_CODES.get(status, f"http_{status}")
            return EndpointError(f"the endpoint answered HTTP {status}", code)
        case TimeoutError():
            return EndpointError("the endpoint did not answer in time", "timeout")
        case ssl.SSLError():
            return EndpointError("the TLS handshake failed", "tls")
        case OSError():
            return EndpointError("the endpoint cannot be reached", "unreachable")
        case InvalidURI() | ValueError():
            return EndpointError("the URL is not a valid ws:// or wss:// one", "bad_url")
        case _:
            return EndpointError("the WebSocket handshake failed", "bad_reply")


def _bad_reply() -> EndpointError:
    return EndpointError("the endpoint sent a frame that breaks the protocol", "bad_reply")
