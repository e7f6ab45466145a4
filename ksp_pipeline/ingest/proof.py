"""Fetches the blocks of a range until parent links prove it, or no endpoint can help.

`getBlocks` only says where to look first. An error, a null or an omission never proves a skip.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ksp_pipeline.errors import EndpointError
from ksp_pipeline.ingest.fetcher import Fetcher
from ksp_pipeline.ingest.tasks import BlockTask
from ksp_pipeline.raw.delivery import Origin
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import MAX_SLOT, SlotRange, total

_LISTING = 5_000
_LONGEST_PROBE = 256
"""After this many slots in a row that no endpoint lists or serves, the rest are left as a gap."""
_BLIND_PROBES = 32
_MOST_CAUSES = 1_000


@dataclass
class Proof:
    fetcher: Fetcher
    slots: SlotRange
    scope: Scope
    origin: Origin
    causes: dict[int, str] = field(default_factory=dict)
    """Why the first few slots that failed did. Some may have been proven since."""

    def acquire(self, *, refetch: bool = False, witnesses: int = 1, ask: bool = True) -> None:
        """Raises EndpointError only when every endpoint is down. The Store has the verdict.

        Without `ask`, it is the caller who puts the slots on record as expected.
        """
        if ask:
            self.fetcher.store.coverage.ask(self.scope, self.slots)
        if wanted := [self.slots] if refetch else self._unproven():
            self.fetcher.progress.expected_slots += total(wanted)
            self._fetch(self._task(slot) for run in wanted for slot in self._listed(run))
            self._close_last_slots()
            self._follow_parents()
            self._check_first_slots()
        self._question_breaks()
        for count in range(1, witnesses):
            self._fetch(self._lacking_witnesses(count))

    def _unproven(self) -> list[SlotRange]:
        return self.fetcher.store.coverage.unproven(self.scope, self.slots)

    def _task(self, slot: int, avoid: frozenset[str] = frozenset()) -> BlockTask:
        """Outside the range, a block is wanted only for its link."""
        return BlockTask(slot, self.scope if slot in self.slots.slots else None, self.origin, avoid)

    def _fetch(self, tasks: Iterable[BlockTask]) -> int | None:
        """Returns the parent slot of the last block that came."""
        parent = None
        for task, outcome in self.fetcher.run(tasks):
            if isinstance(outcome, EndpointError):
                if len(self.causes) < _MOST_CAUSES and outcome.code != "no_endpoint":
                    self.causes[task.slot] = str(outcome)
                continue
            self.causes.pop(task.slot, None)
            parent = outcome[0].parent_slot or 0
            if not task.avoid:
                below = parent if task.slot else -1  # The genesis block is its own parent.
                covered = min(task.slot, self.slots.last) - max(below, self.slots.first - 1)
                self.fetcher.progress.slots += max(0, covered)
        return parent

    def _listed(self, run: SlotRange) -> Iterator[int]:
        floor = min(self.fetcher.pool.floors.values())
        if run.first < floor:
            self.causes[run.first] = f"no endpoint's history starts before slot {floor}"
        for piece in SlotRange(max(run.first, floor), run.last).pieces(_LISTING):
            listed = self.fetcher.pool.listed_blocks(piece)
            yield from piece.slots if listed is None else listed

    def _close_last_slots(self) -> None:
        """If the range ends in skipped slots, only the next block can prove it."""
        last = self.slots.last
        if not self.fetcher.store.coverage.unproven(self.scope, SlotRange(last, last)):
            return
        later = self.fetcher.pool.listed_blocks(SlotRange(last + 1, last + _LISTING))
        for slot in later[:3] if later else range(last + 1, last + 1 + _BLIND_PROBES):
            parent = self._fetch(
                [self._task(slot) if later else BlockTask(slot, None, self.origin, tries=1)]
            )
            if parent is not None:
                while parent is not None and parent > last:
                    parent = self._fetch([self._task(parent)])
                return

    def _follow_parents(self) -> None:
        """What is still unproven ends in a slot that a stored block names as its parent."""
        coverage = self.fetcher.store.coverage
        floor = min(self.fetcher.pool.floors.values())
        tried: set[int] = set()
        depth = 1
        while True:
            tasks = []
            for run in self._unproven():
                top = SlotRange(max(run.first, floor, run.last - depth + 1), run.last)
                if untried := [slot for slot in top.slots if slot not in tried]:
                    dissenters = coverage.dissenters(top)
                    tasks += [self._task(it, dissenters.get(it, frozenset())) for it in untried]
            if not tasks and depth == _LONGEST_PROBE:
                return
            tried.update(task.slot for task in tasks)
            self._fetch(tasks)
            depth = min(_LONGEST_PROBE, depth * 4)

    def _check_first_slots(self) -> None:
        """If the range starts in skipped slots, the block before it can expose a false link."""
        reads, first = self.fetcher.store.reads, self.slots.first
        for slot, block, _ in reads.blocks(SlotRange(first, MAX_SLOT), 1):
            parent = block.header.parent_slot
            if parent < first < slot and not reads.block(parent):
                self._fetch([BlockTask(parent, None, self.origin, tries=1)])

    def _question_breaks(self) -> None:
        """Another copy of a block on either side of a break may open a case.

        A repair asks its witnesses again too, as they may have been put right since.
        """
        coverage, pool = self.fetcher.store.coverage, self.fetcher.pool
        each_alone = [pool.others(it.id) for it in pool.endpoints]
        breaks = [it for it in coverage.chain_breaks(self.slots) if not it.excepted]
        slots = sorted({slot for it in breaks for slot in (it.parent_slot, it.slot)})
        self._fetch(
            self._task(slot, avoid)
            for slot in slots
            for witnesses in coverage.witnesses(SlotRange(slot, slot)).values()
            for avoid in (each_alone if self.origin == "repair" else [witnesses])
        )

    def _lacking_witnesses(self, count: int) -> Iterator[BlockTask]:
        for piece in self.slots.pieces(_LISTING):
            for slot, endpoints in self.fetcher.store.coverage.witnesses(piece, whole=True).items():
                if len(endpoints) <= count:
                    yield self._task(slot, endpoints)
