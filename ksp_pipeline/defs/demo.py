"""What a user would click to fill the demo."""

import time

from dagster import DagsterInstance, RunsFilter
from dagster._core.execution.backfill import PartitionBackfill

from ksp_pipeline.defs import keys
from ksp_pipeline.defs.control import launch, start_sensor
from ksp_pipeline.defs.definitions import defs
from ksp_pipeline.defs.inventory import examine_endpoints
from ksp_pipeline.defs.live import live_worker
from ksp_pipeline.defs.opening import chain_tip
from ksp_pipeline.defs.partitions import add_partitions, partition_key
from ksp_pipeline.settings import load_settings

_BACKFILL = "demo"


def submit_backfill(instance: DagsterInstance) -> None:
    """Of every finished partition."""
    settings = load_settings()
    with settings.open_store() as store:
        tip, width = chain_tip(settings, store), store.partition_width
    add_partitions(instance, width, tip)
    instance.add_backfill(
        PartitionBackfill.from_asset_partitions(
            backfill_id=_BACKFILL,
            asset_graph=defs.resolve_asset_graph(),
            partition_names=[partition_key(it, width) for it in range(tip // width)],
            asset_selection=keys.PROVEN,
            backfill_timestamp=time.time(),
            tags={},
            dynamic_partitions_store=instance,
            all_partitions=False,
            title="The simulated chain so far",
            description=None,
            run_config=None,
        )
    )


def turn_on(port: int) -> None:
    start_sensor(port, live_worker.name)


def examine(port: int) -> None:
    launch(port, examine_endpoints.name, {})


def is_backfilling(instance: DagsterInstance) -> bool:
    runs = instance.get_run_records(RunsFilter.for_backfill(_BACKFILL))
    return any(it.start_time or it.dagster_run.is_finished for it in runs)
