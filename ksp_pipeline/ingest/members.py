"""A block's transactions, fetched one by one where nothing gives them together."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from msgspec.structs import replace

from ksp_pipeline.errors import EndpointError
from ksp_pipeline.ingest.tasks import Context, TransactionTask
from ksp_pipeline.raw.canonical import canonicalize
from ksp_pipeline.raw.delivery import Delivery, Origin
from ksp_pipeline.raw.jsontext import loads
from ksp_pipeline.raw.results import PARITY_OPTIONS, Fields, read_signatures, read_witness
from ksp_pipeline.raw.scope import Scope

_THREADS = 8
_MOST_MISSING = 8
"""After this many, the rest are not asked for: the slot cannot be proven anyway."""


@dataclass(frozen=True)
class MembersTask:
    """A block from its list of signatures and a `getTransaction` for each."""

    slot: int
    scope: Scope
    origin: Origin

    def produce(self, context: Context) -> list[Delivery]:
        slot = self.slot
        options = {**PARITY_OPTIONS, "transactionDetails": "signatures", "rewards": True}
        answer = context.pool.call(
            "getBlock",
            [slot, options],
            Fields,
            lambda fields: (read_witness(slot, fields), read_signatures(fields)),
            slot=slot,
        )
        block, signatures = answer.value
        wanted = list(enumerate(signatures))
        fetched, complete = fetch_members(context, slot, wanted, self.scope, self.origin)
        if not complete:
            return fetched
        provenance = context.provenance(answer, "getBlock", self.origin)
        return [Delivery(slot, provenance, [], block, self.scope), *fetched]


@dataclass(frozen=True)
class NamedTask:
    """Transactions that a stream has named in one slot. Those that do not come are left out."""

    slot: int
    signatures: list[bytes]
    scope: Scope

    def produce(self, context: Context) -> list[Delivery]:
        wanted = [(None, signature) for signature in self.signatures]
        return fetch_members(context, self.slot, wanted, self.scope, "live")[0]


def fetch_members(
    context: Context,
    slot: int,
    wanted: Sequence[tuple[int | None, bytes]],
    scope: Scope,
    origin: Origin,
) -> tuple[list[Delivery], bool]:
    """One delivery for each endpoint that answered, and whether every one was found in its place.

    `wanted` holds indexes, where they are known, and signatures.
    """
    missing: list[int | None] = []

    def fetch(index: int | None, signature: bytes) -> list[Delivery]:
        if len(missing) >= _MOST_MISSING:
            return []
        try:
            found = TransactionTask(signature, origin, scope, slot).produce(context)
        except EndpointError:
            missing.append(index)
            return []
        for delivery in found:
            [transaction] = delivery.transactions
            misplaced = None not in (index, transaction.index) and index != transaction.index
            if misplaced or delivery.slot != slot:
                missing.append(index)
                return []
            if transaction.index is None and index is not None:
                delivery.transactions = [canonicalize(loads(transaction.payload), index)]
        return found

    by_endpoint: dict[str, Delivery] = {}
    with ThreadPoolExecutor(_THREADS) as threads:
        for found in threads.map(lambda it: fetch(*it), sorted(wanted)):
            for delivery in found:
                joined = by_endpoint.setdefault(delivery.provenance.endpoint, delivery)
                if joined is not delivery:
                    joined.transactions += delivery.transactions
                    size = joined.provenance.reply_bytes + delivery.provenance.reply_bytes
                    joined.provenance = replace(joined.provenance, reply_bytes=size)
    return list(by_endpoint.values()), not missing
