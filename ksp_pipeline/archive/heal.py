"""Asks the other endpoints, each once, for fuller copies of what is truncated or unrecorded."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from ksp_pipeline.archive.asking import BlockPartTask
from ksp_pipeline.archive.lacks import INDEX, TRUNCATED, lacks, lacks_together
from ksp_pipeline.errors import EndpointError
from ksp_pipeline.ingest.fetcher import Fetcher, Progress
from ksp_pipeline.ingest.tasks import BlockTask, TransactionTask
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.cases import CaseFilter
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.healing import Unasked
from ksp_pipeline.transport.endpoints import Endpoint
from ksp_pipeline.transport.pool import UNAVAILABLE, is_refusal

T = TypeVar("T", BlockTask, TransactionTask)

_MANY = 16
"""From this many transactions of a slot on, its block is the cheaper thing to ask for."""
_SLOTS_AT_ONCE = 25


@dataclass
class Healed:
    lacking: int = 0
    """Canonical transactions that lacked something, with an endpoint left to ask."""
    healed: int = 0
    """Those of them whose canonical is now another copy."""
    postponed: int = 0
    """Those of them that an endpoint is still to be asked about, as it could not answer."""
    transactions_asked: int = 0
    blocks_asked: int = 0
    open_cases: int = 0
    problems: dict[str, str] = field(default_factory=dict)
    """By endpoint, why it could not answer."""


class _Need(NamedTuple):
    signature: bytes
    numbers: frozenset[int]
    lacks: frozenset[str]
    fingerprint: int


def heal(
    store: Store,
    endpoints: Sequence[Endpoint],
    slots: SlotRange,
    run: str,
    *,
    processes: int = 1,
    watch: Callable[[Progress], None] = lambda _: None,
) -> Healed:
    """Then judges the open cases again. No endpoint is contacted until there is a need."""
    healed = Healed()
    ids = [it.id for it in sorted(endpoints, key=lambda it: it.priority)]
    with ExitStack() as exits:
        healer = _Healer(
            store,
            healed,
            lambda: exits.enter_context(
                Fetcher(store, endpoints, run, processes=processes, watch=watch)
            ),
        )
        for page in store.healing.unasked(slots, ids):
            for at in range(0, len(page), _SLOTS_AT_ONCE):
                healer.heal(page[at : at + _SLOTS_AT_ONCE], ids)
    store.decisions.judge_again(CaseFilter(slots=slots))
    healed.open_cases = store.cases.count_open(slots)
    return healed


class _Healer:
    def __init__(self, store: Store, healed: Healed, connect: Callable[[], Fetcher]) -> None:
        self._store = store
        self._healed = healed
        self._connect = connect
        self._fetcher: Fetcher | None = None
        self._tips: dict[str, int] = {}
        self._failed: set[int] = set()
        """The slots that the endpoint in hand could not answer for."""
        self._changed: set[int] = set()

    def heal(self, page: list[Unasked], endpoints: list[str]) -> None:
        needs = {it.slot: self._needs(it.slot) for it in page}
        found: dict[tuple[int, bytes], int] = {}
        postponed: set[tuple[int, bytes]] = set()
        for endpoint in endpoints:
            unasked = {it.slot: it.members[endpoint] for it in page if endpoint in it.members}
            wanted = {}
            for slot, members in unasked.items():
                # Numbers added by this run belong to other endpoints' copies.
                known = max(members)
                wanted[slot] = [
                    it
                    for it in needs[slot]
                    if (earlier := {n for n in it.numbers if n <= known}) and earlier <= members
                ]
                for it in wanted[slot]:
                    found.setdefault((slot, it.signature), it.fingerprint)
            self._failed, self._changed = set(), set()
            self._ask(endpoint, {slot: it for slot, it in wanted.items() if it})
            postponed |= {(slot, it.signature) for slot in self._failed for it in wanted[slot]}
            self._store.healing.settle(
                endpoint, {slot: it for slot, it in unasked.items() if slot not in self._failed}
            )
            needs |= {slot: self._needs(slot) for slot in self._changed}
        left = {(slot, it.signature): it.fingerprint for slot in needs for it in needs[slot]}
        self._healed.lacking += len(found)
        self._healed.healed += sum(left.get(key) != before for key, before in found.items())
        self._healed.postponed += len(postponed & left.keys())

    def _needs(self, slot: int) -> list[_Need]:
        return [
            _Need(content.signature, numbers, lacking, hash(content.rest))
            for segment in self._store.healing.canonicals(slot)
            for (content, numbers), lacking in zip(
                segment, lacks_together([it.content.rest for it in segment]), strict=True
            )
            if lacking
        ]

    def _ask(self, endpoint: str, wanted: dict[int, list[_Need]]) -> None:
        if not wanted:
            return
        # Beyond its tip, an endpoint's null only means "not yet".
        tip = self._tip(endpoint)
        if late := {slot for slot in wanted if slot > tip}:
            self._failed |= late
            problem = f"endpoint {endpoint}: it has only reached slot {tip}"
            self._healed.problems.setdefault(endpoint, problem)
        wanted = {slot: needs for slot, needs in wanted.items() if slot <= tip}

        # A node records a whole block one way, so one transaction shows whether it has a field.
        probes = {slot: _probes(needs) for slot, needs in wanted.items()}
        gains, blocks = self._ask_transactions(endpoint, probes)
        singles = {}
        for slot, needs in wanted.items():
            probed = frozenset[str]().union(*(it.lacks for it in probes[slot]))
            hopeless = probed - gains.get(slot, set()) - {TRUNCATED}
            rest = [it for it in needs if it.lacks - hopeless and it not in probes[slot]]
            if len(rest) >= _MANY:
                blocks.add(slot)
            elif slot not in blocks:
                singles[slot] = rest
        blocks |= self._ask_transactions(endpoint, singles)[1]
        self._healed.blocks_asked += len(blocks)
        tasks = [self._block_task(endpoint, slot, wanted[slot]) for slot in sorted(blocks)]
        self._changed |= {task.slot for task in self._run(endpoint, tasks)}

    def _ask_transactions(
        self, endpoint: str, wanted: dict[int, list[_Need]]
    ) -> tuple[dict[int, set[str]], set[int]]:
        """By slot, what the answers had that was lacking; and the slots that need their block."""
        needs = {it.signature: it for each in wanted.values() for it in each}
        tasks = [
            TransactionTask(it.signature, "repair", slot=slot, avoid=self._others(endpoint))
            for slot, each in wanted.items()
            for it in each
        ]
        self._healed.transactions_asked += len(tasks)
        gains: dict[int, set[str]] = {}
        blocks = set()
        for task in self._run(endpoint, tasks):
            assert task.slot is not None
            self._changed.add(task.slot)
            if newest := self._store.healing.newest_copy(task.slot, task.signature):
                missing = lacks(newest[0].rest)
                gains.setdefault(task.slot, set()).update(needs[task.signature].lacks - missing)
                # Older nodes give no index here, which leaves a fuller copy incomparable.
                if newest[1] and INDEX in missing:
                    blocks.add(task.slot)
        return gains, blocks

    def _block_task(self, endpoint: str, slot: int, needs: list[_Need]) -> BlockTask:
        stored, avoid = self._store.reads.block(slot), self._others(endpoint)
        if stored and ALL.id in stored.scopes:
            return BlockTask(slot, ALL, "repair", avoid)
        signatures = frozenset(it.signature for it in needs)
        return BlockPartTask(slot, ALL, "repair", avoid, signatures=signatures)

    def _run(self, endpoint: str, tasks: Iterable[T]) -> Iterator[T]:
        """Yields those that brought a new variant."""
        for task, outcome in self._fetcher.run(tasks) if self._fetcher else ():
            if not isinstance(outcome, EndpointError):
                if any(it.new_variants for it in outcome):
                    yield task
            elif not is_refusal(outcome):
                assert task.slot is not None
                self._failed.add(task.slot)
                self._healed.problems[endpoint] = str(outcome)
                if outcome.code == UNAVAILABLE:
                    self._tips[endpoint] = -1

    def _others(self, endpoint: str) -> frozenset[str]:
        assert self._fetcher
        return self._fetcher.pool.others(endpoint)

    def _tip(self, endpoint: str) -> int:
        """-1 for an endpoint that is down."""
        if endpoint not in self._tips:
            try:
                self._fetcher = self._fetcher or self._connect()
                answer = self._fetcher.pool.finalized_slot(avoid=self._others(endpoint))
                self._tips[endpoint] = answer.value
            except EndpointError as error:
                self._tips[endpoint] = -1
                self._healed.problems[endpoint] = str(error)
        return self._tips[endpoint]


def _probes(needs: list[_Need]) -> list[_Need]:
    """A few transactions that between them lack every field that several lack."""
    counts = Counter(name for it in needs for name in it.lacks)
    untried = {name for name, count in counts.items() if count > 1} - {TRUNCATED}
    probes = []
    while untried:
        probes.append(max(needs, key=lambda it: len(it.lacks & untried)))
        untried -= probes[-1].lacks
    return probes
