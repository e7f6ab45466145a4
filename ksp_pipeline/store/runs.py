"""What Dagster keeps in the Store, and what its sensors ask of the change feed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import quote, urlencode

from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.database import Database, parameters_of, translated
from ksp_pipeline.store.ranges import ranges_of

DAGSTER_SCHEMA = "ksp_dagster"


class Changes(NamedTuple):
    sequence: int
    """Of the last one."""
    slots: list[SlotRange]
    history_entries: int
    decisions: int


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, run: str) -> None:
        self._database.rows(
            "insert into heartbeat (run) values (%s) on conflict do nothing returning run", (run,)
        )

    def beat(self, run: str) -> bool:
        """False once the run has been ended."""
        query = "update heartbeat set beats = beats + 1 where run = %s returning run"
        return bool(self._database.rows(query, (run,)))

    def beats(self, run: str) -> int | None:
        rows = self._database.rows("select beats from heartbeat where run = %s", (run,))
        return rows[0][0] if rows else None

    def end(self, run: str) -> None:
        self._database.rows("delete from heartbeat where run = %s returning run", (run,))

    def live_wanted(self) -> bool:
        return bool(self._database.rows("select wanted from live_switch")[0][0])

    def want_live(self, wanted: bool) -> None:
        self._database.rows(
            "update live_switch set wanted = %(it)s where wanted <> %(it)s returning wanted",
            {"it": wanted},
        )

    def changes(self, after: int, limit: int = 50_000) -> Changes:
        """The next stretch of the feed, summed up."""
        ((sequence, slots, entries, decisions),) = self._database.rows(
            """with next as (select * from change where sequence > %(after)s
                             order by sequence limit %(limit)s)
               select coalesce(max(sequence), %(after)s),
                      (select coalesce(range_agg(run), '{}') from next, unnest(slots) run),
                      coalesce(sum(history_entries), 0), count(*) filter (where kind = 'decision')
               from next""",
            {"after": after, "limit": limit},
        )
        return Changes(sequence, ranges_of(slots), entries, decisions)

    @contextmanager
    def coordinating(self) -> Iterator[None]:
        """Two Dagster daemons on one archive would each launch every run."""
        with self._database.connect() as connection:
            with translated():
                query = "select pg_try_advisory_lock(hashtext('ksp up'))"
                ((taken,),) = connection.execute(query)
            if not taken:
                raise UsageError("`ksp up` is already running on this database, from another home")
            yield

    def other_clients(self) -> int:
        """The connections of other KSP commands, provided that this Store has only one."""
        rows = self._database.rows(
            """select count(*) from pg_stat_activity
               where application_name = 'ksp' and pid <> pg_backend_pid()"""
        )
        return int(rows[0][0])


def sqlalchemy_url(url: str, schema: str) -> str:
    """For dagster-postgres, whose event writes fail on psycopg 3."""
    parameters = parameters_of(url)
    parameters["options"] = f"{parameters.get('options', '')} -c search_path={schema}".strip()
    parameters["application_name"] = "dagster"
    # In this place, SQLAlchemy masks the password whenever it prints the URL.
    user, password = (quote(parameters.pop(name, ""), safe="") for name in ("user", "password"))
    login = f"{user}:{password}" if password else user
    return f"postgresql+psycopg2://{login}@/?{urlencode(parameters, quote_via=quote)}"
