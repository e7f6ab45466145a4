"""Why the server could not be set up or started, and what to do about it."""

import errno
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ksp_pipeline.errors import StoreError

# Below a few WAL files' worth, Postgres may fail without room to log why.
LITTLE_SPACE = 64 * 2**20


def disk_full(home: Path) -> StoreError:
    return StoreError(
        f"The disk that holds {home} is full. Free some space, or move that folder to a larger "
        "disk and point KSP_HOME at it. Delete nothing inside its `postgres` folder."
    )


@contextmanager
def explained(home: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(home) from None
        raise StoreError(
            f"KSP cannot use {error.filename or home}: {error.strerror}. Make {home} a folder "
            "that you own and can write to, or point KSP_HOME at one."
        ) from None


def from_logs(home: Path, data: Path, output: Path) -> StoreError:
    """`output` has what the programs printed; the server moves on to its own log once it can."""
    log = output
    if b"redirecting log output" in output.read_bytes():
        log = max(data.glob("log/*.log"), key=lambda file: file.stat().st_mtime, default=output)
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 8192))
        tail = file.read().decode(errors="replace")
    last_start = tail.rpartition("starting PostgreSQL")[2]
    if re.search("No space left|quota exceeded", last_start) or (
        shutil.disk_usage(data).free < LITTLE_SPACE
    ):
        return disk_full(home)
    cause = re.search(r"(?:FATAL|PANIC|error): +(.*)", last_start)
    return StoreError(
        f"Postgres did not start: {cause[1] if cause else 'it gave no reason'}. See {log}."
    )
