"""Figures whose cost grows with the archive, for pages and scrapes that must stay fast."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from ksp_pipeline.errors import StoreError
from ksp_pipeline.store.facade import Store

T = TypeVar("T")

_CHEAP_SECONDS = 0.25
_KEPT_SECONDS = 60.0


class Costly(Generic[T]):
    """Read afresh while that is quick. Once it is slow, kept, and renewed in the background."""

    def __init__(self, read: Callable[[], T]) -> None:
        self._read = read
        self._kept: tuple[T, float] | None = None
        self._renewing = threading.Lock()

    def __call__(self) -> T:
        if not (kept := self._kept):
            return self._renew()
        if time.monotonic() > kept[1] and self._renewing.acquire(blocking=False):
            threading.Thread(target=self._renew_quietly, daemon=True).start()
        return kept[0]

    def _renew(self) -> T:
        started = time.monotonic()
        value = self._read()
        now = time.monotonic()
        self._kept = (value, now + _KEPT_SECONDS) if now - started > _CHEAP_SECONDS else None
        return value

    def _renew_quietly(self) -> None:
        try:
            self._renew()
        except StoreError:
            self._kept = None  # The next caller meets the error itself.
        finally:
            self._renewing.release()


class Figures:
    def __init__(self, store: Store) -> None:
        self.disk_bytes = Costly(store.activity.disk_bytes)
        self.provider_quality = Costly(store.activity.provider_quality)
