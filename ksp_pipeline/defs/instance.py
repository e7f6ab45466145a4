"""Dagster's instance: where it keeps its tables, and the heartbeat of every run."""

import os
import signal
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from dagster import DagsterEventType, DagsterInstance, EventLogEntry
from dagster._core.instance.ref import InstanceRef
from dagster._serdes import ConfigurableClassData
from dagster_postgres import DagsterPostgresStorage

from ksp_pipeline.errors import StoreError
from ksp_pipeline.settings import load_settings
from ksp_pipeline.store.cluster import Cluster
from ksp_pipeline.store.runs import DAGSTER_SCHEMA, sqlalchemy_url

BEAT_SECONDS = 2.0
_RUN_ENDS = {
    DagsterEventType.RUN_SUCCESS,
    DagsterEventType.RUN_FAILURE,
    DagsterEventType.RUN_CANCELED,
}


class Storage(DagsterPostgresStorage):
    """A database of its own in the private cluster; a schema beside the archive on any other."""

    @classmethod
    def config_type(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def from_config_value(
        cls, inst_data: ConfigurableClassData | None, config_value: Mapping[str, Any]
    ) -> Self:
        settings = load_settings()
        # Opening the Store starts the private cluster, and makes the schema.
        settings.open_store().close()
        if settings.database_url:
            url = sqlalchemy_url(settings.database_url, DAGSTER_SCHEMA)
        else:
            url = sqlalchemy_url(Cluster(settings.home_path).create_database("dagster"), "public")
        return cls(url, inst_data=inst_data)


class Heartbeat:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self._store = load_settings().open_store()
        self._store.runs.begin(run_id)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="ksp-heartbeat", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        with self._store, suppress(StoreError):
            self._store.runs.end(self.run_id)

    def _beat(self) -> None:
        while not self._stopped.wait(BEAT_SECONDS):
            with suppress(StoreError):
                if not self._store.runs.beat(self.run_id):
                    # It was taken for dead, and another run has its place: end as on Terminate.
                    os.kill(os.getpid(), signal.SIGINT)
                    return


class Instance(DagsterInstance):
    """A run's own process reports its start, whatever its code location or launcher."""

    _heartbeat: Heartbeat | None = None

    config_defaults = staticmethod(InstanceRef.config_defaults)

    @classmethod
    def config_schema(cls) -> dict[str, Any]:
        return {}

    def handle_new_event(self, event: EventLogEntry, **options: Any) -> None:
        if event.dagster_event_type == DagsterEventType.RUN_START and not self._heartbeat:
            self._heartbeat = Heartbeat(event.run_id)
        try:
            super().handle_new_event(event, **options)
        finally:
            ours = self._heartbeat
            if ours and ours.run_id == event.run_id and event.dagster_event_type in _RUN_ENDS:
                self._heartbeat = None
                ours.stop()

    def dispose(self) -> None:
        """A Celery process outlives its run, even one that could not report its end."""
        if heartbeat := self._heartbeat:
            self._heartbeat = None
            heartbeat.stop()
        super().dispose()
