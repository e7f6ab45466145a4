"""How a campaign or a repair ended."""

from dataclasses import dataclass, field
from typing import Any

from ksp_pipeline.ingest.fetcher import Progress
from ksp_pipeline.raw.slots import SlotRange, union
from ksp_pipeline.store.coverage import Verdict

_MOST_KEPT = 1_000


@dataclass
class Result:
    campaign: int | None = None
    """None for a repair."""
    progress: Progress = field(default_factory=Progress)
    verdicts: list[Verdict] = field(default_factory=list)
    causes: dict[int, str] = field(default_factory=dict)
    """By slot, why it failed."""
    missing: dict[str, str] = field(default_factory=dict)
    """By signature, why no endpoint gave it."""
    shortfalls: list[str] = field(default_factory=list)
    """What was asked for and not met, beside gaps and missing signatures."""
    notes: list[str] = field(default_factory=list)
    outage: str | None = None
    """Why the work ended early, when every endpoint went down."""
    cancelled: bool = False

    @property
    def gaps(self) -> list[SlotRange]:
        return union(gap for verdict in self.verdicts for gap in verdict.gaps)

    @property
    def state(self) -> str:
        """`complete`, `incomplete`, `failed` or `cancelled`."""
        if self.cancelled:
            return "cancelled"
        if self.outage:
            return "failed"
        return "incomplete" if self.gaps or self.missing or self.shortfalls else "complete"

    @property
    def complete(self) -> bool:
        return self.state == "complete"

    def summary(self) -> dict[str, Any]:
        """Plain JSON of a bounded size."""
        return {
            "gaps": self.gaps[:_MOST_KEPT],
            "missing_signatures": list(self.missing)[:_MOST_KEPT],
            "missing_signature_count": len(self.missing),
            "shortfalls": self.shortfalls,
            "notes": self.notes,
            "error": self.outage,
        }
