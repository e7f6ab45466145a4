"""What the live worker says of itself. It holds no URL, signature, payload or filter account."""

from datetime import datetime
from typing import Literal

import msgspec

from ksp_pipeline.raw.slots import SlotRange

State = Literal["Created", "Starting", "Running", "Stopping", "Stopped", "Faulted"]
Health = Literal["Healthy", "Degraded", "Blocked", "Unhealthy"]
SourceState = Literal["Connecting", "Streaming", "Reconnecting", "Standby", "Failed", "Stopped"]
Continuity = Literal["unknown", "repairing", "proven"]


class Counters(msgspec.Struct):
    """Since the run began. None ever goes down."""

    signals: int = 0
    """Messages and polls."""
    full_material: int = 0
    """Whole transactions committed."""
    blocks: int = 0
    received_bytes: int = 0
    rejected: int = 0
    """Slots that came malformed or incomplete, and were left to repair."""
    hydrations_asked: int = 0
    hydrations_done: int = 0
    hydrations_missing: int = 0
    new_entities: int = 0
    repeated_entities: int = 0
    new_observations: int = 0
    repeated_observations: int = 0
    gaps_detected: int = 0
    gaps_repaired: int = 0
    gaps_unresolved: int = 0
    reconnects: int = 0
    replays: int = 0
    unresolved_content_conflict_count: int = 0
    """Cases opened."""
    auto_resolved_conflict_count: int = 0
    canonical_promotion_count: int = 0


class SourceSnapshot(msgspec.Struct, kw_only=True):
    id: str
    kind: str
    role: str
    priority: int
    required: bool
    state: SourceState
    health: Health
    continuity: Continuity
    error: str | None
    """A static code."""
    slot: int | None
    lag_slots: int | None
    queued_bytes: int
    counters: Counters


class Snapshot(msgspec.Struct, kw_only=True):
    run: str
    sequence: int
    time: datetime
    started_at: datetime
    state: State
    health: Health
    activity: str
    """What it is doing, or why it is not Healthy, in words."""
    error: str | None = None
    """A static code, when Faulted."""
    scope: str
    first_slot: int | None = None
    tip: int | None = None
    """The highest finalized slot that it knows of."""
    frontier: int | None = None
    """Up to here, whatever is missing is a gap on record."""
    complete_to: int | None = None
    """Nothing is missing from `first_slot` to here."""
    lag_slots: int = 0
    lag_seconds: float = 0.0
    transactions_per_second: float = 0.0
    commit_seconds_p50: float | None = None
    commit_seconds_p99: float | None = None
    """From a stream's frame to its commit, over the last thousand."""
    repairs: list[SlotRange] = []
    gaps: list[SlotRange] = []
    """The first few of this run's, under repair or not."""
    open_cases: int = 0
    """In this run's slots."""
    counters: Counters = msgspec.field(default_factory=Counters)
    sources: list[SourceSnapshot] = []

    @property
    def alive(self) -> bool:
        return self.state not in ("Stopped", "Faulted")
