"""Takes whole partitions out of the Store, and puts them back."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from psycopg import errors

from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store import records, restoring
from ksp_pipeline.store.cases import Cases
from ksp_pipeline.store.database import LOCKS, WRITERS_LOCK, Connection, Database, translated
from ksp_pipeline.store.ranges import range_text
from ksp_pipeline.store.records import AWAY, IN_RANGE, STAND_IN, Record, Unpacked
from ksp_pipeline.store.restoring_coverage import merge_coverage
from ksp_pipeline.store.segments import Locator, insert_segments
from ksp_pipeline.store.writing import Write, run_write

_LOCK_PATIENCE = "5s"
"""Writers and readers queue behind a prune that waits, so it soon gives way."""
_CROSSING = """exists (select from variant far where (far.key, far.signature) = (v.key, v.signature)
                       and far.slot not between %(first)s and %(last)s)"""


class _GaveWay(Exception):
    pass


class Retention:
    def __init__(self, database: Database, locator: Locator, cases: Cases) -> None:
        self._database = database
        self._locator = locator
        self._cases = cases

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Waits until no other prune, restore or mending is under way, on any machine."""
        with closing(self._database.connect()) as connection:
            with translated():
                connection.execute("select pg_advisory_lock(hashtext('ksp upkeep'), 0)")
            yield

    def width(self) -> int:
        """Of a partition; 0 until the first acquisition fixes it."""
        return int(self._database.rows("select partition_width from archive")[0][0] or 0)

    def partitions(self, slots: SlotRange) -> Iterator[SlotRange]:
        """Those wholly in the range that hold a delivered block or transaction."""
        if not (width := self.width()):
            return
        first, end = -(-slots.first // width) * width, (slots.last + 1) // width * width
        while (slot := self._first_held(first, end - 1)) is not None:
            first = slot - slot % width + width
            yield SlotRange(first - width, first - 1)

    def bundles(self, slots: SlotRange) -> dict[str, bool]:
        """The names of those on record that touch the range, and whether each is restored."""
        query = """select name, restored_at is not null from bundle
                   where last_slot >= %s and first_slot <= %s order by first_slot"""
        return dict(self._database.rows(query, slots))

    def obstacle(self, slots: SlotRange) -> str | None:
        if self._first_held(*slots) is None:
            return "it has been pruned meanwhile"
        if self._cases.count_open(slots):
            return "it has open cases: see `ksp conflicts list`"
        if self._database.rows(f"select from damage where {IN_RANGE} limit 1", slots._asdict()):
            return "it is damaged: run `ksp repair`"
        return None

    def records(self, slots: SlotRange) -> Iterator[Record]:
        """Writers go on meanwhile; `drop` notices if they touch these slots."""
        with self._database.connection() as connection:
            yield from _records(connection, slots, bodies=True)

    def drop(self, slots: SlotRange, bundle: str, fingerprint: bytes) -> int | None:
        """Returns how many transactions left, or None if the Store is not as the bundle has it."""

        def work(write: Write) -> int:
            connection = write.connection
            connection.execute(f"set local lock_timeout = '{_LOCK_PATIENCE}'")
            try:
                connection.execute("select pg_advisory_xact_lock(%s, %s)", (LOCKS, WRITERS_LOCK))
                present = records.fingerprint(_records(connection, slots, bodies=False))
                if present != fingerprint or self.obstacle(slots):
                    raise _GaveWay
                _drop(write, slots)
            except errors.LockNotAvailable:
                raise _GaveWay from None
            connection.execute(
                """insert into bundle values (%s, %s, %s, now())
                   on conflict (name) do update set pruned_at = now(), restored_at = null""",
                (bundle, *slots),
            )
            write.journal.touched.add(slots)
            return -write.journal.totals["transactions"]

        try:
            return run_write(self._database, self._locator, "prune", work)
        except _GaveWay:
            return None

    def restore(
        self, slots: SlotRange, bundle: str, rows: Iterable[Unpacked], width: int, *, ours: bool
    ) -> int:
        """One transaction a record; the slots stay pruned until the last. It can be run again.

        `ours` says that this archive made the bundle. Returns how many more transactions it lists.
        """
        listed = 0
        for record, segments in rows:
            if "span" in record:
                run_write(
                    *(self._database, self._locator, "restore"),
                    partial(merge_coverage, record, slots, bundle),
                )
                continue
            for first in {slot - slot % width for slot, _ in segments}:
                self._database.rows("select ensure_partition(%s, %s)", (first, width))
            work = partial(restoring.merge_run, record, segments, ours)
            write = run_write(self._database, self._locator, "restore", work)
            listed += write.journal.totals["transactions"]
        return listed

    def _first_held(self, first: int, last: int) -> int | None:
        rows = self._database.rows(
            """select slot from delivery where slot between %s and %s and digest <> %s
                 and (scope is not null or block_hash is null) order by slot limit 1""",
            (first, last, STAND_IN),
        )
        return rows[0][0] if rows else None


def _records(connection: Connection, slots: SlotRange, *, bodies: bool) -> Iterator[Record]:
    for run in records.runs(connection, slots):
        yield records.read_run(connection, run, bodies=bodies)
    yield from records.read_coverage(connection, slots)


def _drop(write: Write, slots: SlotRange) -> None:
    connection, totals = write.connection, write.journal.totals
    parameters = {"slots": range_text(slots), **slots._asdict()}

    def execute(query: str, **more: object) -> list[tuple[int, ...]]:
        cursor = connection.execute(query, parameters | more)
        return cursor.fetchall() if cursor.description else []

    # What is left must still show each link that later blocks are checked against: those at the
    # partition's edges, beside a gap and across a break.
    edges = execute(
        """with link as (select * from links(%(slots)s::int8range))
           select slot from link where not joined or earlier_slot < %(first)s
           union select earlier_slot from link where not joined and earlier_slot >= %(first)s
           union select max(slot) from link having count(*) > 0"""
    )
    kept_blocks = [slot for (slot,) in edges]
    crossing = execute(f"select slot, number from variant v where {IN_RANGE} and {_CROSSING}")
    segments, deliveries = records.variant_stand_ins(connection, [(a, b) for a, b in crossing])
    deliveries += records.block_stand_ins(connection, kept_blocks)

    ((members, hidden, blocks, single),) = execute(
        f"""select (select coalesce(sum(member_count), 0) from segment where {IN_RANGE}),
                   (select count(*) from variant v
                    where {IN_RANGE} and (sidelined or not canonical or {_CROSSING})),
                   count(*),
                   count(*) filter (where 1 = (select count(distinct endpoint) from delivery d
                                               where (d.slot, d.block_hash) = (b.slot, b.hash)))
            from block b where canonical and scopes <> '{{}}' and {IN_RANGE}"""
    )
    totals.subtract(
        {"transactions": members - hidden, "blocks": blocks, "single_witness_blocks": single}
    )

    execute("select set_config('ksp.pruning', 'on', true)")
    leaving = f"""select key, signature from variant v where {IN_RANGE} and not {_CROSSING}
                  union select slot, null from delivery where {IN_RANGE}"""
    execute(f"select delete_cases(array_agg(key), array_agg(signature)) from ({leaving}) it")
    execute(
        f"""delete from history h using ({leaving}) it
            where h.key = it.key and h.signature is not distinct from it.signature"""
    )
    execute(f"delete from variant v where {IN_RANGE} and not {_CROSSING}")
    execute("select delete_homes(%(slots)s::int8range, '{(,)}')")
    for table in ("delivery", "heal_ask", "denial"):
        execute(f"delete from {table} where {IN_RANGE}")
    restoring.insert_deliveries(connection, deliveries)
    execute(
        f"delete from block where {IN_RANGE} and not (canonical and slot = any(%(kept)s::int8[]))",
        kept=kept_blocks,
    )
    execute(f"update block set scopes = '{{}}', passed_over = false where {IN_RANGE}")

    # Skips after the last block rest on a later one, which could yet be overturned.
    proven = SlotRange(slots.first, max(kept_blocks, default=-1))
    for kind, part, marks in (("proven", proven, AWAY), ("attested", slots, ["pruned"])):
        if part.size > 0:
            execute(
                """select add_span(scope, mark, greatest(first_slot, %(first)s),
                                   least(last_slot, %(end)s))
                   from span, unnest(%(marks)s::text[]) mark where kind = %(kind)s
                     and last_slot >= %(first)s and first_slot <= %(end)s""",
                kind=kind,
                marks=marks,
                end=part.last,
            )
            execute("select remove_span(%(kind)s, %(part)s)", kind=kind, part=range_text(part))

    execute(f"drop table if exists segment_{slots.first}")
    if segments:
        execute("select ensure_partition(%(first)s, %(width)s)", width=slots.size)
        insert_segments(connection, segments)
