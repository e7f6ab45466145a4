"""The invariants. Each holds at every moment, so they are checked all through a run."""

from hashlib import sha256

from solders.signature import Signature

from ksp_pipeline_tests.soak import require
from ksp_pipeline_tests.soak.picture import Picture, slots_of

_CHOICES = {"promote", "keep", "merge", "restore", "overruled"}


class Oracle:
    def __init__(self, truth):
        self._truth = truth
        self.promised = {}
        """Each slot that a command has called complete, and which command."""
        self.decided = {}
        """The reason of each decision that a command has confirmed, and its slot."""
        self._committed = set()

    def audit(self, url):
        picture = Picture(url)
        for check in (
            self._nothing_is_lost,
            self._provenance_is_true,
            self._coverage_is_true,
            self._progress_is_durable,
            self._canonical_is_best,
            self._totals_are_true,
        ):
            check(picture)
        return picture

    def _nothing_is_lost(self, picture):
        """What was seen committed stays. While it is pruned it may be away, until its restore."""
        held = {(it.slot, "the variant", _name(it)) for it in picture.copies.values()}
        for it in picture.blocks:
            held.add((it.slot, "the block", f"{it.parent_slot}/{it.signatures_digest.hex()[:8]}"))
        for it in picture.history:
            held.add((it.slot, "the history entry", f"{it.id} ({it.action})"))
            held.add((it.slot, "the reason", it.reason))
        for slot, endpoint, number in picture.observations:
            copy = picture.copies.get((slot, number))
            require(copy, "lost", f"slot {slot} has an observation of no variant")
            held.add((slot, f"the observation by {endpoint} of", _name(copy)))
        require(not picture.damage, "lost", f"verification found damage: {picture.damage}")
        self._committed |= held
        self._committed |= {(slot, "the reason", why) for why, slot in self.decided.items()}
        for slot, what, name in sorted(self._committed - held):
            require(slot in picture.pruned, "lost", f"{what} {name} is gone from slot {slot}")

    def _provenance_is_true(self, picture):
        """Every variant is, byte for byte, what the endpoints credited with it sent."""
        for slot, endpoint, number in picture.observations:
            copy = picture.copies[slot, number]
            sent = (
                it.payload for block in self._truth.sent(slot, endpoint) for it in block.entries
            )
            require(copy.payload in sent, "provenance", f"{endpoint} never sent {_name(copy)}")
        observed = {(slot, number) for slot, _, number in picture.observations}
        for place, copy in picture.copies.items():
            require(place in observed or copy.synthetic, "provenance", f"nobody sent {_name(copy)}")
            sound = copy.hash in (None, sha256(copy.payload).digest())
            require(sound, "provenance", f"{_name(copy)} is filed under another hash")

    def _coverage_is_true(self, picture):
        checks = {"proven": self._check_proven, "attested": self._check_attested}
        for run in picture.coverage:
            for slot in filter(self._truth.block, slots_of(run)):
                if run.state in checks:
                    checks[run.state](picture, slot, run)
                elif run.state == "pruned":
                    require(slot in picture.pruned, "complete", f"no bundle has slot {slot}")

    def _check_proven(self, picture, slot, scope):
        called = f"slot {slot} is called complete for {scope.scope}"
        if not (row := picture.chain.get(slot)):
            require(self._hidden(picture, slot), "complete", f"{called}, without its block")
            return
        true = self._truth.block(slot)
        if any(it.slot == slot and true.is_copy(it) for it in picture.blocks):
            require(true.is_copy(row), "complete", f"{called}, against an honest witness")
        block = next(filter(lambda it: it.is_copy(row), self._truth.sent(slot)), None)
        require(block, "complete", f"{called}, on a block that nobody sent")
        self._check_members(picture, block, scope, called)

    def _check_attested(self, picture, slot, scope):
        """Nothing vouches for a listing, so it is as true as the providers were."""
        true = self._truth.block(slot)
        if all(it.signatures_digest == true.signatures_digest for it in self._truth.sent(slot)):
            self._check_members(picture, true, scope, f"slot {slot} is attested for {scope.scope}")

    def _check_members(self, picture, block, scope, called):
        for index, entry in enumerate(block.entries):
            held = entry.signature in picture.listed or not entry.within(scope)
            require(held, "complete", f"{called}, without transaction {index}")

    def _hidden(self, picture, slot):
        """A false link passes over the slot, and the block that would expose it is not stored."""
        later = picture.chain.get(min((it for it in picture.chain if it > slot), default=None))
        return later and later.parent_slot < slot and later.parent_slot not in picture.chain

    def _progress_is_durable(self, picture):
        """What a command or a snapshot has called done has its block."""
        for (snapshot,) in picture.workers:
            if snapshot["complete_to"] is not None:
                slots = range(snapshot["first_slot"], snapshot["complete_to"] + 1)
                self.promised |= dict.fromkeys(slots, "the live worker")
        delivered = {it.slot for it in picture.blocks if it.scopes} | picture.pruned
        for slot in filter(self._truth.block, sorted(self.promised.keys() - delivered)):
            # Only a false link excuses it. `_check_proven` sees to it that an exposed one is a gap.
            excused = any(it.parent_slot < slot < it.slot for it in picture.blocks)
            excused = excused or any(
                it.parent_slot < slot < later
                for later in picture.pruned
                for it in self._truth.sent(later)
            )
            require(excused, "progress", f"{self.promised[slot]} passed slot {slot}, not stored")

    def _canonical_is_best(self, picture):
        at_least = self._truth.at_least
        cases = {it.signature: it for it in picture.cases}
        choices = {it.signature: it for it in picture.history if it.action in _CHOICES}
        for signature, copies in picture.identities.items():
            crowned = [it for it in copies if it.canonical]
            require(len(crowned) == 1, "best", f"{_name(copies[0])} has {len(crowned)} canonicals")
            canonical, name = crowned[0], _name(crowned[0])
            contenders = [it for it in copies if not it.sidelined]
            if choice := choices.get(signature):
                # A choice lapses with the block that its variant came in.
                if not any(sha256(it.payload).digest() == choice.chosen_hash for it in contenders):
                    continue
                chosen = next(it for it in copies if it.hash == choice.chosen_hash)
                # A restore can bring back an operator's word against a standing decision.
                lapsed = choice.action == "overruled" and chosen.passed_over
                stands = lapsed or at_least(canonical, chosen)
                require(stands, "best", f"{name} displaced a decision")
                contenders = [it for it in contenders if not it.passed_over]
            if not contenders:
                continue
            require(canonical in contenders, "best", f"{name} is canonical, but out of the running")
            for it in contenders:
                beaten = it != canonical and at_least(it, canonical)
                require(not beaten, "best", f"{name} is canonical, but {_name(it)} is fuller")
            case = cases.get(signature)
            if all(at_least(canonical, it) for it in contenders):
                require(not (case and case.open) or case.held, "cases", f"{name} has an idle case")
            else:
                require(case and case.open, "cases", f"{name} is disputed, with no open case")

    def _totals_are_true(self, picture):
        counted = {
            "transactions": len(picture.listed),
            "blocks": sum(bool(it.scopes) for it in picture.chain.values()),
            "open_cases": sum(it.open for it in picture.cases),
        }
        for name, count in counted.items():
            told = getattr(picture.totals[0], name)
            require(
                told == count, "totals", f"the total of {name} is {told}, and there are {count}"
            )


def _name(copy):
    return (
        f"{copy.slot}/{str(Signature(copy.signature))[:8]}/{sha256(copy.payload).hexdigest()[:8]}"
    )
