"""Creating, starting and stopping the private cluster.

One file lock orders everything. Whoever starts the cluster takes it and hands it down to initdb
and to the server, so it is free exactly when none of their processes is left, however they ended.
"""

import fcntl
import os
import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO
from urllib.parse import quote

from ksp_pipeline.errors import StoreError, StoreUnavailable
from ksp_pipeline.store.cluster import failures
from ksp_pipeline.store.cluster.address import Address
from ksp_pipeline.store.cluster.configuration import PORT, configure
from ksp_pipeline.store.cluster.programs import find_programs, opened, server_account

DATABASE = "ksp"
ROLE = "ksp"
INITDB_OPTIONS = (
    f"--username={ROLE}",
    "--auth-local=trust",
    "--auth-host=reject",
    "--encoding=UTF8",
    "--locale=C",
    "--data-checksums",
)
POLL_SECONDS = 0.02
ORPHAN_SECONDS = 2
PATIENCE_SECONDS = 120


class Cluster:
    def __init__(self, home: Path) -> None:
        self._home = home.resolve()
        self._folder = self._home / "postgres"
        self.data_directory = self._folder / "data"
        # Outside the folder, so that it still speaks when the folder is gone or not mounted.
        self._marker = self._home / "postgres.created"
        self._output = self._folder / "start.log"
        self._address = Address(self.data_directory)

    def url(self, database: str = DATABASE) -> str:
        name = quote(database, safe="")
        return f"postgresql://{ROLE}@/{name}?host={self._address.host}&port={PORT}"

    def running(self) -> bool:
        with failures.explained(self._home):
            return self._address.answers()

    def start(self) -> str:
        """Create and start the cluster as needed, and give the URL of its `ksp` database."""
        with failures.explained(self._home):
            if not self._ready():
                self._make_folder()
                self._bring_up()
        return self.url()

    def create_database(self, name: str) -> str:
        """Add a database to the running cluster unless it exists, and give its URL."""
        # Imported here because `start` is on the path of every command.
        import psycopg
        from psycopg import sql

        try:
            with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
                connection.execute("SELECT pg_advisory_lock(hashtext(%s))", [name])
                known = connection.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name])
                if not known.fetchone():
                    connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        except psycopg.errors.DiskFull:
            raise failures.disk_full(self._home) from None
        except psycopg.OperationalError:
            raise StoreUnavailable(
                f"Postgres could not create the database {name}. See {self.data_directory}/log."
            ) from None
        return self.url(name)

    def stop(self) -> None:
        """Roll back open transactions, write a checkpoint, and wait for the last process."""
        with failures.explained(self._home):
            if not self._folder.exists():
                return
            for _ in self._polls():
                with self._idle() as lock:
                    if lock:
                        self._address.unlink()
                        return
                # Only a server that answers vouches for the pid on file.
                if self._address.answers() and (lines := self._pid_file()):
                    with suppress(ProcessLookupError):
                        os.kill(int(lines[0]), signal.SIGINT)

    def _pid_file(self) -> list[bytes]:
        try:
            return (self.data_directory / "postmaster.pid").read_bytes().split()
        except FileNotFoundError:
            return []

    def _ready(self) -> bool:
        # In this order, since a killed server leaves "ready" on file until the next one listens.
        return self._address.answers() and self._pid_file()[-1:] == [b"ready"]

    def _polls(self) -> Iterator[None]:
        """Recovery and the last checkpoint take what they take: only silence runs out of time."""
        heard = time.monotonic()
        while time.monotonic() < heard + PATIENCE_SECONDS:
            yield
            time.sleep(POLL_SECONDS)
            if self._address.answers():
                heard = time.monotonic()
            elif time.monotonic() > heard + ORPHAN_SECONDS:
                _end_orphans(self.data_directory)
        raise StoreUnavailable(
            f"Postgres does not answer, yet some of its processes still hold {self._folder}/lock. "
            "Wait for them or end them (`fuser` on that file lists them), then try again."
        )

    @contextmanager
    def _idle(self) -> Iterator[IO[bytes] | None]:
        """The lock if nothing is using the cluster, a server started by hand included."""
        with (self._folder / "lock").open("ab") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                idle = False
            else:
                idle = not self._address.answers()
            yield lock if idle else None

    def _make_folder(self) -> None:
        existed = self._marker.exists() or self.data_directory.is_symlink()
        if existed and not (self.data_directory / "PG_VERSION").exists():
            raise StoreError(
                f"The archive that was in {self.data_directory} is missing. Put it back or mount "
                f"its disk. To start an empty archive instead, delete {self._folder} and "
                f"{self._marker}."
            )
        self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        # A link counts too: in a shared home, another user's could lead root anywhere.
        if others := {self._folder.lstat().st_uid, self._folder.stat().st_uid} - {os.geteuid()}:
            raise StoreError(
                f"{self._folder} belongs to the user with id {min(others)}. Run KSP as that user, "
                "or take the folder over with `chown -R`."
            )
        self._folder.chmod(0o700)

    def _bring_up(self) -> None:
        launched = False
        for _ in self._polls():
            if self._ready():
                return
            with self._idle() as lock:
                if lock is None:
                    continue
                if launched:
                    raise failures.from_logs(self._home, self.data_directory, self._output)
                with self._output.open("wb") as log:
                    if not self.data_directory.exists():
                        self._create(lock, log)
                    self._launch(lock, log)
                launched = True

    def _create(self, lock: IO[bytes], log: IO[bytes]) -> None:
        """Build the data directory under another name, so that it exists whole or not at all."""
        programs = find_programs()
        draft = self._folder / "draft"
        with suppress(FileNotFoundError):
            shutil.rmtree(draft)
        draft.mkdir()
        _hand_over(draft)
        run = partial(programs.run, data=draft, lock=lock, log=log)
        create = f"CREATE DATABASE {DATABASE}\n".encode()
        if not (
            run("initdb", *INITDB_OPTIONS)
            and run("postgres", "--single", "-c", "exit_on_error=on", "postgres", sql=create)
        ):
            raise failures.from_logs(self._home, self._folder, self._output)
        draft.rename(self.data_directory)
        with opened(self._folder) as descriptor:
            os.fsync(descriptor)

    def _launch(self, lock: IO[bytes], log: IO[bytes]) -> None:
        data = self.data_directory
        version = (data / "PG_VERSION").read_bytes().strip()
        if not version.isdigit():
            raise StoreError(f"{data}/PG_VERSION is damaged. Restore it from a backup.")
        programs = find_programs(int(version))
        self._marker.touch()
        configure(data)
        _hand_over(data)
        # The lock proves these stale. Postgres would believe them if, after a reboot or in a
        # copy of the home, their pid belonged to a living process.
        for name in ("postmaster.pid", f".s.PGSQL.{PORT}.lock"):
            (data / name).unlink(missing_ok=True)
        programs.run("postgres", data=data, lock=lock, log=log, detach=True)


def _hand_over(data: Path) -> None:
    """Give a data directory the owner and mode that Postgres demands, which a copy loses."""
    data.chmod(0o700)
    account = server_account()
    if account and data.stat().st_uid != account.pw_uid:
        # The top comes last, so that an interrupted pass is made again.
        for path in (*data.rglob("*"), data.resolve()):
            os.lchown(path, account.pw_uid, account.pw_gid)


def _end_orphans(data: Path) -> None:
    """A backend busy with a query does not notice that its postmaster was killed."""
    import psutil  # rarely needed, and slow to import

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            # Only a postmaster's children bear this title, and only ours work in this directory.
            title = " ".join(process.cmdline())
            if title.startswith("postgres: ksp: ") and data.samefile(process.cwd()):
                parent = process.parent()
                if parent is None or parent.name() != "postgres":
                    process.send_signal(signal.SIGQUIT)
