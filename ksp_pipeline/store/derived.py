"""The address index and the plain tables: which slots they hold, and replacing their rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange, subtract
from ksp_pipeline.store.database import Connection, Database
from ksp_pipeline.store.ranges import multirange_text, ranges_of
from ksp_pipeline.store.scopes import scope_columns, scope_of

Name = Literal["addresses", "tables"]
Rows = Mapping[str, Iterable[Sequence[Any]]]
"""By table, each row in the order of its columns."""

# Each table's first column is a slot.
_TABLES: dict[Name, tuple[str, ...]] = {
    "addresses": ("posting_chunk", "posting"),
    "tables": (
        "plain_transaction",
        "plain_account",
        "plain_instruction",
        "plain_log",
        "plain_token_balance",
    ),
}


class Derivation(NamedTuple):
    name: Name
    scope: Scope
    built: list[SlotRange]
    stale: list[SlotRange]
    """Built, and changed since."""
    short: list[SlotRange]
    """Built from blocks that lacked transactions."""

    @property
    def fresh(self) -> list[SlotRange]:
        return subtract(self.built, self.stale)


class Derived:
    def __init__(self, database: Database) -> None:
        self._database = database

    def state(self, name: Name) -> Derivation | None:
        """None if it was never built, or was dropped."""
        with self._database.connection() as connection:
            return read_state(connection, name)

    def create(self, name: Name, scope: Scope) -> Derivation:
        """Or finds the one that exists, and takes in the feed so that readers have less of it."""
        with self._database.connection() as connection, connection.transaction():
            connection.execute(
                """insert into derived (name, no_votes, accounts, sequence)
                   select %s, %s, %s, sequence from tally on conflict (name) do update set
                       stale = (derived.stale + rewritten(derived.sequence)) * derived.built,
                       sequence = greatest(derived.sequence, excluded.sequence)""",
                (name, *scope_columns(scope)),
            )
            return _require(connection, name, scope)

    def replace(
        self,
        name: Name,
        scope: Scope,
        slots: SlotRange,
        sequence: int,
        short: list[SlotRange],
        rows: Rows,
    ) -> None:
        """`rows` were made from these slots as they stood at `sequence`, or later."""
        with self._database.connection() as connection, connection.transaction():
            connection.execute("select from derived where name = %s for update", (name,))
            _require(connection, name, scope)
            for table in _TABLES[name]:
                _replace_rows(connection, table, slots, rows.get(table, ()))
            connection.execute(
                """update derived set
                       stale = (stale + rewritten(sequence)) * built - part
                               + rewritten(%s) * part,
                       built = built + part,
                       short = short - part + %s::int8multirange,
                       sequence = (select sequence from tally)
                   from (select %s::int8multirange as part) given where name = %s""",
                (sequence, multirange_text(short), multirange_text([slots]), name),
            )

    def analyze(self, name: Name) -> None:
        """So that the first queries after a build are planned well."""
        with self._database.connection() as connection:
            connection.execute(f"analyze (skip_locked) {', '.join(_TABLES[name])}")

    def drop(self, name: Name) -> bool:
        with self._database.connection() as connection, connection.transaction():
            existed = connection.execute("delete from derived where name = %s", (name,)).rowcount
            if existed:
                connection.execute(f"truncate {', '.join(_TABLES[name])}")
        return bool(existed)

    def disk_bytes(self, name: Name) -> int:
        query = "select sum(pg_total_relation_size(it)) from unnest(%s::regclass[]) it"
        return int(self._database.rows(query, (list(_TABLES[name]),))[0][0])


def read_state(connection: Connection, name: Name) -> Derivation | None:
    query = "select no_votes, accounts, built, stale, short from derivation where name = %s"
    if not (row := connection.execute(query, (name,)).fetchone()):
        return None
    return Derivation(name, scope_of(*row[:2]), *map(ranges_of, row[2:]))


def _require(connection: Connection, name: Name, scope: Scope) -> Derivation:
    if not (state := read_state(connection, name)):
        raise UsageError(f"`ksp index drop {name}` was run during this build")
    if state.scope != scope:
        raise UsageError(
            f"the {name} hold scope {state.scope.id}, not {scope.id}: "
            f"run `ksp index drop {name}` to change it"
        )
    return state


def _replace_rows(
    connection: Connection, table: str, slots: SlotRange, rows: Iterable[Sequence[Any]]
) -> None:
    columns = connection.execute(f"select * from {table} limit 0").description
    assert columns
    connection.execute(f"delete from {table} where {columns[0].name} between %s and %s", slots)
    with connection.cursor().copy(f"copy {table} from stdin (format binary)") as copy:
        copy.set_types([column.type_code for column in columns])
        for row in rows:
            copy.write_row(row)
