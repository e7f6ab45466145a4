"""The live worker's lock, and its latest snapshot."""

import threading

import msgspec
from msgspec.structs import replace
from psycopg import errors

from ksp_pipeline.errors import KspError, StoreUnavailable
from ksp_pipeline.store.database import Connection, Database, translated
from ksp_pipeline.store.snapshots import Snapshot

LOST = "lost"
"""The error code of a worker that ended without a last snapshot, or has lost Postgres."""

# A worker that was just killed has let go within the first. A frozen one, or one on a machine that
# has vanished, is made to by the second.
_SESSION = "set lock_timeout = '2s'; set idle_session_timeout = '60s'"
_LOCK = "select pg_advisory_lock(hashtext('ksp worker'), 0)"


class WorkerRunning(KspError):
    """Another live worker holds the archive."""


class Lease:
    """One for an archive. It is a lock of one connection, so it ends with the process."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._connection: Connection | None = None
        self._turn = threading.Lock()
        self._closed = False

    def publish(self, snapshot: Snapshot) -> None:
        """Takes the lock first if it is not held, as after a restart of Postgres."""
        with self._turn, translated():
            if self._closed:
                return
            if not self._connection or self._connection.closed:
                self._connection = self._lock(snapshot.run)
            try:
                self._connection.execute(
                    """insert into worker as w values (true, pg_backend_pid(), %s, %s)
                       on conflict (only_row) do update
                       set backend = excluded.backend, snapshot = excluded.snapshot,
                           frontier = greatest(w.frontier, excluded.frontier)""",
                    (snapshot.frontier, msgspec.json.encode(snapshot).decode()),
                )
            except errors.IdleSessionTimeout:
                self._connection.close()
                raise StoreUnavailable("Postgres ended the worker's idle connection") from None

    def close(self) -> None:
        self._closed = True
        # A connection that hangs is left to its thread.
        if self._turn.acquire(timeout=1):
            if self._connection:
                self._connection.close()
            self._turn.release()

    def _lock(self, run: str) -> Connection:
        connection = self._database.connect()
        try:
            connection.execute(_SESSION)
            connection.execute(_LOCK)
        except BaseException as error:
            connection.close()
            if not isinstance(error, errors.LockNotAvailable):
                raise
            holder = self._database.rows("select snapshot->>'run' from worker")
            if self._connection and holder == [(run,)]:
                raise StoreUnavailable("Postgres still holds a lost connection's lock") from None
            raise WorkerRunning(
                "another live worker is running on this archive: see `ksp status`"
            ) from None
        return connection


class Workers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def lease(self) -> Lease:
        return Lease(self._database)

    def latest(self) -> Snapshot | None:
        """`alive` is true only while its worker holds the lock; a killed one shows as Faulted."""
        rows = self._database.rows("select snapshot::text, locked from worker_state")
        if not rows:
            return None
        snapshot = msgspec.json.decode(rows[0][0], type=Snapshot)
        if rows[0][1] or not snapshot.alive:
            return snapshot
        return replace(
            snapshot,
            state="Faulted",
            health="Unhealthy",
            error=LOST,
            activity="it was killed, or has lost its connection to Postgres",
            transactions_per_second=0.0,
            repairs=[],
            sources=[
                replace(it, state="Stopped", health="Unhealthy", continuity="unknown")
                for it in snapshot.sources
            ],
        )

    def frontier(self) -> int | None:
        """The last slot that any run has asked for."""
        rows = self._database.rows("select frontier from worker where frontier is not null")
        return int(rows[0][0]) if rows else None
