"""The record of campaigns. One is running only while its process holds its lock."""

from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from psycopg.types.json import Jsonb

from ksp_pipeline.errors import NotFound, StoreUnavailable, UsageError
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.database import Connection, Database, translated
from ksp_pipeline.store.ranges import range_text, ranges_of

_LOCK = "select pg_try_advisory_lock(hashtext('ksp campaign'), %s)"
_LARGEST_ID = 2**31 - 1


class Work(NamedTuple):
    scope: str
    slots: SlotRange
    proof: bool


class Campaign(NamedTuple):
    id: int
    state: str
    """running, cancelling, complete, incomplete, failed, cancelled, interrupted or killed."""
    runs: list[str]
    started_at: datetime
    updated_at: datetime
    scopes: list[str]
    request: dict[str, Any]
    """Without its signatures."""
    signature_count: int
    progress: dict[str, Any]
    """Of the latest run."""
    result: dict[str, Any] | None


class Claim:
    """A campaign, held for one run of it."""

    def __init__(self, database: Database, connection: Connection, id_: int) -> None:
        self.id = id_
        self._database = database
        self._connection = connection

    def save(self, progress: dict[str, Any]) -> bool:
        """Returns whether to go on. An outage of Postgres is for the writers to report."""
        with suppress(StoreUnavailable), translated():
            if self._connection.closed:
                self._connection = self._database.connect()
                self._connection.execute(_LOCK, (self.id,))
            rows = self._connection.execute(
                """update campaign set progress = %s, updated_at = now() where id = %s
                   returning state""",
                (Jsonb(progress), self.id),
            ).fetchall()
            return rows != [("cancelled",)]
        return True

    def finish(self, state: str, progress: dict[str, Any], result: dict[str, Any]) -> None:
        self._database.rows(
            "select finish_campaign(%s, %s, %s, %s)",
            (self.id, state, Jsonb(progress), Jsonb(result)),
        )

    def close(self) -> None:
        # Closing alone would free the lock a moment later, after a resume may have tried it.
        with suppress(StoreUnavailable), translated():
            self._connection.execute("select pg_advisory_unlock_all()")
        self._connection.close()


class Campaigns:
    def __init__(self, database: Database) -> None:
        self._database = database

    def claim(
        self, run: str, request: dict[str, Any], work: list[Work], resumes: int | None = None
    ) -> Claim:
        """A new campaign, or another run of one. Either lifts any parking of its slots."""
        connection = self._database.connect()
        try:
            with translated(), connection.transaction():
                id_ = resumes or _insert(connection, request, work)
                if connection.execute(_LOCK, (id_,)).fetchall() != [(True,)]:
                    raise UsageError(f"campaign {id_} is still running")
                connection.execute(
                    """update campaign set state = 'running', runs = runs || %s::text,
                           result = null, progress = '{}', updated_at = now(),
                           request = request || jsonb_build_object('endpoints', %s::text[])
                       where id = %s""",
                    (run, request.get("endpoints", []), id_),
                )
                connection.execute(
                    "select release_gaps(scope, slots) from campaign_work where campaign = %s",
                    (id_,),
                )
        except BaseException:
            connection.close()
            raise
        return Claim(self._database, connection, id_)

    def latest(self, limit: int = 20) -> list[Campaign]:
        return self._select("order by id desc limit %s", limit)

    def running(self) -> list[int]:
        return [id_ for (id_,) in self._database.rows("select id from running_campaign order by 1")]

    def get(self, id_: int) -> Campaign:
        if not (0 < id_ <= _LARGEST_ID and (found := self._select("where id = %s", id_))):
            raise NotFound(f"there is no campaign {id_}: see `ksp campaigns list`")
        return found[0]

    def request(self, id_: int) -> dict[str, Any]:
        request = self.get(id_).request
        ((signatures,),) = self._database.rows(
            "select signatures from campaign where id = %s", (id_,)
        )
        return request | {"signatures": signatures}

    def cancel(self, id_: int) -> None:
        """A running one stops within moments. Either way its gaps are parked."""
        if self.get(id_).state == "complete":
            raise UsageError(f"campaign {id_} is complete: nothing is left to cancel")
        self._database.rows("select finish_campaign(%s, 'cancelled', null, null)", (id_,))

    def proof_asked(self, scope: Scope) -> list[SlotRange]:
        rows = self._database.rows(
            """select coalesce(range_agg(slots), '{}') from campaign_work
               where scope = %s and proof""",
            (scope.id,),
        )
        return ranges_of(rows[0][0])

    def _select(self, clause: str, value: int) -> list[Campaign]:
        query = f"select {', '.join(Campaign._fields)} from ksp.campaigns {clause}"
        return [Campaign(*row) for row in self._database.rows(query, (value,))]


def _insert(connection: Connection, request: dict[str, Any], work: list[Work]) -> int:
    rest = {name: value for name, value in request.items() if name != "signatures"}
    ((id_,),) = connection.execute(
        "insert into campaign (request, signatures) values (%s, %b::text[]) returning id",
        (Jsonb(rest), request.get("signatures", [])),
    ).fetchall()
    for it in work:
        connection.execute(
            "insert into campaign_work values (%s, %s, %s, %s)",
            (id_, it.scope, range_text(it.slots), it.proof),
        )
    return int(id_)
