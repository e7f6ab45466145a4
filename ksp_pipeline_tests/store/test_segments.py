from ksp_pipeline.store.database import Database
from ksp_pipeline.store.segments import rows_by_key


def test_a_table_that_was_never_analyzed_is_probed_and_not_scanned(store):
    with Database(store.url).connect() as connection, connection.transaction():
        connection.execute(
            """insert into variant select n / 2, 1, n, true, false, false, '', ''
               from generate_series(0, 39999) n"""
        )
        rows = rows_by_key(connection, "variant", "number", [*range(2000), 0, -1])
        read = connection.execute(
            """select seq_tup_read + idx_tup_fetch from pg_stat_xact_user_tables
               where relname = 'variant'"""
        ).fetchone()
    assert sorted(rows) == [(number,) for number in range(4000)]
    assert read == (4000,)
