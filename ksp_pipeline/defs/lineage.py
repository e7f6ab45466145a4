"""Brings Dagster's picture in line with the Store, whoever changed it.

A partition that is complete is reported as materialized, without a run. Dagster has no way to take
that back, so one that is green and has a gap is given a run that fails.
"""

import time
from dataclasses import dataclass

import msgspec
from dagster import (
    AssetKey,
    AssetMaterialization,
    AssetRecordsFilter,
    DagsterInstance,
    EventLogRecord,
)
from dagster._core.storage.partition_status_cache import AssetPartitionStatus

from ksp_pipeline.defs import keys
from ksp_pipeline.defs.checks import CHECKS, SEQUENCE, judge
from ksp_pipeline.defs.partitions import (
    MOST_PARTITIONS,
    SLOT_PARTITIONS,
    add_partitions,
    partition_key,
    slots_of,
)
from ksp_pipeline.defs.reports import REPORTS
from ksp_pipeline.raw.slots import SlotRange, union
from ksp_pipeline.settings import Settings
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.runs import Changes

_MOST_RECHECKS = 4
_TICK_SECONDS = 20
_REPORT_SECONDS = {
    keys.CONFLICT_CASES: 60,
    keys.RESOLUTION_HISTORY: 60,
    keys.PROVIDER_QUALITY: 300,
}
"""The least time between two reports, unless someone has made a decision."""
_HEALING_FAILED = [*[AssetPartitionStatus.MATERIALIZED] * 2, AssetPartitionStatus.FAILED]
"""No gap caused that, so the absence of one must not hide it."""


class Cursor(msgspec.Struct):
    sequence: int = 0
    scope: str | None = None
    pending: list[SlotRange] = []
    """The numbers of the partitions to look at again."""
    stale: set[str] = set()
    reported_at: dict[str, float] = {}


@dataclass
class Lineage:
    instance: DagsterInstance
    settings: Settings
    store: Store
    cursor: Cursor

    def follow(self) -> list[str]:
        """Moves the cursor on, and returns the partitions that must not stay green."""
        scope = self.settings.scope()
        if self.cursor.scope not in (None, scope.id):
            # Green meant complete for another scope.
            self.instance.wipe_assets(list(keys.PROVEN))
            self.cursor.sequence = 0
        self.cursor.scope = scope.id
        changes = self.store.runs.changes(self.cursor.sequence)
        self.cursor.sequence = changes.sequence
        self._refresh_reports(changes)
        return self._refresh_partitions(self._numbers(changes.slots))

    def _refresh_reports(self, changes: Changes) -> None:
        cursor, now = self.cursor, time.time()
        for key, report in REPORTS.items():
            name = key.to_user_string()
            is_scorecard = key == keys.PROVIDER_QUALITY
            if changes.history_entries or changes.decisions or (changes.slots and is_scorecard):
                cursor.stale.add(name)
            rested = now - cursor.reported_at.get(name, 0) >= _REPORT_SECONDS[key]
            if name in cursor.stale and (rested or changes.decisions):
                event = AssetMaterialization(key, metadata=report(self.settings, self.store))
                self.instance.report_runless_asset_event(event)
                cursor.stale.remove(name)
                cursor.reported_at[name] = now

    def _refresh_partitions(self, touched: list[SlotRange]) -> list[str]:
        if not (runs := union([*touched, *self.cursor.pending])):
            return []
        width, scope = self.store.partition_width, self.settings.scope()
        add_partitions(self.instance, width, runs[-1].last * width)
        span = SlotRange(runs[0].first * width, (runs[-1].last + 1) * width - 1)
        numbers = {partition_key(it, width): it for run in runs for it in run.slots}
        statuses = [
            self.instance.get_status_by_partition(asset, list(numbers), SLOT_PARTITIONS) or {}
            for asset in keys.PROVEN
        ]
        with_gaps = _members(self._numbers(self.store.coverage.unsettled(scope, span)))
        busy = _members(touched)
        deadline = time.monotonic() + _TICK_SECONDS
        rechecks: list[str] = []
        pending = []
        for key, number in numbers.items():
            states = [status.get(key) for status in statuses]
            green = set(states) == {AssetPartitionStatus.MATERIALIZED}
            if AssetPartitionStatus.IN_PROGRESS in states:
                pending.append(number)
            elif number in with_gaps:
                if AssetPartitionStatus.MATERIALIZED in states:
                    rechecks.append(key)
                    pending.append(number)
            elif states == _HEALING_FAILED:
                continue
            # A partition that is being refetched or healed is reported once, when that is over.
            elif (green and number in busy) or time.monotonic() > deadline:
                pending.append(number)
            elif not green or self._outdated(key):
                self._report(key)
        self.cursor.pending = union((it, it) for it in pending)
        return rechecks[:_MOST_RECHECKS]

    def _numbers(self, ranges: list[SlotRange]) -> list[SlotRange]:
        if not ranges:
            return []
        width = self.store.partition_width
        return union(
            (it.first // width, min(it.last // width, MOST_PARTITIONS - 1)) for it in ranges
        )

    def _outdated(self, key: str) -> bool:
        record = self._latest(keys.CANONICAL_TRANSACTIONS, key)
        seen = record.asset_materialization and record.asset_materialization.metadata.get(SEQUENCE)
        after = seen.value if seen and isinstance(seen.value, int) else 0
        return self.store.reads.changed(after, [slots_of(key)])

    def _report(self, key: str) -> None:
        judged = judge(self.settings, self.store, slots_of(key))
        if judged.verdict.gaps:
            return
        for asset in keys.PROVEN:
            self.instance.report_runless_asset_event(
                AssetMaterialization(asset, "From the change feed.", judged.shown, partition=key)
            )
        for check in CHECKS:
            check.report(self.instance, judged, self._latest(check.asset, key))

    def _latest(self, asset: AssetKey, key: str) -> EventLogRecord:
        wanted = AssetRecordsFilter(asset, asset_partitions=[key])
        return self.instance.fetch_materializations(wanted, limit=1).records[0]


def _members(runs: list[SlotRange]) -> set[int]:
    return {it for run in runs for it in run.slots}
