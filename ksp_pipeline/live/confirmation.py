"""No stream states its network. One is trusted once a checked HTTP endpoint agrees with it."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import msgspec

from ksp_pipeline.errors import EndpointError, WrongNetwork
from ksp_pipeline.live.follower import Follower
from ksp_pipeline.live.tasks import in_thread
from ksp_pipeline.raw.results import PARITY_OPTIONS
from ksp_pipeline.raw.wire import signature_text

_LEAP = 1_000
"""A slot this far past the known tip is confirmed afresh, before it can move the frontier."""
_BARE_BLOCK = PARITY_OPTIONS | {"transactionDetails": "none", "rewards": False}


class Hashed(msgspec.Struct):
    blockhash: str


class _Placed(msgspec.Struct):
    slot: int


class Confirmation:
    """For one connection: behind a URL, the next may reach another node."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._confirmed = False

    def needed(self, slot: int) -> bool:
        return not self._confirmed or slot > self._follower.run.frontier.tip + _LEAP

    async def block(self, slot: int, blockhash: Callable[[], str]) -> None:
        if self.needed(slot):
            stated = blockhash()
            found = await self._ask("getBlock", [slot, _BARE_BLOCK], Hashed, slot)
            if found.blockhash != stated:
                raise WrongNetwork(
                    f"its block hash at slot {slot} is not the HTTP endpoint's: "
                    "it is on another network"
                )
            self._confirmed = self._follower.confirmed_once = True
        self._follower.run.frontier.saw(slot)

    async def transaction(self, slot: int, signature: bytes) -> None:
        if self.needed(slot):
            params = [signature_text(signature), PARITY_OPTIONS]
            found = await self._ask("getTransaction", params, _Placed, slot)
            self._follower.run.frontier.saw(found.slot)
            self._confirmed = self._follower.confirmed_once = True

    async def _ask(self, method: str, params: list[Any], kind: type, slot: int) -> Any:
        """The endpoint may be a little behind the stream."""
        run = self._follower.run

        def call() -> Any:
            return run.fetcher.pool.call(method, params, kind, slot=slot, tries=1, wait=False).value

        deadline = time.monotonic() + run.plan.bounds.stall_timeout
        with self._follower.held():
            while True:
                try:
                    return await run.gate.persist(lambda: in_thread(call))
                except EndpointError as error:
                    if time.monotonic() > deadline:
                        raise EndpointError(
                            f"no HTTP endpoint confirms what it sent for slot {slot}, "
                            f"so it may be on another network ({error})",
                            "unconfirmed",
                        ) from None
                await asyncio.sleep(run.plan.bounds.poll_interval)
