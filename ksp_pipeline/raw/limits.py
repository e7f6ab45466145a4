"""What a transport and a rate limiter say to each other, since neither may know the other."""

from typing import NamedTuple, Protocol


class Limits(NamedTuple):
    requests_per_second: float | None
    bytes_per_second: float | None
    concurrency: int


class Admission(NamedTuple):
    lane: int | None
    """Held until it is released. None means "ask again after `wait`"."""
    wait: float
    """Seconds before the request may go."""
    cooling: bool
    """The endpoint has asked some process to hold off."""


class Report(NamedTuple):
    seconds: float
    reply_bytes: int
    failed: bool
    cool_for: float
    denied_slot: int | None
    """A slot that the endpoint called skipped."""


class Limiter(Protocol):
    def admit(self, endpoint: str, limits: Limits) -> Admission: ...

    def release(self, endpoint: str, limits: Limits, lane: int, report: Report) -> None: ...
