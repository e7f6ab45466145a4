"""One write transaction: what it has locked and loaded, and how it judges a subject."""

import random
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from psycopg import errors

from ksp_pipeline.errors import StoreUnavailable
from ksp_pipeline.raw.judgement import Judgement, StandingDecision, judge
from ksp_pipeline.raw.rules import Relation
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.raw.wire import verifies
from ksp_pipeline.store.database import LOCKS, WRITERS_LOCK, Connection, Database
from ksp_pipeline.store.identities import Identities
from ksp_pipeline.store.journal import ENGINE, Author, Journal
from ksp_pipeline.store.segments import Locator, read_contents
from ksp_pipeline.store.slot_state import Slots, SlotState
from ksp_pipeline.store.subjects import BlockVariant, Group, Subject, Target, V, Variant, group_of

T = TypeVar("T")

_TRIES = 20
_BY_RULE = Author(ENGINE)


class Write:
    def __init__(self, connection: Connection, locator: Locator, retried: bool = False) -> None:
        self.connection = connection
        self.locator = locator
        self.retried = retried
        self.slots = Slots(connection)
        self.identities = Identities(connection, locator, self.slots)
        self.journal = Journal(connection)

    @cached_property
    def standing(self) -> list[StandingDecision]:
        query = "select id, field, preferred, other from standing_decision where revoked_at is null"
        return [StandingDecision(*row) for row in self.connection.execute(query)]

    def load(self, targets: Sequence[Target]) -> list[Subject[Any]]:
        self.slots.load(it for it in targets if isinstance(it, int))
        self.identities.load(it for it in targets if isinstance(it, bytes))
        return [
            self.slots[it].block if isinstance(it, int) else self.identities[it] for it in targets
        ]

    def endpoints(self, variant: Variant | BlockVariant) -> set[str]:
        return self.slots[variant.slot].endpoints(variant)

    def group(self, relation: Relation, fields: Iterable[str], variants: Iterable[V]) -> Group:
        endpoints: list[str] = []
        for variant in variants:
            endpoints += self.slots[variant.slot].endpoints(variant)
        return group_of(relation, frozenset(fields), frozenset(endpoints))

    def group_of_all(self, subject: Subject[V]) -> Group:
        """For a case that is there because an operator stepped in, not because of a judgement."""
        canonical = subject.canonical
        assert canonical
        comparisons = [canonical.compare(it) for it in subject.variants if it is not canonical]
        relation = max((it.relation for it in comparisons), key=list(Relation).index)
        fields = {difference.field for it in comparisons for difference in it.differences}
        return self.group(relation, fields, subject.variants)

    def settle(self, subject: Subject[V], arrived: Collection[V] = ()) -> None:
        """Makes the best variant canonical, and opens, extends or closes the subject's case."""
        previous, case, journal = subject.canonical, subject.case, self.journal
        if len(subject.variants) == 1:
            subject.variants[0].canonical = True
            return
        contenders = [it for it in subject.variants if not it.sidelined]
        arrived = [it for it in arrived if not it.sidelined]
        judgement = self._judge(contenders, previous or subject.variants[0])
        subject.crown(judgement.canonical)

        for lesser in judgement.lesser:
            if arrived and (lesser is previous or lesser in arrived):
                for endpoint in self.endpoints(lesser):
                    journal.less_complete[endpoint] += 1
        was_open = bool(case and case.open)
        action = None
        if judgement.relation:
            group = self.group(judgement.relation, judgement.fields, contenders)
            if not (case and case.open):
                action = "reopened" if case else "opened"
            elif arrived:
                action = "extended"
            if action or (case and case.group_id != group.id):
                journal.set_case(subject, group, True, bool(case and case.held))
        elif case and case.held:
            group = self.group_of_all(subject)
            if arrived or case.group_id != group.id:
                journal.set_case(subject, group, True, True)
        else:
            if judgement.overruled:
                fields = {decision.field for _, decision in judgement.overruled}
                group = self.group(Relation.CONFLICT, fields, contenders)
                journal.set_case(subject, group, False, False)
            elif case and (was_open or arrived):
                journal.set_case(subject, None, False, False)
                action = "closed" if was_open else None
            if was_open or (arrived and len(contenders) > 1):
                journal.totals["auto_resolved"] += 1

        promoted = previous is not judgement.canonical
        for loser, decision in judgement.overruled:
            loser.passed_over = True
            journal.note(
                subject, "overruled", Author(ENGINE, f"standing decision {decision.id}"), previous
            )
        if promoted and previous and previous.sidelined:
            journal.note(subject, "reseated", Author(ENGINE, "its block was decided"), previous)
        elif promoted and (previous or judgement.canonical is not subject.variants[0]):
            journal.totals["promotions"] += 1
            if not judgement.overruled:
                pair = previous or subject.variants[0], judgement.canonical
                gain = None if subject.case else self._gain(judgement, *pair)
                journal.note(subject, "promoted", _BY_RULE, pair[0], gain)
        if action:
            journal.note(subject, action, _BY_RULE, judgement.canonical)

    def follow_block(
        self, state: SlotState, previous: BlockVariant | None
    ) -> list[Subject[Variant]]:
        """Brings a slot's coverage and members in line with its canonical block.

        Returns the identities that it changed, which the caller settles.
        """
        canonical = state.block.canonical
        if canonical and canonical is not previous:
            self.journal.relinked.add(state.slot)
            if previous:
                parent = min(it.block.header.parent_slot for it in (previous, canonical))
                self.journal.reprove.append(SlotRange(min(parent + 1, state.slot), state.slot))
                self.journal.touched.add(self.journal.reprove[-1])
        if len(state.block.variants) < 2:
            return []
        sidelined = state.sidelined()
        query = "select number from variant where slot = %s and sidelined"
        before = {number for (number,) in self.connection.execute(query, (state.slot,))}
        places = {(state.slot, number) for number in sidelined ^ before}
        stored = read_contents(self.connection, places - self.identities.unsaved(state.slot).keys())
        signatures = {it.signature for it in stored.values()}
        signatures |= {it.signature for it in self.identities.unsaved(state.slot).values()}
        self.identities.load(signatures)
        changed = []
        for signature in sorted(signatures):
            identity = self.identities[signature]
            for variant in identity.variants:
                if (variant.slot, variant.number) in places:
                    variant.sidelined = variant.number in sidelined
                    changed.append(identity)
        return list(dict.fromkeys(changed))

    def finish(self, kind: str) -> None:
        totals = self.journal.totals
        totals["transactions"] += self.identities.save()
        self.slots.save()
        for state in self.slots.loaded():
            held, single = state.counts()
            totals["blocks"] += held - state.counted[0]
            totals["single_witness_blocks"] += single - state.counted[1]
        self.journal.commit(kind)

    def _gain(self, judgement: Judgement[V], former: V, chosen: V) -> Group:
        """What history is filtered by, for a promotion that needed no case."""
        found = judgement.comparisons.get((former, chosen)) or former.compare(chosen)
        return self.group(found.relation, {it.field for it in found.differences}, (former, chosen))

    def _judge(self, contenders: list[V], incumbent: V) -> Judgement[V]:
        candidates = [it for it in contenders if not it.passed_over] or contenders or [incumbent]
        if candidates[0] is not incumbent:
            candidates = sorted(candidates, key=lambda it: it is not incumbent)
        wire = candidates[0].wire
        for other in candidates[1:]:
            if other.wire != wire:
                candidates = [it for it in candidates if verifies(it.wire)] or candidates
                break
        return judge(candidates, type(incumbent).compare, self.endpoints, self.standing)


def run_write(
    database: Database,
    locator: Locator,
    kind: str,
    work: Callable[[Write], T],
    committing: Callable[[], object] = lambda: None,
) -> T:
    """Runs `work` in one transaction, and again if another writer got there first."""
    for attempt in range(_TRIES):
        with database.connection() as connection:
            try:
                with connection.transaction():
                    connection.execute(
                        "select pg_advisory_xact_lock_shared(%s, %s)", (LOCKS, WRITERS_LOCK)
                    )
                    write = Write(connection, locator, retried=attempt > 0)
                    result = work(write)
                    write.finish(kind)
                    committing()
            except (errors.UniqueViolation, errors.DeadlockDetected):
                time.sleep(random.random() * 0.02 * attempt)
            else:
                return result
    raise StoreUnavailable("a write kept colliding with other writers")
