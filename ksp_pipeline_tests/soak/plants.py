"""Faults to plant in the product, to show that the simulation can fail.

Each patches a command's own process just before `main`. The product has no hook for them.
"""

from ksp_pipeline.ingest.fetcher import Fetcher
from ksp_pipeline.ingest.tasks import BlockTask
from ksp_pipeline.raw.canonical import canonicalize
from ksp_pipeline.raw.jsontext import loads
from ksp_pipeline.raw.judgement import Judgement
from ksp_pipeline.raw.segment import Segment
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.identities import Identities
from ksp_pipeline.store.segments import insert_segments, read_members
from ksp_pipeline.store.writing import Write


def _cover(store, scope, slot):
    store.coverage._add(scope, "proven", SlotRange(slot, slot))


def trust_32007():
    run = Fetcher.run

    def trusting(self, tasks):
        for task, outcome in run(self, tasks):
            denied = getattr(outcome, "code", None) == "rpc_-32007"
            if denied and isinstance(task, BlockTask) and task.scope:
                _cover(self.store, task.scope, task.slot)
            yield task, outcome

    Fetcher.run = trusting


def coverage_before_data():
    commit = Store.commit

    def hasty(self, deliveries, *more):
        for it in deliveries:
            if it.block and it.scope:
                _cover(self, it.scope, it.slot)
        return commit(self, deliveries, *more)

    Store.commit = hasty


def overwrite_a_variant():
    add = Identities.add

    def overwriting(self, slot, transaction):
        variants = self[transaction.signature].variants
        if len(variants) == 1 and (slot, variants[0].number) not in self.unsaved(slot):
            (held,), connection = variants, self._connection
            first, members = read_members(connection, slot, held.number)
            rewritten = [canonicalize(loads(it.payload)) for it in members]
            rewritten[held.number - first] = held.content = transaction
            connection.execute(
                "delete from segment where (slot, first_number) = (%s, %s)", (slot, first)
            )
            insert_segments(connection, [((slot, first), Segment(rewritten))])
        return add(self, slot, transaction)

    Identities.add = overwriting


def first_copy_wins():
    judge = Write._judge

    def stubborn(self, contenders, incumbent):
        judged = judge(self, contenders, incumbent)
        return Judgement(incumbent) if incumbent in judged.lesser else judged

    Write._judge = stubborn


PLANTS = {
    it.__name__.replace("_", "-"): it
    for it in (trust_32007, coverage_before_data, overwrite_a_variant, first_copy_wins)
}
