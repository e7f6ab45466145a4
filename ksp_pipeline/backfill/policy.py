"""The bounds of automatic repair: `[repair]` in ksp.toml."""

from typing import Annotated

import msgspec

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e8)]
_BACKOFF = 4


class RepairPolicy(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    max_slots: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 10_000
    """A larger gap is parked."""
    max_attempts: Annotated[int, msgspec.Meta(ge=1, le=100)] = 6
    """A gap that is still there after this many is parked."""
    initial_delay: _Seconds = 60.0
    max_delay: _Seconds = 21_600.0

    @property
    def delays(self) -> list[float]:
        """The wait after each attempt but the last."""
        waits = range(self.max_attempts - 1)
        return [min(self.max_delay, self.initial_delay * float(_BACKOFF**it)) for it in waits]
