"""Files that appear whole or not at all."""

import fcntl
import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_SYNC_BYTES = 32 << 20


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Written beside `path`, and renamed over it once it is on disk. Writers of a path queue."""
    partial = path.with_name(f".{path.name}.partial")
    with _alone(partial) as file:
        try:
            yield file
            file.flush()
            os.fsync(file.fileno())
        except BaseException:
            partial.unlink()
            raise
        partial.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_summed(file: BinaryIO, chunks: Iterable[bytes]) -> str:
    """Returns their checksum. They go to disk while others are made, not all at the end."""
    digest, unsynced = hashlib.sha256(), 0
    for chunk in chunks:
        digest.update(chunk)
        unsynced += file.write(chunk)
        if unsynced >= _SYNC_BYTES:
            os.fsync(file.fileno())
            unsynced = 0
    return digest.hexdigest()


@contextmanager
def _alone(partial: Path) -> Iterator[BinaryIO]:
    """Its name is fixed, so that the next writer takes over what a killed one left."""
    while True:
        with partial.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            # The writer that was waited for has renamed or removed the file that it locked.
            try:
                if not os.path.samestat(os.fstat(file.fileno()), partial.stat()):
                    continue
            except FileNotFoundError:
                continue
            file.seek(0)
            file.truncate()
            yield file
            return
