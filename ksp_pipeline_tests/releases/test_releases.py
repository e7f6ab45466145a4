import json

import pytest

from ksp_pipeline.archive.restore import restore
from ksp_pipeline.simulator import Chain
from ksp_pipeline_tests import releases
from ksp_pipeline_tests.building import block_delivery
from ksp_pipeline_tests.reading import SLOTS, narrow
from ksp_pipeline_tests.upkeep import assert_sound, postgres_client


@pytest.mark.parametrize("name", sorted(it.parent.name for it in releases.HERE.glob("*/*.dump")))
def test_a_released_store_opens_whole(database_url, name):
    folder = releases.HERE / name
    record = json.loads((folder / releases.RECORD).read_text())
    assert record["migrations"].items() <= releases.migrations().items()

    postgres_client("pg_restore", "--no-owner", f"--dbname={database_url}", folder / releases.DUMP)
    with narrow(database_url) as store:
        assert releases.readings(store, record["columns"]) == record["dumped"]

        list(restore(store, folder / releases.BUNDLES, SLOTS))
        columns = {view: it for view, it in record["columns"].items() if view in record["restored"]}
        assert releases.readings(store, columns) == record["restored"]

        later = Chain(seed=2, first_slot=200, tip=200, skipped=(), transactions_per_block=3)
        (stored,) = store.commit([block_delivery(200, later.block(200))])
        assert stored.new_transactions == 3
        assert_sound(store)
