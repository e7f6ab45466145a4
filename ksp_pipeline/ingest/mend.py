"""Mends what verification found damaged, asking endpoints only where the Store cannot alone."""

from dataclasses import dataclass

from ksp_pipeline.errors import EndpointError
from ksp_pipeline.ingest.fetcher import Fetcher
from ksp_pipeline.ingest.tasks import BlockTask, Context
from ksp_pipeline.raw.delivery import Delivery
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.raw.text import count
from ksp_pipeline.store.audit import Finding
from ksp_pipeline.store.inspection import CAUSES, Damage, Inspected
from ksp_pipeline.transport.pool import is_refusal


@dataclass
class Mender:
    fetcher: Fetcher
    causes: dict[int, str]
    """By slot, why it is still damaged."""
    mended: int = 0
    given_up: int = 0

    def mend(self, slots: SlotRange) -> None:
        store = self.fetcher.store
        for slot in dict.fromkeys(slot for slot, _ in store.audit.damage(slots)):
            with store.retention.alone():
                self._mend(slot)
                left = self._inspect(slot).damage
                store.audit.record(SlotRange(slot, slot), [Finding(slot, it) for it in left])
            if left:
                self.causes.setdefault(
                    slot, f"{CAUSES[min(left)]}, and no endpoint has what it held"
                )
            else:
                self.mended += 1
            self.fetcher.report()

    def notes(self) -> list[str]:
        lost = (
            "Given up, as no endpoint sent the same bytes again: "
            f"{count(self.given_up, 'variant')}. See `ksp conflicts history`."
        )
        mended = [f"Mended: {count(self.mended, 'damaged slot')}."] if self.mended else []
        return mended + ([lost] if self.given_up else [])

    def _inspect(self, slot: int) -> Inspected:
        found = list(self.fetcher.store.audit.inspect(SlotRange(slot, slot)))
        return found[0] if found else Inspected(slot)

    def _mend(self, slot: int) -> None:
        store, pool = self.fetcher.store, self.fetcher.pool
        if not (found := self._inspect(slot)).damage:
            return
        if Damage.PAGE in found.damage:
            first = slot - slot % store.partition_width
            store.mending.salvage(SlotRange(first, first + store.partition_width - 1))
        store.ensure_partitions([slot])
        if store.mending.mend(slot, []) is not None:
            return
        senders = {it.endpoint for it in found.receipts}
        copies: list[Delivery] = []
        postponed = None
        for endpoint in sorted(pool.endpoints, key=lambda it: (it.id not in senders, it.priority)):
            task = BlockTask(slot, ALL, "repair", pool.others(endpoint.id))
            try:
                copies += task.produce(Context(pool, self.fetcher.run_id))
            except EndpointError as error:
                postponed = postponed if is_refusal(error) else error
                continue
            self.fetcher.progress.reply_bytes += copies[-1].provenance.reply_bytes
            if store.mending.mend(slot, copies) is not None:
                return
        # Nothing is given up while an endpoint that may have it has yet to answer.
        if postponed:
            self.causes[slot] = f"still damaged: {postponed}. Try again, or leave it out of --rpc"
        else:
            self.given_up += store.mending.mend(slot, copies, give_up=True) or 0
