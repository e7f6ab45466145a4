"""Applies the numbered files in sql/ that a database has not seen."""

from pathlib import Path

from ksp_pipeline.errors import StoreError
from ksp_pipeline.store.database import LOCKS, MIGRATION_LOCK, SCHEMA, Connection

# A wheel carries sql/ inside this package; a checkout has it at the top.
_HERE = Path(__file__).parent
FOLDER = _HERE / "sql" if (_HERE / "sql").is_dir() else _HERE.parents[1] / "sql"


def migrate(connection: Connection, folder: Path = FOLDER) -> None:
    files = {int(path.name.split("_")[0]): path for path in sorted(folder.glob("*.sql"))}
    if not _pending(connection, files):
        return
    with connection.transaction():
        connection.execute("select pg_advisory_xact_lock(%s, %s)", (LOCKS, MIGRATION_LOCK))
        for number in _pending(connection, files):
            if number == 1:
                connection.execute(
                    f"""create schema {SCHEMA};
                        create table {SCHEMA}.migration (
                            number integer primary key,
                            applied_at timestamptz not null default now())"""
                )
            connection.execute(files[number].read_bytes())
            connection.execute("insert into migration values (%s)", (number,))


def _pending(connection: Connection, files: dict[int, Path]) -> list[int]:
    # A query of the catalog sees a schema made a moment ago; the name cache may not.
    exists = "select from pg_tables where schemaname = %s and tablename = 'migration'"
    if not connection.execute(exists, (SCHEMA,)).fetchall():
        return list(files)
    applied = {number for (number,) in connection.execute(f"select number from {SCHEMA}.migration")}
    if unknown := applied - files.keys():
        raise StoreError(
            f"this store is newer than this KSP (it has migration {max(unknown)}): upgrade KSP"
        )
    return [number for number in files if number not in applied]
