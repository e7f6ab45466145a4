"""JSON-RPC over several endpoints: priority, limits, retries, failover and the genesis check."""

import random
import threading
import time
from collections.abc import Callable, Collection, Sequence
from difflib import get_close_matches
from typing import Any, Generic, NamedTuple, TypeVar

from ksp_pipeline.errors import BadData, EndpointError, TooDeep, WrongNetwork
from ksp_pipeline.raw.delivery import Slot
from ksp_pipeline.raw.limits import Limiter, Report
from ksp_pipeline.raw.networks import network_of
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.transport.endpoints import Endpoint
from ksp_pipeline.transport.health import Health
from ksp_pipeline.transport.http import Client, Throttled, result_of

T = TypeVar("T")

TRIES = 4
UNAVAILABLE = "unavailable"
"""The code of a call that failed because every endpoint it could use is down."""

_FINALIZED = {"commitment": "finalized"}
_FIRST_RETRY = 0.15
_LANE_POLL = 0.01
_DENIALS = {"rpc_-32007", "rpc_-32009"}
_PAST_A_LIMIT = {"too_large", "too_deep"}
"""These are about one slot: a run of them must not keep the endpoint from serving the others."""
_FINAL = {
    *_DENIALS,
    *_PAST_A_LIMIT,
    *(f"rpc_{code}" for code in (-32001, -32011, -32015, -32020, -32600, -32601, -32602)),
}
"""Asking the same endpoint again would change nothing."""
_REFUSALS = _FINAL - {"rpc_-32600", "rpc_-32602"} | {"below_floor", "null"}


def is_refusal(error: EndpointError) -> bool:
    """Whether the endpoint answered that it has no such thing. Any other failure may pass."""
    return error.code in _REFUSALS


class Answer(NamedTuple, Generic[T]):
    value: T
    endpoint: Endpoint
    """The one that really answered."""
    reply_bytes: int
    received_at: float


class Pool:
    """Safe to share between threads. No endpoint's answer is used before its genesis check."""

    def __init__(
        self,
        endpoints: Sequence[Endpoint],
        limiter: Limiter,
        network: str,
        genesis_hash: str | None,
        floors: dict[str, int] | None = None,
    ) -> None:
        """Without a genesis hash, the first one seen stands. `floors` is another pool's."""
        self.endpoints = list(endpoints)
        self.genesis_hash = genesis_hash
        self._network = network
        self._limiter = limiter
        known = floors or {}
        self._health = [Health(it, it.id in known, known.get(it.id, 0)) for it in endpoints]
        self._clients = {endpoint.id: Client(endpoint) for endpoint in endpoints}
        self._closed = threading.Event()
        self._queues: dict[tuple[Health, ...], threading.Lock] = {}
        self._released = threading.Event()

    def close(self) -> None:
        """Calls that are waiting fail at once, with the code `stopped`."""
        self._closed.set()
        for client in self._clients.values():
            client.close()

    @property
    def floors(self) -> dict[str, int]:
        """The first slot held by each endpoint that has passed the genesis check."""
        return {it.endpoint.id: it.floor for it in self._health if it.checked}

    def others(self, endpoint_id: str) -> frozenset[str]:
        """To `avoid`, in a call that only one endpoint may answer."""
        return frozenset(it.id for it in self.endpoints if it.id != endpoint_id)

    def check(self) -> list[EndpointError]:
        """Tries each endpoint. Returns why any cannot be used, and raises if none can."""
        problems = []
        for health in sorted(self._health, key=lambda it: it.endpoint.priority):
            try:
                avoid = self.others(health.endpoint.id)
                # With one endpoint in hand, a throttled one is checked when it is next needed.
                floor = self.call(
                    "getFirstAvailableBlock", [], Slot, avoid=avoid, tries=1, wait=not self.floors
                )
                health.floor = floor.value
            except EndpointError as error:
                if not health.checked:
                    problems.append(error)
        if not self.floors:
            wrong = all(isinstance(it.error, WrongNetwork) for it in self._health)
            message = "; ".join(map(str, problems))
            raise WrongNetwork(message) if wrong else EndpointError(message, UNAVAILABLE)
        return problems

    def tip(self, at_least: int | None = None) -> int:
        """The highest finalized slot. Once an endpoint has `at_least`, no other is asked."""
        tips: dict[str, int] = {}
        while len(tips) < len(self._health):
            try:
                answer = self.finalized_slot(avoid=tips, wait=not tips)
            except EndpointError:
                if tips:
                    break
                raise
            tips[answer.endpoint.id] = answer.value
            if at_least is not None and answer.value >= at_least:
                break
        return max(tips.values())

    def finalized_slot(self, *, avoid: Collection[str] = (), wait: bool = True) -> Answer[int]:
        """As one endpoint has it."""
        return self.call("getSlot", [_FINALIZED], Slot, avoid=avoid, wait=wait)

    def listed_blocks(self, slots: SlotRange) -> list[int] | None:
        """What `getBlocks` names, which proves nothing. None if no endpoint gives a listing."""
        try:
            answer = self.call(
                "getBlocks", [*slots, _FINALIZED], list[Slot], slot=slots.first, tries=2
            )
        except EndpointError as error:
            if error.code == UNAVAILABLE:
                raise
            return None
        return sorted({slot for slot in answer.value if slot in slots.slots})

    def call(
        self,
        method: str,
        params: list[Any],
        kind: Any,
        read: Callable[[Any], T] | None = None,
        *,
        slot: int | None = None,
        avoid: Collection[str] = (),
        tries: int = TRIES,
        wait: bool = True,
    ) -> Answer[Any]:
        """The result is decoded as a `kind` and handed to `read`, whose BadData fails the try.

        `slot` passes over endpoints whose history starts later. Each endpoint gets `tries`.
        Without `wait`, an endpoint that is down or cooling is passed over too.
        """
        left = {it: tries for it in self._health if it.endpoint.id not in avoid}
        retry_at = dict.fromkeys(left, 0.0)
        failures: dict[Health, EndpointError] = {}
        down = 0
        while True:
            now = time.monotonic()
            for health in list(left):
                if slot is not None and slot < health.floor:
                    message = f"its history starts at slot {health.floor}"
                    failures[health] = EndpointError(message, "below_floor")
                elif health.error and (health.given_up or (not wait and health.not_before > now)):
                    failures[health] = health.error
                    down += 1
                elif left[health]:
                    continue
                del left[health]
            if not left:
                raise _failure(failures, all_down=down == len(failures))
            due = {health: max(health.not_before, retry_at[health]) for health in left}
            ready = [health for health in left if due[health] <= now]
            if not ready:
                self._sleep(min(due.values()) - now)
            if not (admitted := ready and self._admit(ready)):
                continue
            health, lane = admitted
            try:
                if health.checked:
                    return self._exchange(health, lane, method, params, kind, read, slot)
                self._exchange(health, lane, "getGenesisHash", [], str, self._check_genesis, None)
                health.checked = True
            except EndpointError as error:
                failures[health] = error
                if (
                    health.checked
                    and not isinstance(error, Throttled)
                    and error.code != "unreachable"
                ):
                    retry_at[health] = time.monotonic() + _FIRST_RETRY * 2 ** (tries - left[health])
                    left[health] = 0 if error.code in _FINAL else left[health] - 1

    def _admit(self, ready: list[Health]) -> tuple[Health, int] | None:
        """A lane on one of the endpoints of the best priority, or None after a pause."""
        best = min(health.endpoint.priority for health in ready)
        peers = tuple(health for health in ready if health.endpoint.priority == best)
        # One thread asks at a time: all of them polling the limiter would use up the CPU.
        with self._queues.setdefault(peers, threading.Lock()):
            admitted = self._ask_limiter(peers)
        if not admitted:
            return None
        health, lane, wait = admitted
        self._closed.wait(wait)
        return health, lane

    def _ask_limiter(self, peers: tuple[Health, ...]) -> tuple[Health, int, float] | None:
        self._released.clear()
        waits = []
        for health in sorted(peers, key=lambda it: (it.in_flight, it.turns)):
            self._sleep(0)
            if health.not_before > time.monotonic():
                return None  # It failed while this thread queued.
            lane, wait, cooling = self._limiter.admit(health.endpoint.id, health.endpoint.limits)
            if lane:
                health.turns += 1
                return health, lane, wait
            if cooling:
                health.cool(wait)
                return None
            waits.append(wait)
        # Only a lane comes free early, and only this process's own release says so.
        pause = self._closed if min(waits) > _LANE_POLL else self._released
        pause.wait(min(waits) + _LANE_POLL * (0.5 + random.random()))
        return None

    def _exchange(
        self,
        health: Health,
        lane: int,
        method: str,
        params: list[Any],
        kind: Any,
        read: Callable[[Any], T] | None,
        slot: int | None,
    ) -> Answer[Any]:
        endpoint = health.endpoint
        started, seconds, size = time.monotonic(), 0.0, 0
        failed, cool_for, denied = True, 0.0, None
        health.in_flight += 1
        try:
            self._sleep(0)
            reply = self._clients[endpoint.id].post(method, params)
            seconds, size, received_at = time.monotonic() - started, len(reply), time.time()
            try:
                value = result_of(reply, kind)
                value = read(value) if read else value
            except BadData as error:
                code = "too_deep" if isinstance(error, TooDeep) else "bad_reply"
                raise EndpointError(str(error), code) from None
            failed = False
            health.answered()
            return Answer(value, endpoint, size, received_at)
        except EndpointError as error:
            answered = error.code in ("null", *_PAST_A_LIMIT) or error.code.startswith("rpc_")
            if health.checked and answered:
                health.answered()
                denied = slot if error.code in _DENIALS and method == "getBlock" else None
                failed = error.code not in _DENIALS
            else:
                cool_for = health.failed(error)
            raise
        finally:
            health.in_flight -= 1
            report = Report(seconds or time.monotonic() - started, size, failed, cool_for, denied)
            if not self._closed.is_set():
                self._limiter.release(endpoint.id, endpoint.limits, lane, report)
            self._released.set()

    def _check_genesis(self, genesis_hash: str) -> None:
        if not (genesis_hash.isascii() and genesis_hash.isalnum() and len(genesis_hash) <= 64):
            raise BadData("its genesis hash is malformed")
        other = network_of(genesis_hash)
        # A slip such as `mainet` would otherwise name the archive for good.
        if other and not self.genesis_hash and get_close_matches(self._network, [other], 1, 0.8):
            raise WrongNetwork(f"it is on {other}: did you mean that, not {self._network}?")
        self.genesis_hash = self.genesis_hash or genesis_hash
        if genesis_hash != self.genesis_hash:
            where = f"{other}, not" if other else "another network than"
            raise WrongNetwork(
                f"it is on {where} {self._network} (its genesis hash differs): "
                "check --network and the endpoint"
            )

    def _sleep(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise EndpointError("the request was stopped", "stopped")


def _failure(failures: dict[Health, EndpointError], all_down: bool) -> EndpointError:
    if not failures:
        return EndpointError("no other endpoint is left to ask", "no_endpoint")
    message = "; ".join(f"endpoint {it.endpoint.id}: {error}" for it, error in failures.items())
    codes = {error.code for error in failures.values()}
    return EndpointError(
        message, UNAVAILABLE if all_down else codes.pop() if len(codes) == 1 else "failed"
    )
