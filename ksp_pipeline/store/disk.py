"""Keeps writers from filling the disk of the private cluster, where Postgres would crash."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

from ksp_pipeline.errors import StoreUnavailable

_RESERVE = 1 << 30
"""For commits under way, checkpoints and pruning; or a tenth of a disk that is small."""
_POLL = 0.25


class Disk:
    def __init__(self, host: str) -> None:
        # Only the private cluster has its socket in its data directory.
        folder = Path(host)
        self._folder = folder if folder.is_absolute() and _holds_cluster(folder) else None

    def free_bytes(self) -> int | None:
        """None for a server of the user's own, whose disk KSP cannot see."""
        return shutil.disk_usage(self._folder).free if self._folder else None

    def pause(self) -> str | None:
        """Why writers are waiting, if they are."""
        if not self._folder:
            return None
        total, _, free = shutil.disk_usage(self._folder)
        if free >= (reserve := min(_RESERVE, total // 10)):
            return None
        return (
            f"the disk is nearly full ({free >> 20:,} MiB free): "
            f"writing is paused until {reserve >> 20:,} MiB are free"
        )

    def wait_for_room(self, stopped: Callable[[], bool]) -> None:
        while reason := self.pause():
            if stopped():
                raise StoreUnavailable(reason)
            time.sleep(_POLL)


def _holds_cluster(folder: Path) -> bool:
    try:
        return (folder / "PG_VERSION").exists()
    except PermissionError:
        return False
