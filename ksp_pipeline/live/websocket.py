"""The readers of `ws-blocks`, `ws-logs` and `helius-transactions`."""

from functools import partial

import msgspec

from ksp_pipeline.ingest.frames import WebSocketTask
from ksp_pipeline.live.confirmation import Confirmation, Hashed
from ksp_pipeline.live.follower import Follower
from ksp_pipeline.live.hydration import Hydration
from ksp_pipeline.raw.jsontext import decode
from ksp_pipeline.raw.results import read_signatures, split_fields
from ksp_pipeline.transport import websocket

_HASHED = msgspec.json.Decoder(Hashed)


async def read_blocks(follower: Follower) -> None:
    source, confirmation = follower.source, Confirmation(follower)
    subscriptions = [websocket.blocks()]
    async with websocket.subscribe(source.url, subscriptions, headers=source.headers) as frames:
        async for frame in frames:
            follower.signal(len(frame))
            provenance = follower.provenance("ws", "blockSubscribe", "live", len(frame))
            _, slot, _, block = websocket.peek(frame)
            if block is None:
                follower.counters.rejected += 1
                continue
            await confirmation.block(slot, partial(_blockhash, block))
            follower.moved(slot)
            task = WebSocketTask(slot, bytes(block), follower.run.plan.scope, provenance)
            await follower.admit(slot, task, provenance)


async def discover(follower: Follower, hydration: Hydration) -> None:
    """For a stream that only names transactions."""
    source, scope, confirmation = follower.source, follower.run.plan.scope, Confirmation(follower)
    votes, accounts = not scope.no_votes, sorted(scope.accounts)
    if source.kind == "ws-blocks":
        subscriptions = websocket.blocks_mentioning(accounts)
    elif source.kind == "ws-logs":
        subscriptions = websocket.logs(votes=votes, accounts=accounts)
    else:
        subscriptions = [websocket.helius_transactions(votes=votes, accounts=accounts)]
    # Only a filtered stream can be quiet and well. On any other, a heartbeat would hide a stall.
    if scope.filtered:
        subscriptions.append(websocket.slots())
    async with websocket.subscribe(source.url, subscriptions, headers=source.headers) as frames:
        async for frame in frames:
            follower.signal(len(frame))
            method, slot, named, block = websocket.peek(frame)
            signatures = read_signatures(split_fields(block)) if block else [named] if named else []
            for signature in signatures:
                await confirmation.transaction(slot, signature)
                follower.moved(slot)
                await hydration.ask(follower, slot, signature)
            if method == "slotNotification":
                follower.moved(slot)


def _blockhash(block: msgspec.Raw) -> str:
    return decode(block, _HASHED).blockhash
