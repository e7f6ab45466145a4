"""What an operator can do about a case. Every action is one transaction and a line of history."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from ksp_pipeline.errors import DecisionRefused, NotFound, UsageError
from ksp_pipeline.raw.comparison import field_name, merge
from ksp_pipeline.store.cases import CaseFilter, Cases, CaseSummary
from ksp_pipeline.store.database import Database
from ksp_pipeline.store.journal import Author
from ksp_pipeline.store.segments import Locator
from ksp_pipeline.store.subjects import BlockVariant, Subject, Target, V, pick
from ksp_pipeline.store.writing import Write, run_write

BulkAction = Literal["keep", "merge", "prefer"]

_PAGE = 500
_Action = Callable[[Write, Subject[Any]], None]


class Decisions:
    """`revision` is the case's as the operator saw it. If it has moved on, they are refused."""

    def __init__(self, database: Database, locator: Locator, cases: Cases) -> None:
        self._database = database
        self._locator = locator
        self._cases = cases

    def promote(
        self,
        target: Target,
        hash_: str,
        author: Author,
        revision: int | None = None,
        slot: int | None = None,
    ) -> None:
        def action(write: Write, subject: Subject[Any]) -> None:
            _choose(write, subject, pick(subject.variants, hash_, slot), "promote", author)

        self._apply(target, revision, action)

    def keep(self, target: Target, author: Author, revision: int | None = None) -> None:
        self._apply(target, revision, lambda write, subject: _keep(write, subject, author))

    def merge(
        self,
        target: Target,
        author: Author,
        revision: int | None = None,
        hashes: Sequence[str] = (),
    ) -> None:
        """Of the variants named, or else of all that are still in the running."""
        self._apply(target, revision, lambda write, it: _merge(write, it, author, hashes))

    def reopen(self, target: Target, author: Author, revision: int | None = None) -> None:
        def action(write: Write, subject: Subject[Any]) -> None:
            if subject.case and subject.case.open:
                raise DecisionRefused("the case is already open")
            write.journal.set_case(subject, write.group_of_all(subject), True, True)
            write.journal.note(subject, "reopen", author, subject.canonical)

        self._apply(target, revision, action)

    def restore(
        self,
        target: Target,
        author: Author,
        revision: int | None = None,
        hash_: str | None = None,
        slot: int | None = None,
    ) -> None:
        """A variant that was canonical before: the one named, or else the latest."""

        def action(write: Write, subject: Subject[Any]) -> None:
            others = {(it.slot, it.hash): it for it in subject.variants if not it.canonical}
            rows = write.connection.execute(
                """select previous_slot, previous_hash from history
                   where key = %s and signature is not distinct from %s order by id desc""",
                (subject.key, subject.signature),
            )
            earlier = list(dict.fromkeys(others[row] for row in rows if row in others))
            chosen = pick(subject.variants, hash_, slot) if hash_ else next(iter(earlier), None)
            if chosen not in earlier:
                raise DecisionRefused("there is no such earlier choice to restore: use promote")
            _choose(write, subject, chosen, "restore", author)

        self._apply(target, revision, action)

    def decide_all(
        self,
        cases: Sequence[CaseSummary],
        action: BulkAction,
        author: Author,
        endpoint: str | None = None,
    ) -> list[tuple[CaseSummary, str]]:
        """Decides a page of cases as they were listed, and returns those refused, with the cause.

        `prefer` chooses the variant that `endpoint` sent.
        """

        def work(write: Write) -> list[tuple[CaseSummary, str]]:
            refused = []
            for case, subject in zip(cases, write.load([it.target for it in cases]), strict=True):
                try:
                    _check(subject, case.revision)
                    if action == "keep":
                        _keep(write, subject, author)
                    elif action == "merge":
                        _merge(write, subject, author, ())
                    else:
                        _choose(
                            write, subject, _sent_by(write, subject, endpoint), "promote", author
                        )
                except (DecisionRefused, NotFound) as error:
                    refused.append((case, str(error)))
            return refused

        return run_write(self._database, self._locator, "decision", work)

    def judge_again(self, wanted: CaseFilter) -> None:
        """Puts open cases before today's rules and standing decisions."""
        for page in self._cases.pages(wanted, _PAGE):

            def work(write: Write, page: list[CaseSummary] = page) -> None:
                for subject in write.load([case.target for case in page]):
                    previous = subject.canonical
                    if previous:
                        write.settle(subject)
                        _follow(write, subject, previous)

            run_write(self._database, self._locator, "decision", work)

    def stand(self, field: str, preferred: str, other: str, author: Author) -> int:
        """Where these two endpoints differ on this field, now or later, the preferred one wins."""
        if preferred == other:
            raise UsageError("a standing decision is between two different endpoints")
        field = field_name(field)
        rows = self._database.rows(
            """insert into standing_decision (field, preferred, other, actor, reason)
               values (%s, %s, %s, %s, %s) on conflict do nothing returning id""",
            (field, preferred, other, author.actor, author.reason),
        )
        if not rows:
            raise DecisionRefused(f"a decision on {field} already stands for them: revoke it first")
        self.judge_again(CaseFilter(field=field, endpoint=other))
        return int(rows[0][0])

    def revoke(self, standing_id: int, author: Author) -> None:
        """What it has settled stays settled."""
        if not self._database.rows(
            """update standing_decision set revoked_by = %s, revoked_at = now()
               where id = %s and revoked_at is null returning id""",
            (author.actor, standing_id),
        ):
            raise NotFound(f"no standing decision {standing_id} is in force")

    def except_break(self, slot: int, author: Author) -> None:
        """Accepts that this block does not chain to the one before it."""

        def work(write: Write) -> None:
            (subject,) = write.load([slot])
            # Links are checked under the tally row, and this must not cross such a check.
            write.connection.execute("select from tally for update")
            row = write.connection.execute(
                """update chain_break set excepted = true where slot = %s and not excepted
                   returning parent_slot""",
                (slot,),
            ).fetchone()
            if not row:
                raise NotFound(f"slot {slot} has no chain break to make an exception for")
            write.journal.note(subject, "exception", author, subject.canonical)
            write.journal.touched.add((row[0] + 1, slot))

        run_write(self._database, self._locator, "decision", work)

    def _apply(self, target: Target, revision: int | None, action: _Action) -> None:
        def work(write: Write) -> None:
            (subject,) = write.load([target])
            _check(subject, revision)
            action(write, subject)

        run_write(self._database, self._locator, "decision", work)


def _check(subject: Subject[V], revision: int | None) -> None:
    if not subject.variants:
        raise NotFound("nothing is stored under that signature or slot")
    if len(subject.variants) == 1:
        raise DecisionRefused("there is only one variant, so there is nothing to decide")
    present = subject.case.revision if subject.case else 0
    if revision not in (None, present):
        raise DecisionRefused(
            f"the case has changed since revision {revision} (it is at {present}): look at it again"
        )


def _choose(write: Write, subject: Subject[V], chosen: V, action: str, author: Author) -> None:
    previous = subject.canonical
    assert previous
    if chosen.sidelined:
        raise DecisionRefused(
            f"that variant came only in a block that is not canonical: decide slot {chosen.slot}"
        )
    group = None if subject.case else write.group_of_all(subject)
    subject.crown(chosen)
    for variant in subject.variants:
        if not variant.sidelined:
            variant.passed_over = variant is not chosen
    write.journal.set_case(subject, group, False, False)
    write.journal.note(subject, action, author, previous)
    write.journal.totals["promotions"] += chosen is not previous
    _follow(write, subject, previous)


def _follow(write: Write, subject: Subject[V], previous: V) -> None:
    if isinstance(previous, BlockVariant):
        for identity in write.follow_block(write.slots[previous.slot], previous):
            write.settle(identity)


def _keep(write: Write, subject: Subject[V], author: Author) -> None:
    assert subject.canonical
    _choose(write, subject, subject.canonical, "keep", author)


def _merge(write: Write, subject: Subject[Any], author: Author, hashes: Sequence[str]) -> None:
    if subject.signature is None:
        raise DecisionRefused("blocks that disagree cannot be merged: promote or keep one")
    parents = list(dict.fromkeys(pick(subject.variants, hash_) for hash_ in hashes))
    if not hashes:
        contenders = [it for it in subject.variants if not it.sidelined]
        parents = [it for it in contenders if not it.passed_over]
        parents = parents if len(parents) > 1 else contenders
    if len(parents) < 2:
        raise DecisionRefused("a merge needs two variants")
    parents.sort(key=lambda it: not it.canonical)
    merged = merge([(it.slot, it.content) for it in parents])
    variant, is_new = write.identities.add(parents[0].slot, merged)
    if is_new:
        variant.parents = [it.hash for it in parents]
    _choose(write, subject, variant, "merge", author)


def _sent_by(write: Write, subject: Subject[V], endpoint: str | None) -> V:
    sent = [it for it in subject.variants if endpoint in write.endpoints(it) and not it.sidelined]
    if len(sent) != 1:
        raise DecisionRefused(f"that endpoint sent {len(sent)} of the variants, not one")
    return sent[0]
