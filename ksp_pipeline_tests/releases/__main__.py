import json
import os
import tempfile
from importlib.metadata import version
from pathlib import Path

from ksp_pipeline.archive.address_index import build_address_index
from ksp_pipeline.archive.plain_tables import build_tables
from ksp_pipeline.archive.prune import prune
from ksp_pipeline.archive.restore import restore
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.simulator import Chain, Provider, rewrites
from ksp_pipeline_tests import releases
from ksp_pipeline_tests.conftest import disposable_cluster
from ksp_pipeline_tests.fixtures import Command
from ksp_pipeline_tests.reading import SLOTS, narrow
from ksp_pipeline_tests.upkeep import fill_richly, postgres_client

folder = releases.HERE / version("ksp-pipeline")
folder.mkdir()
chain = Chain(seed=1, first_slot=100, tip=150, skipped={105, 119, 120}, transactions_per_block=3)
with tempfile.TemporaryDirectory() as home, disposable_cluster(Path(home)) as cluster:
    os.environ["KSP_HOME"] = home
    with narrow(cluster.start()) as store, Provider(chain) as provider:
        fill_richly(store, chain)
        ksp = Command(store.url)
        provider.rewrite(rewrites.changed_fee(), on=[131])
        ksp("backfill", "131", "--refetch", "--rpc", provider.url)
        ksp("backfill", "141..145", "--no-votes", "--rpc", provider.url)
        ksp("conflicts", "stand", "meta.err", "--prefer", "a", "--over", "b", "--by", "operator")
        store.coverage.ask(ALL, SlotRange(148, 149))
        list(prune(store, folder / releases.BUNDLES, SlotRange(110, 119)))
        build_address_index(store)
        build_tables(store, ALL, SlotRange(100, 103))

        columns = releases.view_columns(store)
        dumped = releases.readings(store, columns)
        target = f"--file={folder / releases.DUMP}"
        postgres_client("pg_dump", "--format=custom", "--no-owner", target, store.url)
        list(restore(store, folder / releases.BUNDLES, SLOTS))
        undated = {view: it for view, it in columns.items() if view not in releases.DATED}
        record = {"migrations": releases.migrations(), "columns": columns, "dumped": dumped}
        record["restored"] = releases.readings(store, undated)
(folder / releases.RECORD).write_text(json.dumps(record, indent=1, sort_keys=True) + "\n")
