"""Tasks that turn what a stream sent into deliveries.

What a frame cannot give faithfully is fetched over HTTP and credited to the endpoint that supplied
it. One task's deliveries commit together, so a slot is never proven without those transactions.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from ksp_pipeline.errors import BadData, EndpointError, Unconvertible
from ksp_pipeline.ingest.members import fetch_members
from ksp_pipeline.ingest.tasks import BlockTask, Context
from ksp_pipeline.raw.canonical import RawTransaction, canonicalize
from ksp_pipeline.raw.comparison import compare
from ksp_pipeline.raw.delivery import Block, Delivery, Provenance, make_block
from ksp_pipeline.raw.results import read_block, split_fields
from ksp_pipeline.raw.rules import Relation
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.yellowstone import updates

_FEW = 8
"""For more transactions than this, one `getBlock` is cheaper than a `getTransaction` each."""
_MOST_TRANSACTIONS = 1_000_000
"""A block that counts more is malformed."""
_FILLED_IN = {"version", "meta.rewards", "meta.innerInstructions[].instructions[].stackHeight"}
"""Protobuf cannot say that a node did not record these, so the conversion gives each a value."""


@dataclass(frozen=True)
class WebSocketTask:
    slot: int
    block: bytes
    """As `getBlock` gives it."""
    scope: Scope
    provenance: Provenance

    def produce(self, context: Context) -> list[Delivery]:
        with context.turn:
            block, transactions = read_block(self.slot, split_fields(self.block), self.scope)
        return [Delivery(self.slot, self.provenance, transactions, block, self.scope)]


class _Converted(NamedTuple):
    kept: list[RawTransaction]
    places: list[tuple[int, bytes]]
    """Every index and signature, whatever the scope."""
    wanted: list[tuple[int, bytes]]
    """The places that HTTP must supply."""
    dated: bool
    """Their node predates compute units, and so versions and stack heights too."""


@dataclass(frozen=True)
class YellowstoneTask:
    """A block; or a block meta, with the slot's transactions or their statuses."""

    slot: int
    frame: bytes
    transactions: list[bytes]
    statuses: list[updates.Member]
    whole: bool
    """False when the provider filtered the slot. Then its transactions are stored loose."""
    scope: Scope
    provenance: Provenance

    def produce(self, context: Context) -> list[Delivery]:
        slot, scope, origin = self.slot, self.scope, self.provenance.origin
        whole_block = BlockTask(slot, scope, origin)
        try:
            with context.turn:
                unpacked = updates.unpack_block(self.frame)
                infos = [
                    *unpacked.transactions,
                    *map(updates.unpack_transaction, self.transactions),
                ]
                kept, places, wanted, dated = self._convert(infos)
                short = self.whole and len(places) < unpacked.transaction_count
                block = self._block(unpacked, places) if self.whole and not short else None
        except Unconvertible:
            if self.whole:
                return whole_block.produce(context)
            raise
        provenance = replace(self.provenance, source_time=unpacked.sent_at)
        if short:
            return self._question_count(context, unpacked, places, provenance)
        if block and len(wanted) > _FEW:
            with suppress(EndpointError):
                return [*whole_block.produce(context), Delivery(slot, provenance, [], block)]
        # Fees always earn a reward, so a node that reports none has not recorded them.
        unrewarded = unpacked.header.get("rewards") == []
        if block and kept and not wanted and (dated or unrewarded):
            with suppress(EndpointError):
                [fetched_block] = whole_block.produce(context)
                if not _only_filled_in(fetched_block.transactions, kept):
                    return [fetched_block, Delivery(slot, provenance, kept, block, scope)]
                if unrewarded:
                    del unpacked.header["rewards"]
                return [
                    fetched_block,
                    Delivery(slot, provenance, [], self._block(unpacked, places)),
                ]
        fetched, complete = fetch_members(context, slot, wanted, scope, origin)
        if block and complete:
            return [Delivery(slot, provenance, kept, block, scope), *fetched]
        header = make_block(slot, unpacked.header, []).header
        loose = Delivery(slot, provenance, kept, None, scope, header.block_time)
        return [loose, *fetched] if kept else fetched

    def _convert(self, infos: list[bytes]) -> _Converted:
        kept, places, dated = [], [], False
        wanted = [status[:2] for status in self.statuses]
        for info in infos:
            try:
                entry, index = updates.convert(info)
                transaction = canonicalize(entry, index)
            except BadData:
                wanted.append(updates.identify(info)[:2])
                continue
            places.append((index, transaction.signature))
            dated |= transaction.compute_units is None
            if self.scope.keeps(transaction.wire, entry["meta"]["loadedAddresses"]):
                kept.append(transaction)
        kept.sort(key=lambda it: it.index or 0)
        return _Converted(kept, sorted(places + wanted), wanted, dated)

    def _question_count(
        self,
        context: Context,
        unpacked: updates.Block,
        places: list[tuple[int, bytes]],
        provenance: Provenance,
    ) -> list[Delivery]:
        """The slot is left to repair. If HTTP's block is short too, the count opens a case."""
        count = unpacked.transaction_count
        [listed] = BlockTask(self.slot, None, provenance.origin).produce(context)
        assert listed.block
        if listed.block.transaction_count >= count or count > _MOST_TRANSACTIONS:
            raise BadData("a block's transactions do not match its count")
        known = dict(places)
        # Its number stands for a signature that never came.
        signatures = [known.get(index) or index.to_bytes(64) for index in range(count)]
        counted = make_block(self.slot, unpacked.header, signatures)
        return [listed, Delivery(self.slot, provenance, [], counted)]

    def _block(self, unpacked: updates.Block, places: list[tuple[int, bytes]]) -> Block:
        if len(places) != unpacked.transaction_count or any(
            index != position for position, (index, _) in enumerate(places)
        ):
            raise BadData("a block's transactions do not match its count")
        return make_block(self.slot, unpacked.header, [signature for _, signature in places])


def _only_filled_in(fetched: list[RawTransaction], converted: list[RawTransaction]) -> bool:
    """Whether they differ, and only in what the conversion made up."""
    if len(fetched) != len(converted):
        return False
    pairs = map(compare, fetched, converted)
    found = {(it.field, it.relation) for pair in pairs for it in pair.differences}
    return bool(found) and found <= {(field, Relation.MORE) for field in _FILLED_IN}
