"""Connections to Postgres, and its errors in KSP's words."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from select import POLLIN, poll
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import BytesBinaryDumper

from ksp_pipeline.errors import CorruptSegment, StoreError, StoreUnavailable, UsageError
from ksp_pipeline.store.disk import Disk

Connection = psycopg.Connection[tuple[Any, ...]]

SCHEMA = "ksp_store"
LOCKS = 0x4B5350
"""The first half of KSP's advisory lock keys. The second half is a slot, or one of these."""
MIGRATION_LOCK = -1
WRITERS_LOCK = -2
"""Every write holds it shared, so holding it alone shuts writers out."""

_OLDEST_SERVER = 14
_DEFAULTS = {
    "application_name": "ksp",
    "client_encoding": "UTF8",
    "connect_timeout": 10,
    "keepalives_idle": 20,
    "keepalives_interval": 5,
    "tcp_user_timeout": 60_000,
}
# A generic plan would lock every partition; the rest undoes server defaults that KSP cannot use.
_SESSION = f"""
    set search_path = {SCHEMA}; set plan_cache_mode = force_custom_plan; set jit = off;
    set random_page_cost = 1.1; set default_transaction_isolation = 'read committed';
    select set_config('synchronous_commit', 'on', false)
    where current_setting('synchronous_commit') = 'off'
"""
# libpq's own text names the host and the user, so only its sense is passed on.
_REFUSALS = {
    "authentication failed": "the user name or password is wrong",
    "no password supplied": "the server asks for a password",
    "does not exist": "the database or the user does not exist",
    "pg_hba.conf": "the server's pg_hba.conf does not admit this user",
    "permission denied": "this user may not connect to the database",
}


class Database:
    """Lends autocommit connections to any thread, and keeps them for the next."""

    def __init__(self, url: str) -> None:
        self._parameters: dict[str, Any] = _DEFAULTS | parameters_of(url)
        self.disk = Disk(str(self._parameters.get("host", "")))
        self._idle: deque[Connection] = deque()

    def connect(self) -> Connection:
        """A connection of the caller's own, for locks that must last as long as it does."""
        try:
            connection = psycopg.connect(autocommit=True, **self._parameters)
        except psycopg.Error as error:
            for words, cause in _REFUSALS.items():
                if words in str(error):
                    raise StoreError(f"Postgres refused the connection: {cause}") from None
            raise StoreUnavailable(self._why_unreachable()) from None
        if connection.info.server_version < _OLDEST_SERVER * 10_000:
            connection.close()
            raise StoreError(f"KSP needs Postgres {_OLDEST_SERVER} or later")
        # COPY picks a dumper by type, and for bytea the default is not the compiled one.
        connection.adapters.register_dumper(None, BytesBinaryDumper)
        with translated():
            connection.execute(_SESSION)
        return connection

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        connection = self._take()
        try:
            with translated():
                yield connection
        finally:
            if connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                self._idle.append(connection)
            else:
                connection.close()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A connection whose reads all see the same moment."""
        with self.connection() as connection, connection.transaction():
            # The lock comes before the snapshot, which would not hide a partition's drop.
            connection.execute(
                """set transaction isolation level repeatable read, read only;
                   lock table only segment in access share mode"""
            )
            yield connection

    def rows(self, query: str, parameters: Any = None) -> list[tuple[Any, ...]]:
        with self.connection() as connection:
            return connection.execute(query, parameters).fetchall()

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _why_unreachable(self) -> str:
        if self.disk.pause():
            return "Postgres takes no connections, and its disk is full: free some space"
        return "Postgres is not reachable, or takes no connections"

    def _take(self) -> Connection:
        with suppress(IndexError):
            while not _is_alive(connection := self._idle.pop()):
                connection.close()
            return connection
        return self.connect()


def parameters_of(url: str) -> dict[str, str]:
    try:
        return {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except psycopg.Error:
        raise UsageError(
            "the database URL is malformed: write postgresql://USER:PASSWORD@HOST/DATABASE"
        ) from None


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except errors.DiskFull:
        raise StoreUnavailable("the disk under Postgres is full: free some space") from None
    except errors.DataCorrupted as error:
        raise CorruptSegment(
            f"Postgres found damage ({error.diag.message_primary}): run `ksp verify` on these "
            "slots, then `ksp repair`; if it stays, restore a backup"
        ) from None
    except errors.InsufficientPrivilege as error:
        cause = error.diag.message_primary
        raise StoreError(f"{cause}: KSP's user must be able to create schemas there") from None
    except errors.ReadOnlySqlTransaction:
        raise StoreUnavailable("Postgres is read-only: it may be a standby") from None
    except psycopg.OperationalError as error:
        cause = error.diag.message_primary or "the connection was lost"
        raise StoreUnavailable(f"Postgres is unavailable: {cause}") from None
    except psycopg.Error as error:
        raise StoreError(f"Postgres failed: {error.diag.message_primary or error}") from error


def _is_alive(connection: Connection) -> bool:
    """An idle connection has something to read only when the server has hung up."""
    poller = poll()
    poller.register(connection.fileno(), POLLIN)
    return not poller.poll(0)
