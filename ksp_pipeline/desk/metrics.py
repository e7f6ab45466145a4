"""`/metrics`. Every figure is read from the Store, so it covers all processes and machines."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response

from ksp_pipeline.desk.figures import Figures
from ksp_pipeline.desk.health import check_health
from ksp_pipeline.errors import StoreError
from ksp_pipeline.raw.slots import total
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.snapshots import Counters, Snapshot

_Table = dict[str, tuple[type[Gauge | Counter], str]]

_TOTALS: _Table = {
    "transactions": (Gauge, "Transactions stored."),
    "blocks": (Gauge, "Blocks stored."),
    "single_witness_blocks": (Gauge, "Blocks that rest on a single witness."),
    "open_cases": (Gauge, "Cases that are open."),
    "auto_resolved": (Counter, "Differences settled without an operator."),
    "promotions": (Counter, "Variants promoted to canonical."),
}
_ENDPOINT: _Table = {
    "blocks_served": (Counter, "Blocks that the endpoint delivered."),
    "less_complete": (Counter, "Its variants that another was more complete than."),
    "conflicts": (Gauge, "Cases that it is a party to."),
    "false_skips": (Gauge, "Blocks that it called skipped."),
    "requests": (Counter, "HTTP requests to it."),
    "errors": (Counter, "Requests to it that failed."),
    "reply_bytes": (Counter, "Bytes of its replies."),
}
_WORKER: _Table = {
    "tip": (Gauge, "The highest finalized slot that the worker knows of."),
    "complete_to": (Gauge, "The slot up to which its run lacks nothing."),
    "lag_slots": (Gauge, "Slots that it is behind the tip."),
    "lag_seconds": (Gauge, "Seconds that it is behind the tip."),
    "transactions_per_second": (Gauge, "Its present rate."),
}
_SOURCE: _Table = {
    "lag_slots": (Gauge, "Slots that the source is behind the tip."),
    "queued_bytes": (Gauge, "Bytes that it has received and not yet committed."),
}
_COUNTERS: _Table = dict.fromkeys(Counters.__struct_fields__, (Counter, "Since the run began."))


class _Scrape(Collector):
    def __init__(self, store: Store, figures: Figures, max_lag_seconds: float) -> None:
        self._store = store
        self._figures = figures
        self._max_lag_seconds = max_lag_seconds

    def collect(self) -> Iterator[Metric]:
        found = check_health(self._store, self._max_lag_seconds)
        try:
            archive = list(self._archive())
        except StoreError:
            archive = []
        yield Gauge("ksp_store_up", "1 if Postgres answers.", bool(archive))
        yield Gauge("ksp_healthy", "1 if /health passes.", found.ok)
        yield from archive
        if found.worker:
            yield from _worker(found.worker)

    def _archive(self) -> Iterator[Metric]:
        yield from _families("ksp", _TOTALS, [], [([], self._store.activity.totals())])
        yield Gauge("ksp_disk_bytes", "Tables and indexes.", self._figures.disk_bytes())
        slots = Gauge("ksp_slots", "Slots asked for, by coverage.", labels=["scope", "state"])
        for scope, states in self._store.overview.coverage().items():
            for state, runs in states.items():
                slots.add_metric([scope, state], total(runs))
        yield slots
        endpoints = [([it.endpoint], it) for it in self._figures.provider_quality()]
        yield from _families("ksp_endpoint", _ENDPOINT, ["endpoint"], endpoints)


def metrics(request: Request) -> Response:
    state = request.app.state
    scrape = _Scrape(state.store, state.figures, state.max_lag_seconds)
    return Response(generate_latest(scrape), media_type=CONTENT_TYPE_LATEST)


def _worker(worker: Snapshot) -> Iterator[Metric]:
    info = Gauge("ksp_worker_info", "The worker's state and health.", labels=["state", "health"])
    info.add_metric([worker.state, worker.health], 1)
    yield info
    yield from _families("ksp_worker", _WORKER, [], [([], worker)])
    yield from _families("ksp_worker", _COUNTERS, [], [([], worker.counters)])
    labels = ["source", "kind", "state", "health", "continuity"]
    info = Gauge("ksp_source_info", "Each source's state and health.", labels=labels)
    for it in worker.sources:
        info.add_metric([it.id, it.kind, it.state, it.health, it.continuity], 1)
    yield info
    yield from _families("ksp_source", _SOURCE, ["source"], [([s.id], s) for s in worker.sources])
    counters = [([it.id], it.counters) for it in worker.sources]
    yield from _families("ksp_source", _COUNTERS, ["source"], counters)


def _families(
    prefix: str, table: _Table, labels: list[str], records: Sequence[tuple[list[str], Any]]
) -> Iterable[Metric]:
    """One family for each field in the table, and in it one sample for each record."""
    for field, (kind, meaning) in table.items():
        family = kind(f"{prefix}_{field.removesuffix('_count')}", meaning, labels=labels)
        for values, record in records:
            if (value := getattr(record, field)) is not None:
                family.add_metric(values, value)
        yield family
