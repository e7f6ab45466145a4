"""The worker's life: take the archive's lock, follow the chain, drain, and say so throughout."""

import asyncio
import logging
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime

from msgspec.structs import replace

from ksp_pipeline.errors import EndpointError, KspError, StoreError, StoreUnavailable, UsageError
from ksp_pipeline.live.crew import Crew
from ksp_pipeline.live.frontier import Frontier
from ksp_pipeline.live.gate import Gate
from ksp_pipeline.live.plan import Plan
from ksp_pipeline.live.run import Run, SharedFetcher
from ksp_pipeline.live.tasks import Tasks, in_thread
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.snapshots import Snapshot, State
from ksp_pipeline.store.workers import Lease, WorkerRunning

log = logging.getLogger(__name__)

_LOOK_EVERY = 0.05
_LAST_WRITE_SECONDS = 3.0
_CODES = (
    (StoreUnavailable, "store_unavailable"),
    (StoreError, "store_failed"),
    (WorkerRunning, "superseded"),
    (UsageError, "bad_settings"),
    (BaseException, "internal"),
)


def run_worker(
    store: Store,
    plan: Plan,
    *,
    stop: threading.Event | None = None,
    report: Callable[[Snapshot], None] = lambda _: None,
    run_id: str | None = None,
) -> Snapshot:
    """Follows the chain until `stop` is set or the worker faults, and returns the last snapshot.

    In the main thread, SIGINT and SIGTERM set `stop`. `report` gets snapshots in another thread,
    and the last one in this. If it is slow it misses some, and if it raises the worker goes on.
    Raises WorkerRunning if the archive has a worker; any later KspError ends as a Faulted snapshot.
    """
    stop = stop or threading.Event()
    with _stopping_on_signals(stop), closing(store.workers.lease()) as lease, ExitStack() as exits:
        worker = _Worker(store, plan, run_id or uuid.uuid4().hex, lease, exits)
        lease.publish(worker.snapshot)
        asyncio.run(worker.live(stop, report))
    _tell(report, worker.snapshot)
    if worker.fault and not isinstance(worker.fault, KspError):
        raise worker.fault
    return worker.snapshot


class _Worker:
    def __init__(self, store: Store, plan: Plan, id_: str, lease: Lease, exits: ExitStack) -> None:
        self._store = store
        self._plan = plan
        self._lease = lease
        self._exits = exits
        self._gate = Gate(plan.bounds.store)
        self._admissions, self._commits, self._upkeep = (Tasks(self._failed) for _ in range(3))
        self._run: Run | None = None
        self._crew: Crew | None = None
        self._changed = asyncio.Event()
        self.fault: BaseException | None = None
        now = datetime.now(UTC)
        self.snapshot = Snapshot(
            run=id_,
            sequence=0,
            time=now,
            started_at=now,
            state="Created",
            health="Healthy",
            activity="checking the endpoints",
            scope=plan.scope.id,
        )

    async def live(self, stop: threading.Event, report: Callable[[Snapshot], None]) -> None:
        self._observe("Starting")
        self._upkeep.spawn(self._gate.keep(self._publish))
        self._upkeep.spawn(self._keep_observing())
        self._upkeep.spawn(self._keep_publishing())
        self._upkeep.spawn(self._keep_reporting(report))
        self._admissions.spawn(self._start())
        while not (stop.is_set() or self.fault):
            await asyncio.sleep(_LOOK_EVERY)
        await self._stop()

    async def _start(self) -> None:
        store, plan, gate = self._store, self._plan, self._gate
        fetcher = SharedFetcher(
            store, plan.endpoints, self.snapshot.run, processes=plan.processes, live=True
        )
        self._exits.push(await gate.persist(fetcher.entered))
        for problem in fetcher.unusable:
            log.warning("not using %s", problem)
        tip = await gate.persist(lambda: in_thread(fetcher.pool.tip))
        previous = await gate.query(store.workers.frontier)
        if previous is not None and previous < tip:
            between = SlotRange(previous + 1, tip)
            await gate.query(lambda: store.coverage.ask(plan.scope, between))
            log.info("slots %s lie between two runs: `ksp repair` fetches any missing", between)
        frontier = Frontier(max(tip, previous or 0) + 1, 2 * plan.bounds.repair_delay)
        self._run = Run(store, plan, fetcher, gate, frontier, self._commits)
        # Before anything is stored, so that the next run knows where this one began.
        self.snapshot = replace(self.snapshot, frontier=frontier.asked)
        await gate.query(self._publish)
        self._crew = Crew(self._run, self._admissions, self._exits)
        self._observe("Running")

    async def _stop(self) -> None:
        self._observe("Stopping")
        if self._run:
            self._run.stopping = True
        await self._admissions.cancel()
        hopeless = isinstance(self.fault, StoreError | WorkerRunning)
        await self._commits.drain(0 if hopeless else self._plan.bounds.drain_timeout)
        # What cannot be written now, the next run asks for.
        if self._crew and not hopeless:
            with suppress(TimeoutError, StoreError):
                await asyncio.wait_for(self._crew.continuity.close(), _LAST_WRITE_SECONDS)
        await self._upkeep.cancel()
        await self._commits.cancel()
        self._observe("Faulted" if self.fault else "Stopped")
        with suppress(TimeoutError, KspError):
            await asyncio.wait_for(in_thread(self._publish), _LAST_WRITE_SECONDS)

    def _failed(self, error: BaseException) -> None:
        self.fault = self.fault or error

    def _observe(self, state: State) -> None:
        snapshot = replace(
            self.snapshot, sequence=self.snapshot.sequence + 1, time=datetime.now(UTC), state=state
        )
        if self._crew:
            snapshot = self._crew.describe(snapshot)
        else:
            snapshot.health = "Blocked" if self._gate.blocked_by else "Healthy"
        if state == "Stopping":
            snapshot.activity = "draining"
        elif state == "Stopped":
            snapshot.activity = "it was asked to stop"
        elif state == "Faulted":
            fault = self.fault
            code = next(code for kind, code in _CODES if isinstance(fault, kind))
            snapshot.error = fault.code if isinstance(fault, EndpointError) else code
            snapshot.health = "Unhealthy"
            snapshot.activity = str(fault) if isinstance(fault, KspError) else "a fault in KSP"
        self.snapshot = snapshot
        self._changed.set()
        self._changed = asyncio.Event()

    def _publish(self) -> None:
        self._lease.publish(self.snapshot)

    async def _keep_observing(self) -> None:
        while True:
            await asyncio.sleep(self._plan.bounds.snapshot_interval)
            self._observe(self.snapshot.state)

    async def _keep_publishing(self) -> None:
        while True:
            changed = self._changed
            await self._gate.query(self._publish)
            await changed.wait()

    async def _keep_reporting(self, report: Callable[[Snapshot], None]) -> None:
        while True:
            changed = self._changed
            await in_thread(lambda: _tell(report, self.snapshot))
            await changed.wait()


def _tell(report: Callable[[Snapshot], None], snapshot: Snapshot) -> None:
    try:
        report(snapshot)
    except Exception as error:
        # Its text is not KSP's, and may hold a connection string.
        log.warning("a snapshot could not be reported (%s)", type(error).__name__)


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    with ExitStack() as exits:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                exits.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        yield
