"""Rate limits that hold across all processes and machines, kept in Postgres."""

import threading
from typing import Any

from ksp_pipeline.raw.limits import Admission, Limits, Report
from ksp_pipeline.store.database import Connection, Database, translated


class Throttle:
    """One for a process; its threads share it. `live` work goes before bulk work."""

    def __init__(self, database: Database, live: bool) -> None:
        self._database = database
        self._live = live
        self._lock = threading.Lock()
        self._connection: Connection | None = None
        self._lanes: dict[str, set[int]] = {}
        self._closed = False

    def admit(self, endpoint: str, limits: Limits) -> Admission:
        spacing = 1 / limits.requests_per_second if limits.requests_per_second else 0.0
        with self._lock:
            taken = self._lanes.setdefault(endpoint, set())
            admission = Admission(
                *self._row(
                    "select * from admit(%s, %s, %s, %s::int[], %s)",
                    (endpoint, spacing, limits.concurrency, list(taken), self._live),
                )
            )
            if admission.lane:
                taken.add(admission.lane)
            return admission

    def release(self, endpoint: str, limits: Limits, lane: int, report: Report) -> None:
        charge = report.reply_bytes / limits.bytes_per_second if limits.bytes_per_second else 0.0
        with self._lock:
            self._lanes[endpoint].discard(lane)
            self._row(
                """with denied as (
                       insert into denial select %(id)s, %(denied_slot)s
                       where %(denied_slot)s::int8 is not null on conflict do nothing)
                   update throttle set requests = requests + 1, errors = errors + %(failed)s::int,
                       seconds = seconds + %(seconds)s, reply_bytes = reply_bytes + %(reply_bytes)s,
                       next_at = greatest(next_at, moment - %(seconds)s) + %(charge)s,
                       cool_until = greatest(cool_until, moment + %(cool_for)s)
                   from date_part('epoch', now()) moment where endpoint = %(id)s
                   returning pg_advisory_unlock(hashtext('ksp lane ' || endpoint), %(lane)s)""",
                {"id": endpoint, "lane": lane, "charge": charge, **report._asdict()},
            )

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._connection:
                self._connection.close()

    def _row(self, query: str, parameters: Any) -> tuple[Any, ...]:
        if not self._connection or (self._connection.closed and not self._closed):
            self._connection = self._database.connect()
            with translated():
                # Nothing of the archive goes through this connection, and it touches no partition.
                self._connection.execute("set synchronous_commit = off; set plan_cache_mode = auto")
        with translated():
            return self._connection.execute(query, parameters).fetchone() or ()
