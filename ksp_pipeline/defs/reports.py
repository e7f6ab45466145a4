"""The assets that only describe the Store: cases, their history, and the provider scorecard."""

from collections.abc import Callable, Iterator

from dagster import (
    AssetDep,
    AssetExecutionContext,
    AssetKey,
    AssetSpec,
    MaterializeResult,
    SpecificPartitionsPartitionMapping,
    multi_asset,
)

from ksp_pipeline.defs import keys
from ksp_pipeline.defs.metadata import MOST_ROWS, Metadata, desk_link, of_conflicts, table
from ksp_pipeline.defs.opening import opened
from ksp_pipeline.settings import Settings
from ksp_pipeline.store.activity import Quality
from ksp_pipeline.store.cases import CaseFilter
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.subjects import target_text


def _cases(settings: Settings, store: Store) -> Metadata:
    return {
        **of_conflicts(store.activity.totals()),
        "desk": desk_link(settings, "/cases"),
        "by_field_and_endpoint": table(
            ("open_cases", "classification", "fields", "endpoints"),
            (
                (it.open_cases, it.classification, it.fields, it.endpoints)
                for it in store.cases.groups(CaseFilter())
            ),
        ),
        "first_open_cases": table(
            ("slot", "fields", "endpoints", "revision", "target"),
            (
                (it.slot, it.fields, it.endpoints, it.revision, target_text(it.target))
                for it in store.cases.page(CaseFilter(), MOST_ROWS)
            ),
        ),
    }


def _history(settings: Settings, store: Store) -> Metadata:
    return {
        **of_conflicts(store.activity.totals()),
        "desk": desk_link(settings, "/history"),
        "latest_entries": table(
            ("time", "action", "actor", "reason", "slot", "target"),
            (
                (
                    *(it.recorded_at, it.action, it.actor, it.reason, it.slot),
                    target_text(it.signature or it.slot),
                )
                for it in store.cases.history(CaseFilter(status="all"), MOST_ROWS)
            ),
        ),
    }


def _quality(settings: Settings, store: Store) -> Metadata:
    scores = store.activity.provider_quality()
    counts = ("blocks_served", "less_complete", "false_skips", "errors")
    return {
        **{name: sum(getattr(it, name) for it in scores) for name in counts},
        "desk": desk_link(settings, "/"),
        "by_endpoint": table(Quality._fields, scores),
    }


REPORTS: dict[AssetKey, Callable[[Settings, Store], Metadata]] = {
    keys.CONFLICT_CASES: _cases,
    keys.RESOLUTION_HISTORY: _history,
    keys.PROVIDER_QUALITY: _quality,
}

# Depending on every partition would show a report as unsynced for as long as one is missing.
_CANONICAL = AssetDep(
    keys.CANONICAL_TRANSACTIONS, partition_mapping=SpecificPartitionsPartitionMapping([])
)


@multi_asset(
    specs=[
        AssetSpec(key, deps=[parent], description=description, kinds={"postgres"})
        for key, parent, description in (
            (
                keys.CONFLICT_CASES,
                _CANONICAL,
                "Disagreements that wait for an operator. All are in `ksp.cases`.",
            ),
            (
                keys.RESOLUTION_HISTORY,
                keys.CONFLICT_CASES,
                "Promotions and decisions, with who and why. All are in `ksp.history`.",
            ),
            (
                keys.PROVIDER_QUALITY,
                _CANONICAL,
                "What each endpoint served, lacked and got wrong: `ksp.provider_quality`.",
            ),
        )
    ],
    group_name=keys.GROUP,
    can_subset=True,
)
def reports(context: AssetExecutionContext) -> Iterator[MaterializeResult[None]]:
    with opened() as (settings, store):
        for key, report in REPORTS.items():
            if key in context.selected_asset_keys:
                yield MaterializeResult(asset_key=key, metadata=report(settings, store))
