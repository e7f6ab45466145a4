"""What one process has learnt about an endpoint: when to try it next, and when to stop waiting."""

import time
from dataclasses import dataclass

from ksp_pipeline.errors import EndpointError, WrongNetwork
from ksp_pipeline.transport.endpoints import Endpoint
from ksp_pipeline.transport.http import Throttled

_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 30.0
_FAULTS_IN_A_ROW = 6
"""One bad reply may be about one slot; this many say that the endpoint is down."""

# How many seconds of an outage a request waits through, if no other endpoint can serve it.
_PATIENCE = 60.0
_PATIENCE_IF_NEVER_UP = 1.0
_PATIENCE_IF_THROTTLED = 300.0


@dataclass(eq=False)
class Health:
    endpoint: Endpoint
    checked: bool = False
    """Its genesis hash is the archive's."""
    floor: int = 0
    in_flight: int = 0
    turns: int = 0
    error: EndpointError | None = None
    not_before: float = 0.0
    _give_up_at: float | None = None
    _faults: int = 0
    _pauses: int = 0

    @property
    def given_up(self) -> bool:
        """Nothing waits for it, though it is still tried when a pause ends."""
        return self._give_up_at is not None and self.not_before > max(
            self._give_up_at, time.monotonic()
        )

    def answered(self) -> None:
        self._faults = 0
        if self.not_before <= time.monotonic():
            self._give_up_at, self._pauses = None, 0

    def cool(self, seconds: float) -> None:
        self.error = Throttled(f"it asked for a pause of {seconds:.0f} s", "throttled")
        self._pause(seconds, _PATIENCE_IF_THROTTLED)

    def failed(self, error: EndpointError) -> float:
        """Returns how long every process should hold off."""
        self.error = error
        self._faults += 1
        if isinstance(error, WrongNetwork):
            self._pause(float("inf"), 0)
        elif isinstance(error, Throttled):
            seconds = max(error.retry_after or self._next_pause(), 0.05)
            self._pause(seconds, _PATIENCE_IF_THROTTLED)
            return seconds
        elif error.code in ("unauthorized", "tls") and not self.checked:
            self._pause(_LONGEST_PAUSE, 0)
        elif error.code == "unreachable" or self._faults >= _FAULTS_IN_A_ROW or not self.checked:
            self._pause(self._next_pause(), _PATIENCE if self.checked else _PATIENCE_IF_NEVER_UP)
        return 0.0

    def _next_pause(self) -> float:
        # Requests that were under way together fail together, and count once.
        if (left := self.not_before - time.monotonic()) > 0:
            return left
        self._pauses += 1
        return min(_LONGEST_PAUSE, _FIRST_PAUSE * 2.0 ** min(self._pauses - 1, 10))

    def _pause(self, seconds: float, patience: float) -> None:
        now = time.monotonic()
        self.not_before = max(self.not_before, now + seconds)
        if self._give_up_at is None or not patience:
            self._give_up_at = now + patience
