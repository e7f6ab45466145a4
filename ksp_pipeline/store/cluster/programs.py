"""Finding the Postgres server programs, and running them as someone other than root."""

import os
import pwd
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ksp_pipeline.errors import StoreError

OLDEST_MAJOR = 14
# Patterns below the root directory, tried after PATH.
USUAL_PLACES = (
    "opt/ksp/postgres/bin",  # conda-forge, from `make install` as root
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/local/pgsql/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)
DESCRIPTORS = Path("/proc/self/fd")


def server_account() -> pwd.struct_passwd | None:
    """Who runs the server in place of root, whom Postgres refuses. None for an ordinary user."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        raise StoreError(
            "Postgres cannot run as root, and there is no `postgres` account to run it. "
            "Run KSP as an ordinary user, or add the account: useradd --system postgres"
        ) from None


def _run(command: list[str], **options: Any) -> subprocess.CompletedProcess[bytes]:
    if account := server_account():
        options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    # A bare environment keeps the caller's secrets and PG* variables from the server.
    environment = {"PATH": os.defpath, "LC_ALL": "C"}
    return subprocess.run(command, cwd="/", env=environment, start_new_session=True, **options)


@contextmanager
def opened(directory: Path) -> Iterator[int]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class Programs:
    directory: Path
    major: int

    def run(
        self,
        program: str,
        *arguments: str,
        data: Path,
        lock: IO[bytes],
        log: IO[bytes],
        sql: bytes = b"",
        detach: bool = False,
    ) -> bool:
        """Run a program on a data directory. It and all its children hold `lock` while alive."""
        with opened(data) as descriptor:
            # Through a descriptor, the server reaches its data without any right to the folders
            # above, such as a 0700 /root, and keeps it if the home is renamed.
            path = DESCRIPTORS / str(descriptor) if DESCRIPTORS.is_dir() else data
            command = [str(self.directory / program), *arguments]
            command.insert(2 if "--single" in arguments else 1, f"-D{path}")
            if detach:
                command = ["/bin/sh", "-c", '"$@" </dev/null &', "sh", *command]
            kept = (descriptor, lock.fileno())
            return _run(command, input=sql, stdout=log, stderr=log, pass_fds=kept).returncode == 0


def _installed() -> Iterator[Programs]:
    # `make install` puts an ordinary user's conda-forge build inside the virtual environment.
    places = [*map(Path, os.get_exec_path()), Path(sys.prefix, "postgres", "bin")]
    for pattern in USUAL_PLACES:
        places += sorted(Path("/").glob(pattern), reverse=True)
    for place in places:
        try:
            server = (place / "postgres").resolve(strict=True)
            server.with_name("initdb").stat()
            answer = _run([str(server), "--version"], input=b"", capture_output=True).stdout
        except OSError:  # absent, or out of the server account's reach
            continue
        if version := re.search(rb"\(PostgreSQL\) (\d+)", answer):
            yield Programs(server.parent, int(version[1]))


def find_programs(major: int | None = None) -> Programs:
    """The programs of one major version, or the first that are recent enough."""
    others = set()
    for programs in _installed():
        if programs.major == major or (major is None and programs.major >= OLDEST_MAJOR):
            return programs
        others.add(programs.major)
    found = f"only version {', '.join(map(str, sorted(others)))}" if others else "none"
    reach = " For root, they must be in a folder that the account `postgres` can enter."
    reach = reach if server_account() else ""
    if major is None:
        raise StoreError(
            f"KSP needs the server programs of Postgres {OLDEST_MAJOR} or later, and found "
            f"{found}. Run `make install` in a checkout, or install `postgresql` with apt, "
            f"Homebrew or conda-forge.{reach} To use an existing server, set KSP_DATABASE_URL."
        )
    raise StoreError(
        f"The archive was made by Postgres {major} and opens only with that version's server "
        f"programs; KSP found {found}. Install `postgresql-{major}` with apt, "
        f"`postgresql@{major}` with Homebrew, or `postgresql={major}` from conda-forge and put "
        f"it on PATH.{reach} The archive is unchanged."
    )
