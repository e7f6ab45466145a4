"""pg_dump and pg_restore give the same archive."""

import uuid
from contextlib import contextmanager

import psycopg
import pytest

from ksp_pipeline.archive.address_index import build_address_index, mentions
from ksp_pipeline.archive.plain_tables import build_tables
from ksp_pipeline.archive.prune import prune
from ksp_pipeline.archive.restore import restore
from ksp_pipeline.archive.verify import verify
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.simulator import accounts
from ksp_pipeline_tests.building import sql
from ksp_pipeline_tests.conftest import OWNER, fresh_database
from ksp_pipeline_tests.reading import SLOTS, fill, narrow, promote
from ksp_pipeline_tests.upkeep import assert_sound, contents, fill_richly, postgres_client


@contextmanager
def another_roles_database(cluster):
    name = f"heir_{uuid.uuid4().hex}"
    with psycopg.connect(cluster.url(), autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {name} LOGIN")
        with fresh_database(cluster) as url:
            database = psycopg.conninfo.conninfo_to_dict(url)["dbname"]
            admin.execute(f"ALTER DATABASE {database} OWNER TO {name}")
            yield url.replace(f"//{OWNER}@", f"//{name}@")


@pytest.mark.parametrize(
    ("destination", "options"),
    [(fresh_database, []), (another_roles_database, ["--no-owner", "--jobs=2"])],
)
def test_a_dump_gives_the_same_archive(
    database_url, cluster, chain, tmp_path, destination, options
):
    def seen(store):
        found = list(mentions(store, accounts.BUSY, SLOTS))
        logs = sql(store, "select * from ksp.logs order by slot, signature, position")
        return contents(store, ()), verify(store, SLOTS), found, logs

    dump = tmp_path / "archive.dump"
    with narrow(database_url) as store:
        fill_richly(store, chain)
        whole = contents(store)
        list(prune(store, tmp_path, SlotRange(130, 139)))
        build_address_index(store)
        build_tables(store, ALL, SLOTS)
        before = seen(store)
    postgres_client("pg_dump", "--format=custom", "--compress=0", f"--file={dump}", database_url)
    with destination(cluster) as url:
        postgres_client("pg_restore", *options, f"--dbname={url}", dump)
        with narrow(url) as store:
            assert seen(store) == before
            list(restore(store, tmp_path, SLOTS))
            assert contents(store) == whole
            chain.advance(15)
            fill(store, chain, SlotRange(141, 155))
            chosen = promote(store, chain, 101, 0, fee=1)
            assert store.reads.transaction(chosen.signature).content.payload == chosen.payload
            assert_sound(store)
