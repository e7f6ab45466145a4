"""Listens to a stream source for a few slots, without storing what it says."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing, suppress
from functools import cache
from typing import Any, NamedTuple, Protocol, TypeVar

from ksp_pipeline.errors import BadData, EndpointError
from ksp_pipeline.raw.canonical import RawTransaction, canonicalize
from ksp_pipeline.raw.delivery import Block, make_block
from ksp_pipeline.raw.results import read_block, split_fields
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.yellowstone import updates
from ksp_pipeline.transport import websocket, yellowstone

T = TypeVar("T")

_STARTING = threading.Lock()


class Stream(Protocol):
    """A WebSocket or gRPC source, named and with its secrets."""

    @property
    def id(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def url(self) -> str: ...
    @property
    def token(self) -> str: ...
    @property
    def headers(self) -> dict[str, str]: ...


class Heard(NamedTuple):
    """A block; or, from a source that names no block, a signature."""

    slot: int
    block: Block | None = None
    transactions: list[RawTransaction] | None = None
    """None from a source that only discovers. Otherwise, without those that HTTP must supply."""
    signature: bytes | None = None


def wait(step: Coroutine[Any, Any, T]) -> T:
    """From any thread. All run on one loop, since gRPC stumbles over a second, or a closed one."""
    with _STARTING:
        loop = _loop()
    return asyncio.run_coroutine_threadsafe(step, loop).result()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="ksp-listening", daemon=True).start()
    return loop


async def listen(source: Stream, count: int, seconds: float) -> list[Heard]:
    """Up to `count`. Raises EndpointError if nothing came."""
    heard: list[Heard] = []
    reader = _grpc(source) if source.kind in yellowstone.CARRYING else _websocket(source)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds), aclosing(reader):
            async for it in reader:
                heard.append(it)
                if len(heard) == count:
                    break
    if not heard:
        raise EndpointError(f"nothing whole came from it in {seconds:.0f} s", "timeout")
    return heard


async def offers_blocks(url: str, headers: dict[str, str]) -> bool | None:
    """Whether it accepts `blockSubscribe`. None if no WebSocket answers."""
    try:
        async with websocket.subscribe(url, [websocket.blocks()], headers=headers):
            return True
    except EndpointError as error:
        return False if error.code.startswith("rpc_") else None


async def replay_window(source: Stream, tip: int) -> int | None:
    """How many slots `from_slot` reaches back. None for a WebSocket."""
    if source.kind not in yellowstone.CARRYING:
        return None
    oldest = await yellowstone.first_replayable_slot(source.url, token=source.token)
    return 0 if oldest is None else max(0, tip - oldest + 1)


async def _websocket(source: Stream) -> AsyncGenerator[Heard, None]:
    wanted = {
        "ws-blocks": [websocket.blocks()],
        "ws-logs": websocket.logs(),
        "helius-transactions": [websocket.helius_transactions()],
    }[source.kind]
    async with websocket.subscribe(source.url, wanted, headers=source.headers) as frames:
        async for frame in frames:
            _, slot, signature, block = websocket.peek(frame)
            if block:
                yield Heard(slot, *read_block(slot, split_fields(block), ALL))
            elif signature:
                yield Heard(slot, signature=signature)


async def _grpc(source: Stream) -> AsyncGenerator[Heard, None]:
    carrying = yellowstone.CARRYING[source.kind]
    infos: defaultdict[int, list[bytes]] = defaultdict(list)
    blocks: dict[int, updates.Block] = {}
    wanted = yellowstone.request(carrying)
    async with yellowstone.subscribe(source.url, wanted, token=source.token) as frames:
        async for frame in frames:
            kind, slot, member = updates.peek(frame)
            if slot is None:
                continue
            if carrying == "statuses":
                if member:
                    yield Heard(slot, signature=member.signature)
            elif kind == "transaction":
                infos[slot].append(updates.unpack_transaction(frame))
            elif kind in ("block", "block_meta"):
                blocks[slot] = updates.unpack_block(frame)
                infos[slot] += blocks[slot].transactions
            if slot in blocks and len(infos[slot]) == blocks[slot].transaction_count:
                yield _converted(blocks.pop(slot), infos.pop(slot))


def _converted(block: updates.Block, infos: list[bytes]) -> Heard:
    transactions = []
    for info in infos:
        with suppress(BadData):
            transactions.append(canonicalize(*updates.convert(info)))
    signatures = [it.signature for it in sorted(map(updates.identify, infos))]
    return Heard(block.slot, make_block(block.slot, block.header, signatures), transactions)
