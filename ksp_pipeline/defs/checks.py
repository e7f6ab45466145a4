"""The two checks on a partition, for runs and for the change feed alike."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

from dagster import (
    AssetCheckEvaluation,
    AssetCheckKey,
    AssetCheckResult,
    AssetCheckSeverity,
    AssetCheckSpec,
    AssetKey,
    DagsterInstance,
    EventLogRecord,
    PreviewWarning,
)
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._core.storage.event_log import SqlEventLogStorage
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable

from ksp_pipeline.defs import keys
from ksp_pipeline.defs.metadata import CONFLICT_COUNTERS, Metadata, of_conflicts, of_verdict
from ksp_pipeline.defs.partitions import SLOT_PARTITIONS
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.settings import Settings
from ksp_pipeline.store.activity import Totals
from ksp_pipeline.store.coverage import Verdict
from ksp_pipeline.store.facade import Store

SEQUENCE = "change_sequence"
"""In a materialization's metadata: the last change of the feed that it takes into account."""


class Judged(NamedTuple):
    verdict: Verdict
    totals: Totals
    """Of the whole archive, read before the verdict."""

    @property
    def shown(self) -> Metadata:
        return of_verdict(self.verdict) | {SEQUENCE: self.totals.sequence}


class Check(NamedTuple):
    asset: AssetKey
    name: str
    description: str
    severity: AssetCheckSeverity
    passes: Callable[[Verdict], bool]
    shown: tuple[str, ...]

    @property
    def key(self) -> AssetCheckKey:
        return AssetCheckKey(self.asset, self.name)

    def spec(self) -> AssetCheckSpec:
        with warnings.catch_warnings(action="ignore", category=PreviewWarning):
            return AssetCheckSpec(
                self.name,
                asset=self.asset,
                description=self.description,
                partitions_def=SLOT_PARTITIONS,
            )

    def result(self, judged: Judged) -> AssetCheckResult:
        known = judged.shown | of_conflicts(judged.totals)
        return AssetCheckResult(
            asset_key=self.asset,
            check_name=self.name,
            passed=self.passes(judged.verdict),
            severity=self.severity,
            metadata={name: known[name] for name in self.shown},
        )

    def report(self, instance: DagsterInstance, judged: Judged, target: EventLogRecord) -> None:
        """Without a run, for the partition that `target` materialized."""
        storage, table = instance.event_log_storage, AssetCheckExecutionsTable
        assert isinstance(storage, SqlEventLogStorage)
        # Dagster keeps one evaluation for each run and partition, and takes "no run" for one run.
        with storage.index_connection() as connection:
            connection.execute(
                table.delete().filter_by(
                    asset_key=self.asset.to_string(),
                    check_name=self.name,
                    run_id="",
                    partition=target.partition_key,
                )
            )
        result = self.result(judged)
        instance.report_runless_asset_event(
            AssetCheckEvaluation(
                *(self.asset, self.name, result.passed, result.metadata),
                AssetCheckEvaluationTargetMaterializationData(
                    storage_id=target.storage_id, run_id=target.run_id, timestamp=target.timestamp
                ),
                self.severity,
                partition=target.partition_key,
            )
        )


ACQUISITION_COMPLETE = Check(
    keys.SLOT_COVERAGE,
    "acquisition_complete",
    "Every slot is stored, proven skipped or pruned, and no block is disputed.",
    AssetCheckSeverity.ERROR,
    lambda verdict: verdict.acquisition_complete,
    ("gap_slots", "gaps", "disputed_blocks", "chain_breaks", "single_witness_blocks"),
)
CANONICAL_COMPLETE = Check(
    keys.CANONICAL_TRANSACTIONS,
    "canonical_complete",
    "No case is open. A warning: it blocks nothing.",
    AssetCheckSeverity.WARN,
    lambda verdict: verdict.canonical_complete,
    ("open_cases", *CONFLICT_COUNTERS),
)
CHECKS = (ACQUISITION_COMPLETE, CANONICAL_COMPLETE)


def judge(settings: Settings, store: Store, slots: SlotRange) -> Judged:
    totals = store.activity.totals()
    return Judged(store.coverage.verdict(settings.scope(), slots), totals)
