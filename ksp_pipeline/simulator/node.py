"""One provider's settings, script and view of the chain, which all its protocols share."""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from typing import Any, Generic, TypeVar

from ksp_pipeline.simulator.faults import Fault, Stall
from ksp_pipeline.simulator.ledger import Change, Ledger
from ksp_pipeline.simulator.shapes import Json

#: Seconds between two looks at the tip, a rule or a socket.
TICK = 0.01
LOGGED_REQUESTS = 50_000

Action = TypeVar("Action")


@dataclass(eq=False)
class Rule(Generic[Action]):
    """`hits` counts the times that a fault was applied."""

    target: str
    action: Action
    on: Container[Any] | None
    times: int | None = None
    hits: int = 0
    cancelled: bool = False

    def cancel(self) -> None:
        self.cancelled = True

    def applies(self, subject: object) -> bool:
        if self.cancelled or (self.times is not None and self.hits >= self.times):
            return False
        return self.on is None or (isinstance(subject, int | str) and subject in self.on)


@dataclass(frozen=True)
class Request:
    """Header names are in lower case, `time` is monotonic, and gRPC `params` are a dict."""

    method: str
    params: Any
    headers: Mapping[str, str]
    path: str = ""
    time: float = field(default_factory=time.monotonic)


@dataclass(eq=False)
class Node:
    """Every setting can be changed while the provider runs."""

    chain: Ledger
    _: KW_ONLY
    #: In place of the chain's.
    genesis_hash: str | None = None
    #: The first slot that the node retains.
    floor: int = 0
    #: How many slots the node is behind the chain.
    lag: int = 0
    #: Slots that `getBlocks` leaves out.
    unlisted: Container[int] = ()
    #: On every protocol; Yellowstone's token is the header `x-token`.
    required_headers: Mapping[str, str] = field(default_factory=dict)
    #: Seconds added to each HTTP reply.
    latency: float = 0
    gzip: bool = False
    #: HTTP requests admitted in any one second. The rest get 429 and count in `throttled`.
    rate_limit: int | None = None
    #: How many slots `from_slot` can reach back. 0 turns replay off.
    replay_window: int = 150
    #: The gRPC filter kinds, such as "blocks", for which an accepted `from_slot` replays nothing.
    replay_ignores: Collection[str] = ()
    #: Send block meta before the slot's transactions.
    block_meta_first: bool = False
    #: False for an older plugin, whose V1 transactions look like v0.
    v1_config: bool = True
    #: Seconds between Yellowstone pings.
    ping_interval: float = 10

    def __post_init__(self) -> None:
        self.requests: deque[Request] = deque(maxlen=LOGGED_REQUESTS)
        self.peak_concurrency = 0
        self.throttled = 0
        #: One entry for each live subscription.
        self.subscriptions: set[object] = set()
        self._concurrency = 0
        self._admitted: deque[float] = deque()
        self._faults: list[Rule[Fault]] = []
        self._rewrites: list[Rule[Change]] = []
        self._lock = threading.Lock()
        self._rewritten = lru_cache(16)(self._rewrite)

    def script(
        self,
        target: str,
        fault: Fault,
        *,
        on: Container[Any] | None = None,
        times: int | None = None,
    ) -> Rule[Fault]:
        """Meet `target` with `fault`, for ever by default. The oldest rule that applies wins."""
        rule = Rule(target, fault, on, times)
        self._faults.append(rule)
        return rule

    def rewrite(self, change: Change, *, on: Container[int] | None = None) -> Rule[Change]:
        """Change this provider's copy of the blocks in slots `on`, or of all, on every protocol."""
        rule = Rule("block", change, on)
        self._rewrites.append(rule)
        return rule

    def heal(self) -> None:
        """Cancel every scripted fault and rewrite."""
        for rules in (self._faults, self._rewrites):
            while rules:
                rules.pop().cancel()

    def calls(self, method: str) -> list[Request]:
        return [request for request in self.requests.copy() if request.method == method]

    @property
    def tip(self) -> int:
        position = self.chain.tip - self.lag
        return next(self.chain.slots(last=position, reverse=True), position)

    @property
    def first_available(self) -> int:
        return max(self.floor, self.chain.first_slot)

    def block(self, slot: int) -> Json:
        """This provider's copy of a block that exists. Shared: do not change it."""
        changes = tuple(rule for rule in self._rewrites if rule.applies(slot))
        return self._rewritten(slot, changes, self.chain.revision)

    def _rewrite(self, slot: int, rules: tuple[Rule[Change], ...], _revision: int) -> Json:
        [(_, block)] = self.chain.blocks(slot, slot)
        for rule in rules:
            rule.action(block)
        return block

    def fault(
        self, *targets: str, subject: object = None
    ) -> tuple[Fault | None, Callable[[], bool]]:
        """The scripted fault that is due, and a test for whether it still holds the answer back."""
        with self._lock:
            due = (r for r in self._faults if r.target in targets and r.applies(subject))
            rule = next(due, None)
            if rule is None:
                return None, lambda: False
            rule.hits += 1
        until = time.monotonic() + (rule.action.seconds if isinstance(rule.action, Stall) else 0)
        return rule.action, lambda: not rule.cancelled and time.monotonic() < until

    def authorizes(self, headers: Mapping[str, str]) -> bool:
        required = self.required_headers.items()
        return all(headers.get(name.lower()) == value for name, value in required)

    def admits(self) -> bool:
        if self.rate_limit is None:
            return True
        with self._lock:
            now = time.monotonic()
            while self._admitted and self._admitted[0] <= now - 1:
                self._admitted.popleft()
            if len(self._admitted) >= self.rate_limit:
                self.throttled += 1
                return False
            self._admitted.append(now)
            return True

    @contextmanager
    def busy(self) -> Iterator[None]:
        with self._lock:
            self._concurrency += 1
            self.peak_concurrency = max(self.peak_concurrency, self._concurrency)
        try:
            yield
        finally:
            with self._lock:
                self._concurrency -= 1
