"""The two checks on a partition, for runs and for the change feed alike."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

from dagster import (
    AssetCheckKey,
    AssetCheckResult,
    AssetCheckSeverity,
    AssetCheckSpec,
    AssetKey,
    PreviewWarning,
)

from ksp_pipeline.defs import keys
from ksp_pipeline.defs.metadata import Metadata, of_verdict
from ksp_pipeline.defs.partitions import SLOT_PARTITIONS
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.settings import Settings
from ksp_pipeline.store.coverage import Verdict
from ksp_pipeline.store.facade import Store

SEQUENCE = "change_sequence"
"""In a materialization's metadata: the last change of the feed that it takes into account."""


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

    def result(self, verdict: Verdict) -> AssetCheckResult:
        return AssetCheckResult(
            asset_key=self.asset,
            check_name=self.name,
            passed=self.passes(verdict),
            severity=self.severity,
            metadata={name: it for name, it in of_verdict(verdict).items() if name in self.shown},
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
    ("open_cases",),
)
CHECKS = (ACQUISITION_COMPLETE, CANONICAL_COMPLETE)


def judge(settings: Settings, store: Store, slots: SlotRange) -> tuple[Verdict, Metadata]:
    sequence = store.activity.totals().sequence
    verdict = store.coverage.verdict(settings.scope(), slots)
    return verdict, of_verdict(verdict) | {SEQUENCE: sequence}
