"""The opt-in assets, built from stored data: address_index, plain_tables, parquet_archive."""

from pathlib import Path
from typing import get_args

from dagster import (
    AssetExecutionContext,
    AssetKey,
    AssetObservation,
    Config,
    DefaultSensorStatus,
    Failure,
    MaterializeResult,
    MetadataValue,
    OpExecutionContext,
    RunRequest,
    SensorEvaluationContext,
    SkipReason,
    asset,
    job,
    op,
    sensor,
)
from pydantic import Field

from ksp_pipeline.defs import keys, tags
from ksp_pipeline.defs.metadata import Metadata
from ksp_pipeline.defs.opening import opened
from ksp_pipeline.defs.partitions import SLOT_PARTITIONS, slots_of
from ksp_pipeline.defs.waiting import unfinished
from ksp_pipeline.raw.slots import describe
from ksp_pipeline.store.derived import Name
from ksp_pipeline.store.pages import Holes

# The builders are imported by the step that uses them: Arrow would slow the start of every run.

_ASSETS: dict[Name, AssetKey] = {"addresses": keys.ADDRESS_INDEX, "tables": keys.PLAIN_TABLES}


class TablesConfig(Config):
    no_votes: bool | None = Field(None, description="With `accounts`, the tables' one scope.")
    accounts: list[str] = Field([], description="Without either, the scope that they have.")


class ParquetConfig(Config):
    folder: str | None = Field(None, description="Without it, parquet/SCOPE in KSP_HOME.")


@asset(
    key=keys.ADDRESS_INDEX,
    deps=[keys.CANONICAL_TRANSACTIONS],
    description="Which transactions mention an account, for address scans and JSON-RPC.",
    partitions_def=SLOT_PARTITIONS,
    group_name=keys.GROUP,
    kinds={"postgres"},
)
def address_index(context: AssetExecutionContext) -> MaterializeResult[None]:
    from ksp_pipeline.archive.address_index import build_address_index

    with opened() as (settings, store):
        built = build_address_index(store, slots_of(context.partition_key), settings.scope())
    return _whole(built.holes, {"transactions_read": built.transactions})


@asset(
    key=keys.PLAIN_TABLES,
    deps=[keys.CANONICAL_TRANSACTIONS],
    description="Accounts, instructions, logs and token balances as SQL tables, for one scope.",
    partitions_def=SLOT_PARTITIONS,
    group_name=keys.GROUP,
    kinds={"postgres"},
)
def plain_tables(context: AssetExecutionContext, config: TablesConfig) -> MaterializeResult[None]:
    from ksp_pipeline.archive.plain_tables import build_tables

    with opened() as (settings, store):
        chosen = config.no_votes is not None or config.accounts
        held = None if chosen else store.derived.state("tables")
        scope = held.scope if held else settings.scope(config.no_votes, config.accounts)
        built = build_tables(store, scope, slots_of(context.partition_key))
    return _whole(built.holes, {"scope": scope.id, "transactions_read": built.transactions})


@asset(
    key=keys.PARQUET_ARCHIVE,
    deps=[keys.CANONICAL_TRANSACTIONS],
    description="One Parquet file a partition, with typed columns beside the canonical bytes.",
    partitions_def=SLOT_PARTITIONS,
    group_name=keys.GROUP,
    kinds={"parquet"},
)
def parquet_archive(
    context: AssetExecutionContext, config: ParquetConfig
) -> MaterializeResult[None]:
    from ksp_pipeline.archive.parquet import export_parquet

    with opened() as (settings, store):
        scope = settings.scope()
        folder = settings.home_path / Path(config.folder or f"parquet/{scope.id}").expanduser()
        slots = slots_of(context.partition_key)
        done = export_parquet(store, slots, scope, folder, settings.processes)
    shown = {
        "path": MetadataValue.path(str(folder / next(iter(done.files), ""))),
        "dagster/row_count": done.transactions,
        "written": bool(done.written),
    }
    return _whole(done.holes, shown)


@op(description="As `ksp index refresh`.")
def refresh(context: OpExecutionContext) -> None:
    from ksp_pipeline.archive import refresh

    with opened() as (settings, store):
        for name, key in _ASSETS.items():
            if builds := refresh.refresh(store, name, settings.scope()):
                shown: Metadata = {
                    "refreshed_slots": describe([run for it in builds for run in it.slots]),
                    "transactions_read": sum(it.transactions for it in builds),
                }
                context.log_event(AssetObservation(key, metadata=shown))


@job(description="Builds again the slots that changed since they were indexed.", tags=tags.BULK)
def refresh_indexes() -> None:
    refresh()


@sensor(
    description="Has the address index and the plain tables follow promotions, where they are "
    "built. It reads only the Store.",
    job=refresh_indexes,
    minimum_interval_seconds=60,
    default_status=DefaultSensorStatus.RUNNING,
)
def stale_indexes(context: SensorEvaluationContext) -> RunRequest | SkipReason:
    with opened() as (_, store):
        states = [store.derived.state(name) for name in get_args(Name)]
        sequence = store.activity.totals().sequence
    if not any(it and it.stale for it in states):
        return SkipReason("Nothing is stale.")
    if unfinished(context.instance, refresh_indexes.name):
        return SkipReason("A refresh is under way.")
    # With this key, a refresh that fails is tried again only after another change.
    return RunRequest(f"change {sequence}")


def _whole(holes: Holes, shown: Metadata) -> MaterializeResult[None]:
    if not holes.complete:
        raise Failure(" ".join(holes.explain()), shown)
    return MaterializeResult(metadata=shown)
