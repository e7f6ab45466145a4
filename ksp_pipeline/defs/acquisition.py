"""The partitioned assets that fetch: raw_transactions, slot_coverage, canonical_transactions."""

from collections.abc import Iterator
from typing import Any, Literal

from dagster import (
    AssetCheckResult,
    AssetExecutionContext,
    AssetSpec,
    Config,
    MaterializeResult,
    define_asset_job,
    multi_asset,
)
from pydantic import Field

from ksp_pipeline.archive.heal import heal
from ksp_pipeline.backfill.campaign import run_campaign
from ksp_pipeline.backfill.repair import repair
from ksp_pipeline.backfill.request import Request
from ksp_pipeline.backfill.result import Result
from ksp_pipeline.defs import keys, metadata, tags
from ksp_pipeline.defs.checks import ACQUISITION_COMPLETE, CANONICAL_COMPLETE, Check, Judged, judge
from ksp_pipeline.defs.opening import chain_tip, opened
from ksp_pipeline.defs.outcomes import failure
from ksp_pipeline.defs.partitions import SLOT_PARTITIONS, slots_of
from ksp_pipeline.errors import EndpointError, UsageError
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.settings import Settings
from ksp_pipeline.store.facade import Store

Events = Iterator[MaterializeResult[None] | AssetCheckResult]

_RECHECK = "recheck_partition"


class FetchConfig(Config):
    """How to fetch, for a partition and a campaign alike."""

    endpoints: list[str] = Field([], description="Ids, never URLs, best first. Without any, all.")
    route: Literal["priority", "failover", "spread", "cross-check"] = Field(
        "priority", description="How they combine. `priority` keeps that of the settings."
    )
    witnesses: int | None = Field(None, description="How many endpoints must give each block.")
    refetch: bool = Field(False, description="Ask again for what is stored.")
    proof: bool = Field(False, description="Fill an account scope from whole blocks.")

    def request(self, scope: Scope, **work: Any) -> Request:
        return Request(
            no_votes=scope.no_votes,
            accounts=sorted(scope.accounts),
            endpoints=self.endpoints,
            route=None if self.route == "priority" else self.route,
            witnesses=self.witnesses,
            refetch=self.refetch,
            proof=self.proof,
            **work,
        )


@multi_asset(
    specs=[
        AssetSpec(
            keys.RAW_TRANSACTIONS,
            description="Every transaction of a slot range, as RAW v1: `ksp.transactions`.",
            kinds={"postgres"},
        ),
        AssetSpec(
            keys.SLOT_COVERAGE,
            deps=[keys.RAW_TRANSACTIONS, keys.LIVE_TRANSACTIONS],
            description="Repairs gaps, then proves that none is left: `ksp.coverage`.",
            kinds={"postgres"},
        ),
    ],
    check_specs=[ACQUISITION_COMPLETE.spec()],
    partitions_def=SLOT_PARTITIONS,
    group_name=keys.GROUP,
    can_subset=True,
)
def acquisition(context: AssetExecutionContext, config: FetchConfig) -> Events:
    """One step for both, so that repair follows a fetch that left gaps, and neither turns green."""
    selected, fetching = context.selected_asset_keys, context.job_name != _RECHECK
    fetched, repaired = Result(), Result()
    with opened() as (settings, store):
        slots = slots_of(context.partition_key)
        if fetching and keys.RAW_TRANSACTIONS in selected:
            fetched = _fetch(context, config, settings, store, slots)
        if fetching and keys.SLOT_COVERAGE in selected and not fetched.outage:
            if fetched.cancelled:
                raise UsageError(f"campaign {fetched.campaign} was cancelled")
            repaired = repair(
                store,
                Request(endpoints=config.endpoints).routed(
                    settings.http_endpoints(store.network, "backfill")
                ),
                slots,
                context.run.run_id,
                proof=config.proof,
                processes=settings.processes,
                watch=metadata.progress_logger(context.log),
            )
        judged = judge(settings, store, slots)
    verdict, shown = judged.verdict, judged.shown
    shown |= metadata.of_problems(fetched) | metadata.of_problems(repaired)
    if selected and (verdict.gaps or fetched.shortfalls):
        yield from _checked(context, ACQUISITION_COMPLETE, judged)
        causes = [fetched.outage or repaired.outage, *fetched.shortfalls]
        shown |= metadata.of_progress(fetched.progress)
        raise failure(f"Slots {slots}: incomplete.", verdict.gaps, causes, shown)
    for key, result in ((keys.RAW_TRANSACTIONS, fetched), (keys.SLOT_COVERAGE, repaired)):
        if key in selected:
            work = metadata.of_progress(result.progress) if result.verdicts else {}
            yield MaterializeResult(asset_key=key, metadata=shown | work)
    yield from _checked(context, ACQUISITION_COMPLETE, judged)


@multi_asset(
    specs=[
        AssetSpec(
            keys.CANONICAL_TRANSACTIONS,
            deps=[keys.SLOT_COVERAGE],
            description="The best copy of each transaction. Asks the other endpoints for what is "
            "truncated or unrecorded, and judges open cases again.",
            kinds={"postgres"},
        )
    ],
    check_specs=[CANONICAL_COMPLETE.spec()],
    partitions_def=SLOT_PARTITIONS,
    group_name=keys.GROUP,
    can_subset=True,
)
def healing(context: AssetExecutionContext) -> Events:
    work: metadata.Metadata = {}
    with opened() as (settings, store):
        slots = slots_of(context.partition_key)
        if context.selected_asset_keys and context.job_name != _RECHECK:
            healed = heal(
                store,
                settings.http_endpoints(store.network, "backfill", "hydration"),
                slots,
                context.run.run_id,
                processes=settings.processes,
                watch=metadata.progress_logger(context.log),
            )
            work = {name: it for name, it in vars(healed).items() if isinstance(it, int)}
            if healed.problems:
                work["problems"] = metadata.table(("where", "what"), healed.problems.items())
        judged = judge(settings, store, slots)
    verdict, shown = judged.verdict, judged.shown
    if context.selected_asset_keys:
        if verdict.gaps:
            raise failure(f"Slots {slots}: incomplete.", verdict.gaps, [], work | shown)
        yield MaterializeResult(asset_key=keys.CANONICAL_TRANSACTIONS, metadata=work | shown)
    yield from _checked(context, CANONICAL_COMPLETE, judged)


archive_partition = define_asset_job(
    "archive_partition",
    keys.PROVEN,
    description="Fetches, proves and heals one partition.",
    tags=tags.BULK,
)
recheck_partition = define_asset_job(
    _RECHECK,
    keys.PROVEN,
    description="Judges a partition as it is stored, and fetches nothing. The change feed "
    "launches it to turn red a green partition that has a gap.",
    tags=tags.LOCAL,
)


def _fetch(
    context: AssetExecutionContext,
    config: FetchConfig,
    settings: Settings,
    store: Store,
    slots: SlotRange,
) -> Result:
    """The scope is always that of the settings, so that green has one meaning."""
    tip = chain_tip(settings, store, slots.last)
    if tip < slots.first:
        raise EndpointError(f"the endpoints' finalized tip is slot {tip}, before this partition")
    reached = SlotRange(slots.first, min(slots.last, tip))
    result = run_campaign(
        store,
        settings.http_endpoints(store.network, "backfill"),
        config.request(settings.scope(), ranges=[str(reached)]),
        context.run.run_id,
        processes=settings.processes,
        watch=metadata.progress_logger(context.log),
    )
    if tip < slots.last:
        result.shortfalls.append(f"The chain has only reached slot {tip}.")
    return result


def _checked(context: AssetExecutionContext, check: Check, judged: Judged) -> Events:
    if check.key in context.selected_asset_check_keys:
        yield check.result(judged)
