"""What each endpoint and source can do, as `ksp doctor` finds it."""

from collections.abc import Iterator

from dagster import (
    AssetCheckResult,
    AssetCheckSeverity,
    AssetCheckSpec,
    MaterializeResult,
    asset,
    define_asset_job,
)

from ksp_pipeline.defs import keys, tags
from ksp_pipeline.defs.metadata import table
from ksp_pipeline.defs.opening import opened


@asset(
    key=keys.ENDPOINT_INVENTORY,
    description="Tries each endpoint and source: network, history floor, V1, blockSubscribe, "
    "replay window. As `ksp doctor`.",
    group_name=keys.GROUP,
    check_specs=[
        AssetCheckSpec(
            "all_usable",
            asset=keys.ENDPOINT_INVENTORY,
            description="Every endpoint and source answers, on the archive's network.",
        )
    ],
)
def endpoint_inventory() -> Iterator[MaterializeResult[None]]:
    # The stream clients would slow the start of every run.
    from ksp_pipeline.backfill.doctor import examine

    with opened() as (settings, store):
        findings = examine(store, *settings.remotes(store.network))
    rows = [it.cells() | {"problem": it.problem or "-"} for it in findings]
    unusable = sum(bool(it.problem) for it in findings)
    yield MaterializeResult(
        metadata={
            "usable": len(findings) - unusable,
            "unusable": unusable,
            "inventory": table(list(rows[0]), (list(it.values()) for it in rows), len(rows)),
        },
        check_results=[AssetCheckResult(passed=not unusable, severity=AssetCheckSeverity.WARN)],
    )


examine_endpoints = define_asset_job(
    "examine_endpoints",
    [keys.ENDPOINT_INVENTORY],
    description="Says what each endpoint and source can do.",
    tags=tags.ONCE,
)
