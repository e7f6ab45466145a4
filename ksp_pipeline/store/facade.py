"""The Store: the only way in and out of Postgres."""

from collections.abc import Callable, Collection, Sequence
from typing import Self

from psycopg import errors

from ksp_pipeline.errors import StoreError, UsageError, WrongNetwork
from ksp_pipeline.raw.delivery import Delivery
from ksp_pipeline.raw.networks import DEFAULT_NETWORK, NETWORKS
from ksp_pipeline.store.activity import Activity
from ksp_pipeline.store.audit import Audit
from ksp_pipeline.store.campaigns import Campaigns
from ksp_pipeline.store.cases import Cases
from ksp_pipeline.store.convergence import Stored, converge, prepare
from ksp_pipeline.store.coverage import Coverage
from ksp_pipeline.store.database import Database
from ksp_pipeline.store.decisions import Decisions
from ksp_pipeline.store.derived import Derived
from ksp_pipeline.store.details import Detail, read_detail
from ksp_pipeline.store.healing import Healing
from ksp_pipeline.store.mending import Mending
from ksp_pipeline.store.migrations import migrate
from ksp_pipeline.store.overview import Overview
from ksp_pipeline.store.postings import Postings
from ksp_pipeline.store.reads import Reads
from ksp_pipeline.store.repairs import Repairs
from ksp_pipeline.store.retention import Retention
from ksp_pipeline.store.runs import Runs
from ksp_pipeline.store.segments import Locator
from ksp_pipeline.store.served import Served
from ksp_pipeline.store.subjects import Target
from ksp_pipeline.store.throttle import Throttle
from ksp_pipeline.store.workers import Workers
from ksp_pipeline.store.writing import Write, run_write

DEFAULT_PARTITION_WIDTH = 10_000


class Store:
    """Safe to share between threads. A network or width that is given must be the archive's."""

    def __init__(
        self, url: str, network: str | None = None, partition_width: int | None = None
    ) -> None:
        self.url = url
        self._database = database = Database(url)
        try:
            with database.connection() as connection:
                migrate(connection)
            ((stored_network, genesis_hash, self._width, secret),) = database.rows(
                "select network, genesis_hash, partition_width, locator_secret from archive"
            )
            _require_same("network", network, stored_network)
            _require_same("partition width", partition_width, self._width)
        except BaseException:
            database.close()
            raise
        self.network: str = stored_network or network or DEFAULT_NETWORK
        known = NETWORKS.get(self.network)
        self.genesis_hash: str | None = known.genesis_hash if known else genesis_hash
        """None until an unknown network's first endpoint has answered."""
        self._wanted_width = partition_width or DEFAULT_PARTITION_WIDTH
        self._partitions: set[int] = set()
        self._locator = locator = Locator(secret)
        self.activity = Activity(database)
        self.campaigns = Campaigns(database)
        self.disk = database.disk
        self.repairs = Repairs(database)
        self.cases = Cases(database, locator)
        self.coverage = Coverage(database, locator, self.cases)
        self.decisions = Decisions(database, locator, self.cases)
        self.overview = Overview(database)
        self.reads = Reads(database, locator)
        self.audit = Audit(database, locator)
        self.mending = Mending(database, locator)
        self.healing = Healing(database, locator)
        self.retention = Retention(database, locator, self.cases)
        self.workers = Workers(database)
        self.served = Served(database, locator)
        self.derived = Derived(database)
        self.postings = Postings(database)
        self.runs = Runs(database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def bind(self, genesis_hash: str) -> None:
        """Fixes the archive's network, the first time that an endpoint of it answers."""
        ((network, stored),) = self._database.rows(
            """update archive set network = coalesce(network, %s),
                   genesis_hash = coalesce(genesis_hash, %s) returning network, genesis_hash""",
            (self.network, genesis_hash),
        )
        _require_same("network", self.network, network)
        if stored != genesis_hash:
            raise WrongNetwork(f"this archive holds another {network}: its genesis hash differs")
        self.genesis_hash = genesis_hash

    @property
    def partition_width(self) -> int:
        """Of storage and of Dagster's partitions alike. The first use fixes it."""
        if self._width is None:
            ((self._width,),) = self._database.rows(
                """update archive set partition_width = coalesce(partition_width, %s)
                   returning partition_width""",
                (self._wanted_width,),
            )
        return int(self._width)

    def commit(
        self,
        deliveries: Sequence[Delivery],
        stopped: Callable[[], bool] = lambda: False,
        committing: Callable[[], object] = lambda: None,
    ) -> list[Stored]:
        """Stores all of them or none, with their coverage. Committing them again adds nothing.

        While the private cluster's disk is nearly full it waits, for room or until `stopped`.
        It calls `committing` when only the wait for Postgres's disk is left.
        """
        self.disk.wait_for_room(stopped)
        batch = list(map(prepare, deliveries))
        width = self.partition_width
        partitions = {it.slot - it.slot % width for it in deliveries if it.transactions}

        def attempt(doubtful: Collection[int] = ()) -> list[Stored]:
            def work(write: Write) -> list[Stored]:
                self.ensure_partitions(doubtful)
                return converge(write, batch)

            return run_write(self._database, self._locator, "delivery", work, committing)

        self.ensure_partitions(partitions - self._partitions)
        self._partitions |= partitions
        try:
            return attempt()
        except StoreError as error:
            if not isinstance(error.__cause__, errors.CheckViolation):
                raise
        # A partition was pruned meanwhile. Made inside the write, no prune can take it again.
        return attempt(partitions)

    def ensure_partitions(self, slots: Collection[int]) -> None:
        width = self.partition_width
        for first in {slot - slot % width for slot in slots}:
            self._database.rows("select ensure_partition(%s, %s)", (first, width))

    def detail(self, target: Target) -> Detail:
        return read_detail(self._database, self._locator, self.cases, target)

    def throttle(self, *, live: bool = False) -> Throttle:
        return Throttle(self._database, live)


def _require_same(what: str, wanted: object, stored: object) -> None:
    if None not in (wanted, stored) and wanted != stored:
        raise UsageError(
            f"this archive's {what} is {stored}, not {wanted}, and cannot change: "
            "use another KSP_HOME or database"
        )
