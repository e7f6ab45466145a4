"""The Store policy: pause admission, retry with backoff, and fault when the budget is spent."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ksp_pipeline.errors import StoreUnavailable
from ksp_pipeline.live.tasks import in_thread
from ksp_pipeline.transport.reconnect import Backoff, ReconnectPolicy

T = TypeVar("T")

_SLOW_SECONDS = 5.0


class Gate:
    def __init__(self, policy: ReconnectPolicy) -> None:
        self._backoff = Backoff(policy)
        self._open, self._shut = asyncio.Event(), asyncio.Event()
        self._open.set()
        self._opened_at = 0.0
        self._cause = ""
        self._retrying = 0
        self._queries: list[float] = []

    @property
    def is_open(self) -> bool:
        return self._open.is_set()

    @property
    def blocked_by(self) -> str | None:
        now = time.monotonic()
        # A Store that answers but cannot write, as on a full disk, shuts the gate again at once.
        if not self.is_open or (self._retrying and now - self._opened_at < _SLOW_SECONDS):
            return self._cause
        if self._queries and now - self._queries[0] > _SLOW_SECONDS:
            return "Postgres is not answering"
        return None

    async def opened(self) -> None:
        await self._open.wait()

    def shut(self, error: StoreUnavailable) -> None:
        self._cause = str(error)
        self._open.clear()
        self._shut.set()

    async def persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Tries for as long as the Store is unavailable."""
        failed = False
        try:
            while True:
                await self.opened()
                try:
                    return await attempt()
                except StoreUnavailable as error:
                    self._retrying += not failed
                    failed = True
                    self.shut(error)
        finally:
            self._retrying -= failed

    async def query(self, work: Callable[[], T]) -> T:
        """A short, blocking use of the Store."""

        async def attempt() -> T:
            self._queries.append(started := time.monotonic())
            try:
                return await in_thread(work)
            finally:
                self._queries.remove(started)

        return await self.persist(attempt)

    async def keep(self, probe: Callable[[], None]) -> None:
        """Opens the gate once `probe` gets through, so that queued work is not redone in vain."""
        while await self._shut.wait():
            if (delay := self._backoff.failed()) is None:
                raise StoreUnavailable(f"the Store's retries are spent: {self._cause}")
            await asyncio.sleep(delay)
            try:
                await in_thread(probe)
            except StoreUnavailable as error:
                self._cause = str(error)
                continue
            self._backoff.succeeded()
            self._opened_at = time.monotonic()
            self._shut.clear()
            self._open.set()
