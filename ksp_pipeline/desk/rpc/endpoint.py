"""`/rpc`: a request's limits, and batches."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import msgspec
from anyio import to_thread
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from ksp_pipeline.desk.rpc.calls import failure, reply
from ksp_pipeline.desk.rpc.errors import INVALID_REQUEST, PARSE_ERROR, RpcError
from ksp_pipeline.desk.rpc.node import Node

MAX_BATCH = 1000
MAX_NESTING = 16
_JSON = "application/json"


async def rpc(request: Request) -> Response:
    state = request.app.state
    node = Node(state.store, state.max_lag_seconds)

    async def answer(call: Any) -> bytes:
        return await to_thread.run_sync(reply, node, call, limiter=state.rpc_threads)

    try:
        calls = _parse(await request.body())
    except RpcError as error:
        return Response(failure(error), media_type=_JSON)
    if isinstance(calls, list):
        return StreamingResponse(_batch(calls, answer), media_type=_JSON)
    return Response(await answer(calls), media_type=_JSON)


async def _batch(
    calls: list[Any], answer: Callable[[Any], Awaitable[bytes]]
) -> AsyncIterator[bytes]:
    """Each reply is made once the client has taken the one before, so memory stays bounded."""
    opened = False
    for call in calls:
        if text := await answer(call):
            yield b"," if opened else b"["
            yield text
            opened = True
    if opened:
        yield b"]"


def _parse(body: bytes) -> Any:
    too_deep = RpcError(INVALID_REQUEST, f"Invalid request: nested past {MAX_NESTING} levels")
    try:
        calls = msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeError):
        raise RpcError(PARSE_ERROR, "Parse error") from None
    except RecursionError:
        raise too_deep from None
    if isinstance(calls, list) and not 0 < len(calls) <= MAX_BATCH:
        raise RpcError(INVALID_REQUEST, f"Invalid request: a batch holds 1 to {MAX_BATCH} calls")
    if _is_deeper(calls, MAX_NESTING):
        raise too_deep
    return calls


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, list | dict):
        return False
    items = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(item, levels - 1) for item in items)
