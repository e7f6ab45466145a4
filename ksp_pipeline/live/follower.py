"""One source: its bounded queue, its continuity, and the loop that keeps it connected."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ksp_pipeline.errors import BadData, EndpointError
from ksp_pipeline.ingest.tasks import Task
from ksp_pipeline.live.plan import Feed
from ksp_pipeline.live.run import Run, count
from ksp_pipeline.raw.delivery import Origin, Provenance
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.snapshots import Continuity, Counters, SourceState
from ksp_pipeline.transport.reconnect import Backoff

log = logging.getLogger(__name__)

_LOOK_EVERY = 0.05
_LEAST_CHARGE = 1 << 20
"""However small a slot's frames are, their task takes a thread in a worker process."""
_MISTAKES = frozenset(
    {
        *("wrong_network", "unauthorized", "tls", "bad_url", "bad_token", "bad_request"),
        *("unsupported", "rpc_-32601", "rpc_-32602"),
    }
)
"""From a source that has never worked, these mean that its settings are wrong."""
_MISTAKES_IN_A_ROW = 3


@dataclass
class _Admitted:
    slot: int
    done: bool = False
    parent: int | None = None
    """None if it did not prove its slot."""


class Follower:
    def __init__(self, run: Run, feed: Feed) -> None:
        self.run = run
        self.feed = feed
        self.source = feed.source
        self.proves = run.plan.proves(feed)
        self.counters = Counters()
        self.state: SourceState = "Connecting"
        self.error: EndpointError | None = None
        """Why it last failed, until its slots move again."""
        self.confirmed_once = False
        self.slot: int | None = None
        self.position = run.frontier.first - 1
        """The last slot that it has settled, with nothing of its own under way before it."""
        self.polling = False
        self.queued_bytes = 0
        self.gaps: deque[SlotRange] = deque()
        """What it passed over, until that is repaired or given up."""
        self._broken: SlotRange | None = None
        self._admitted: deque[_Admitted] = deque()
        self._room = asyncio.Event()
        self._backoff = Backoff(run.plan.bounds.reconnect)
        self._moved_at = 0.0
        self._highest = -1
        self._held = False
        # Reconnecting proves nothing: only the next block's parent says what was missed.
        self._unlinked = True

    @property
    def busy(self) -> bool:
        """What it has not settled yet is waiting on this side."""
        return bool(self._admitted) or self.polling or self._held

    @property
    def continuity(self) -> Continuity:
        if not self.proves or (self._broken and self.run.frontier.missing_in(*self._broken)):
            return "unknown"
        if self.gaps:
            return "repairing"
        return "proven" if self.state == "Streaming" and not self._unlinked else "unknown"

    @property
    def lags(self) -> bool:
        old_tip = self.run.frontier.tip_before(self.run.plan.bounds.repair_delay)
        return self.state == "Streaming" and (self.slot or 0) < old_tip

    def stirred(self) -> None:
        self._moved_at = time.monotonic()

    def signal(self, size: int) -> None:
        self.counters.signals += 1
        self.counters.received_bytes += size

    def moved(self, slot: int) -> None:
        if slot <= self._highest:
            return
        self._highest, self._moved_at = slot, time.monotonic()
        # A node that is stuck still replays its last slot.
        if slot != self.slot:
            if self.error:
                log.info("source %s is back", self.source.id)
            self.slot, self.error, self.state = slot, None, "Streaming"
            self._backoff.succeeded()

    @contextmanager
    def held(self) -> Iterator[None]:
        """While it waits for this side, a source is not stalled."""
        self._held = True
        try:
            yield
        finally:
            self._held, self._moved_at = False, time.monotonic()

    def provenance(self, protocol: str, method: str, origin: Origin, size: int) -> Provenance:
        return Provenance(
            *(self.source.provider, self.feed.endpoint_id, protocol, method, origin),
            *(self.run.fetcher.run_id, time.time(), size),
        )

    async def enqueue(self, size: int, work: Callable[[], Awaitable[None]]) -> None:
        """Waits for room and for the Store; meanwhile the source's socket is not read."""

        def full() -> bool:
            return 0 < self.queued_bytes > self.run.plan.bounds.queue_bytes - size

        async def finish() -> None:
            try:
                await work()
            finally:
                self.queued_bytes -= size
                self._room.set()

        if full() or not self.run.gate.is_open:
            with self.held():
                while full():
                    self._room.clear()
                    await self._room.wait()
                await self.run.gate.opened()
        self.queued_bytes += size
        self.run.commits.spawn(finish())

    async def admit(self, slot: int, task: Task, provenance: Provenance) -> None:
        admitted = _Admitted(slot)

        async def commit() -> None:
            outcome = await self.run.commit(task)
            if isinstance(outcome, list):
                count(self.counters, outcome)
                fetched = sum(
                    it.transactions for it in outcome if it.endpoint != provenance.endpoint
                )
                self.counters.hydrations_asked += fetched
                self.counters.hydrations_done += fetched
                parents = (it.parent_slot for it in outcome if it.parent_slot is not None)
                admitted.parent = next(parents, None)
                self.run.timed(provenance.received_at)
            if not isinstance(outcome, list) or (self.proves and admitted.parent is None):
                self.counters.rejected += 1
            admitted.done = True
            while self._admitted and self._admitted[0].done:
                first = self._admitted.popleft()
                if first.parent is not None and first.slot > self.position:
                    self.advance(first.slot, [SlotRange(self.position + 1, first.parent)])

        await self.enqueue(max(provenance.reply_bytes, _LEAST_CHARGE), commit)
        self._admitted.append(admitted)

    def advance(self, position: int, passed_over: list[SlotRange]) -> None:
        self.position, self._unlinked = position, False
        for gap in passed_over:
            if gap.size > 0:
                self.counters.gaps_detected += 1
                self.gaps.append(gap)

    def review_gaps(self, surveyed: int, given_up: Callable[[SlotRange], bool]) -> None:
        for gap in [it for it in self.gaps if it.last <= surveyed]:
            missing = self.run.frontier.missing_in(*gap)
            if not missing:
                self.counters.gaps_repaired += 1
            elif all(map(given_up, missing)):
                self.counters.gaps_unresolved += 1
                self._broken = SlotRange((self._broken or gap).first, gap.last)
            else:
                continue
            self.gaps.remove(gap)

    async def follow(
        self, read: Callable[[], Coroutine[Any, Any, None]], covered: Callable[[], bool]
    ) -> None:
        """Returns when the source is given up. While it is `covered` it stays disconnected."""
        mistakes = 0
        while True:
            if covered():
                self.state, self.error = "Standby", None
                while covered():
                    await asyncio.sleep(_LOOK_EVERY)
                self.state = "Connecting"
                self.position = max(self.position, self.run.frontier.complete_to)
            if not (error := await self._connection(read, covered)):
                continue
            mistakes = mistakes + 1 if error.code in _MISTAKES and not self.confirmed_once else 0
            delay = self._backoff.failed()
            if not self.error or self.error.code != error.code:
                log.warning("source %s: %s", self.source.id, error)
            self.state, self.error = "Reconnecting", error
            if delay is None or mistakes >= _MISTAKES_IN_A_ROW:
                log.warning("source %s is given up", self.source.id)
                self.state = "Failed"
                return
            await asyncio.sleep(delay)
            self.counters.reconnects += 1

    async def _connection(
        self, read: Callable[[], Coroutine[Any, Any, None]], covered: Callable[[], bool]
    ) -> EndpointError | None:
        self._highest, self._moved_at, self._unlinked = -1, time.monotonic(), True
        patience = self.run.plan.bounds.stall_timeout
        reader = asyncio.create_task(read())
        try:
            while not (await asyncio.wait([reader], timeout=_LOOK_EVERY))[0]:
                if covered():
                    return None
                if self._held or not self.run.gate.is_open:
                    self._moved_at = time.monotonic()
                elif time.monotonic() - self._moved_at > patience:
                    return EndpointError(f"its slots stood still for {patience:g} s", "stalled")
            reader.result()
        except EndpointError as error:
            return error.with_traceback(None)
        except BadData as error:
            return EndpointError(str(error), "bad_reply")
        finally:
            reader.cancel()
            await asyncio.gather(reader, return_exceptions=True)
        return EndpointError("the stream was closed", "closed")
