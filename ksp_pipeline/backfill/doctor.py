"""What each endpoint and source can do, found by trying it. Nothing is stored."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from ksp_pipeline.backfill.listening import (
    Heard,
    Stream,
    listen,
    offers_blocks,
    replay_window,
    wait,
)
from ksp_pipeline.backfill.sampling import open_pool, recent_blocks, sample_block
from ksp_pipeline.errors import BadData, EndpointError
from ksp_pipeline.ingest.listing import locate
from ksp_pipeline.raw.canonical import RawTransaction
from ksp_pipeline.raw.networks import network_of
from ksp_pipeline.store.facade import Store
from ksp_pipeline.transport.endpoints import Endpoint
from ksp_pipeline.transport.pool import Pool

PATIENCE = 20.0
"""Seconds for a stream to send something, and for HTTP to catch up with it."""
_SOME_ADDRESS = "Vote111111111111111111111111111111111111111"
_CATCH_UP_POLL = 0.5


@dataclass
class Finding:
    """One endpoint or source. None is "does not apply" or "could not be told"."""

    id: str
    kind: str
    """`endpoint`, or a source's kind."""
    problem: str | None = None
    """Why it cannot be used. It holds no URL."""
    network: str | None = None
    floor: int | None = None
    """The first slot of its history."""
    tip: int | None = None
    v1: bool | None = None
    """Whether it gives V1 transactions. None if the sampled block held none."""
    address_history: bool | None = None
    block_subscribe: bool | None = None
    replay_window: int | None = None
    """In slots."""

    def cells(self) -> dict[str, str]:
        """A row of a table, by column."""
        row = {
            "id": self.id,
            "kind": self.kind,
            "state": "FAILED" if self.problem else "ok",
            "network": self.network,
            "history from": self.floor,
            "tip": self.tip,
            "V1": self.v1,
            "addresses": self.address_history,
            "blockSubscribe": self.block_subscribe,
            "replay slots": self.replay_window,
        }
        return {column: _cell(value) for column, value in row.items()}


def examine(
    store: Store, endpoints: Sequence[Endpoint], sources: Sequence[Stream] = ()
) -> list[Finding]:
    """A finding for each endpoint, then for each source. One that fails is a finding too.

    `Settings.remotes` gives both lists.
    """
    with ThreadPoolExecutor() as threads:
        tried = list(threads.map(lambda it: _endpoint(store, it), endpoints))
        # A network that KSP does not know keeps the first genesis hash that it sees.
        wanted = store.genesis_hash or next((it for _, it in tried if it), None)
        for finding, genesis in tried:
            if genesis and genesis != wanted:
                finding.network = network_of(genesis) or "another"
                finding.problem = f"it is not on {store.network}: its genesis hash differs"
            elif genesis:
                finding.network = store.network
        findings = [finding for finding, _ in tried]
        sound = [it for it, found in zip(endpoints, findings, strict=True) if not found.problem]
        with open_pool(store, sound) as pool:
            return findings + list(threads.map(lambda it: _source(store, pool, it), sources))


def caught_up(pool: Pool, slot: int, avoid: frozenset[str] = frozenset()) -> None:
    """Waits a while for an endpoint to reach a slot, as a stream is often ahead of HTTP."""
    deadline = time.monotonic() + PATIENCE
    while pool.finalized_slot(avoid=avoid).value < slot and time.monotonic() < deadline:
        time.sleep(_CATCH_UP_POLL)


def _endpoint(store: Store, endpoint: Endpoint) -> tuple[Finding, str | None]:
    """Also its genesis hash."""
    found = Finding(endpoint.id, "endpoint")
    with (
        closing(store.throttle()) as throttle,
        closing(Pool([endpoint], throttle, store.network, None)) as pool,
        _noting(found),
    ):
        pool.check()
        if store.genesis_hash in (None, pool.genesis_hash):
            found.floor = pool.floors[endpoint.id]
            found.tip = pool.finalized_slot().value
            found.address_history = _lists_addresses(pool)
            found.block_subscribe = wait(offers_blocks(endpoint.websocket_url, endpoint.headers))
            for slot in recent_blocks(pool, found.tip, 1):
                found.v1 = _has_v1(sample_block(pool, slot).transactions)
    return found, pool.genesis_hash


def _lists_addresses(pool: Pool) -> bool:
    params = [_SOME_ADDRESS, {"commitment": "finalized", "limit": 1}]
    with suppress(EndpointError):
        pool.call("getSignaturesForAddress", params, list[Any], tries=2)
        return True
    return False


def _source(store: Store, pool: Pool, source: Stream) -> Finding:
    found = Finding(source.id, source.kind)
    with _noting(found):
        if source.url.startswith("ws"):
            found.block_subscribe = wait(offers_blocks(source.url, source.headers))
        [heard] = wait(listen(source, 1, PATIENCE))
        found.tip = heard.slot
        with suppress(EndpointError):
            found.replay_window = wait(replay_window(source, heard.slot))
        if not pool.endpoints:
            raise EndpointError("it sends, but no working HTTP endpoint can confirm its network")
        caught_up(pool, heard.slot)
        _confirm(pool, heard, found)
        found.network = store.network
    return found


def _confirm(pool: Pool, heard: Heard, found: Finding) -> None:
    try:
        if heard.signature:
            locate(pool, heard.signature)
            return
        true = sample_block(pool, heard.slot)
    except EndpointError as error:
        raise EndpointError(f"no endpoint confirms its slot {heard.slot}: {error}") from None
    assert heard.block and true.block
    if heard.block.header.blockhash != true.block.header.blockhash:
        found.network = "another"
        raise EndpointError(f"its block {heard.slot} has another hash than the endpoints give")
    if _has_v1(true.transactions):
        found.v1 = bool(_has_v1(heard.transactions or []))


@contextmanager
def _noting(found: Finding) -> Iterator[None]:
    try:
        yield
    except (EndpointError, BadData) as error:
        found.problem = str(error).removeprefix(f"endpoint {found.id}: ")


def _has_v1(transactions: list[RawTransaction]) -> bool | None:
    return any(it.version == 1 for it in transactions) or None


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else str(value)
