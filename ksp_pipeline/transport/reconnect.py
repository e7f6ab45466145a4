"""When to try again: for a source's connection, and for the Store."""

import math
import random
import time
from collections.abc import Callable

import msgspec

from ksp_pipeline.errors import UsageError


class ReconnectPolicy(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Durations are in seconds."""

    initial_delay: float = 0.5
    max_delay: float = 30.0
    backoff_multiplier: float = 2.0
    # Tries after a failure, until a stable connection resets the count. None never gives up.
    max_attempts: int | None = None
    reset_after_stable_duration: float = 60.0
    # The largest share of a delay that chance takes off it.
    jitter: float = 0.2

    def __post_init__(self) -> None:
        rules = {
            "initial_delay must be above 0": self.initial_delay > 0,
            "max_delay must be finite and at least initial_delay": (
                self.initial_delay <= self.max_delay < math.inf
            ),
            "backoff_multiplier must be at least 1": self.backoff_multiplier >= 1,
            "max_attempts must be 0 or more": self.max_attempts is None or self.max_attempts >= 0,
            "reset_after_stable_duration must be 0 or more": self.reset_after_stable_duration >= 0,
            "jitter must be from 0 to 1": 0 <= self.jitter <= 1,
        }
        for rule, holds in rules.items():
            if not holds:
                raise UsageError(rule)


class Backoff:
    """How far one connection has gone through its policy."""

    def __init__(
        self, policy: ReconnectPolicy, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.attempts = 0
        self._policy = policy
        self._clock = clock
        self._delay = policy.initial_delay
        self._working_since: float | None = None

    def succeeded(self) -> None:
        """Note that work got through. It may be called for every frame or commit."""
        if self._working_since is None:
            self._working_since = self._clock()

    def failed(self) -> float | None:
        """The seconds to wait before the next try, or None once the budget is spent."""
        policy, since = self._policy, self._working_since
        self._working_since = None
        if since is not None and self._clock() - since >= policy.reset_after_stable_duration:
            self.attempts, self._delay = 0, policy.initial_delay
        if policy.max_attempts is not None and self.attempts >= policy.max_attempts:
            return None
        self.attempts += 1
        delay = self._delay
        self._delay = min(delay * policy.backoff_multiplier, policy.max_delay)
        return delay * (1 - policy.jitter * random.random())
