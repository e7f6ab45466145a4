"""How clients reach the socket, which lies in the data directory."""

import hashlib
import os
import re
import socket
import stat
from contextlib import suppress
from pathlib import Path

from ksp_pipeline.errors import StoreError
from ksp_pipeline.store.cluster.configuration import PORT

# A socket's whole path has about 100 bytes, and libpq splits it at commas.
USABLE_PATH = re.compile(r"[A-Za-z0-9_./-]{1,85}")
LINKS = Path("/tmp")


class Address:
    """The data directory itself where its path will do, else a short private link to it."""

    def __init__(self, data: Path) -> None:
        self._data = data
        self.host = data
        if not USABLE_PATH.fullmatch(str(data)):
            digest = hashlib.sha256(bytes(data)).hexdigest()[:24]
            self.host = LINKS / f"ksp-sockets-{os.geteuid()}" / digest

    def answers(self) -> bool:
        if not self._data.exists():
            return False
        self._link()
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.host / f".s.PGSQL.{PORT}")) == 0

    def unlink(self) -> None:
        if self.host != self._data:
            self.host.unlink(missing_ok=True)

    def _link(self) -> None:
        if self.host == self._data:
            return
        folder = self.host.parent
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid != os.geteuid() or stat.S_IMODE(status.st_mode) & 0o077:
            raise StoreError(
                f"{folder} must be a folder that only you can open. Remove it, or move KSP_HOME "
                "to a short path without spaces, which needs no such folder."
            )
        with suppress(FileExistsError):
            self.host.symlink_to(self._data)
