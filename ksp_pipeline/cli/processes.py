"""The processes of one `ksp up`, and how to end them even after it was killed.

Each carries a random mark in its environment, and hands it down to its own children. The mark is
written in the home's lock file, so nothing is ever signalled by name, or by a pid that may have
been given to another program since.
"""

import fcntl
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil

from ksp_pipeline.errors import KspError, UsageError

LOCK_FILE = "up.lock"
_MARK = "KSP_STARTED_BY"
_GRACE_SECONDS = 10
_SUPERVISOR_SECONDS = 180


class Processes:
    def __init__(self, home: Path, mark: str) -> None:
        self._logs = home / "logs"
        self._mark = mark

    def log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def start(self, name: str, *arguments: object, piped: bool = False) -> subprocess.Popen[bytes]:
        """Runs a Python module. In a session of its own, it leaves Ctrl-C to the supervisor."""
        self._logs.mkdir(mode=0o700, exist_ok=True)
        with suppress(FileNotFoundError):
            self.log(name).replace(self.log(f"{name}.previous"))
        with self.log(name).open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-m", *map(str, arguments)],
                stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
                stdout=subprocess.PIPE if piped else log,
                stderr=log,
                # Neither it nor Dagster's code servers may import from the current folder.
                env=os.environ | {_MARK: self._mark, "PYTHONSAFEPATH": "1"},
                start_new_session=True,
            )

    def end_all(self) -> None:
        for process in self._marked():
            with suppress(psutil.Error):
                process.terminate()
        deadline = time.monotonic() + _GRACE_SECONDS
        while left := self._marked():
            if time.monotonic() > deadline:
                for process in left:
                    with suppress(psutil.Error):
                        process.kill()
            time.sleep(0.1)

    def _marked(self) -> list[psutil.Process]:
        return [
            it
            for it in psutil.process_iter(["environ"])
            if (it.info["environ"] or {}).get(_MARK) == self._mark and it.pid != os.getpid()
        ]


@contextmanager
def claimed(home: Path, *, evict: bool = False) -> Iterator[Processes]:
    """Holds the home, with nothing left of an earlier `ksp up`. `evict` stops one that is alive."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(
        home / LOCK_FILE, "a+", opener=lambda path, flags: os.open(path, flags, 0o600)
    ) as file:
        if not _lock(file):
            if not evict:
                raise UsageError(f"`ksp up` is already running on {home}: `ksp down` stops it")
            _evict(file)
        if record := _record(file):
            Processes(home, record[1]).end_all()
        mark = secrets.token_hex(16)
        file.truncate(0)
        # Only a supervisor may be evicted: a second `ksp down` waits for the first.
        print(0 if evict else os.getpid(), mark, file=file, flush=True)
        processes = Processes(home, mark)
        try:
            yield processes
        finally:
            processes.end_all()
            file.truncate(0)


def _lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _record(file: IO[str]) -> tuple[int, str] | None:
    file.seek(0)
    match file.read().split():
        case [pid, mark] if pid.isdigit():
            return int(pid), mark
    return None


def _evict(file: IO[str]) -> None:
    deadline = time.monotonic() + _SUPERVISOR_SECONDS
    asked = set()
    while not _lock(file):
        if time.monotonic() > deadline:
            raise KspError("`ksp up` does not stop: kill it, then run `ksp down` again")
        if (record := _record(file)) and record[0] and record not in asked:
            asked.add(record)
            with suppress(psutil.Error):
                holder = psutil.Process(record[0])
                # The pid on file may be that of a killed supervisor, while its successor cleans up.
                if any(Path(it.path).name == LOCK_FILE for it in holder.open_files()):
                    holder.terminate()
        time.sleep(0.1)
