"""A corpus that also comes as Yellowstone frames.

The conversion verifies each v0 transaction without table lookups, since it may be V1. So those
get a new fee payer, and in every slot a new recent blockhash and a true signature.
"""

from dataclasses import dataclass
from functools import cached_property

from google.protobuf.wrappers_pb2 import BytesValue
from pybase64 import b64decode, b64encode
from solders.keypair import Keypair

from benchmarks.corpus import Corpus
from ksp_pipeline.raw import wire as wires
from ksp_pipeline.raw.yellowstone import geyser_pb2 as geyser
from ksp_pipeline.simulator import protobuf

_PAYER = Keypair.from_seed(bytes(32))


def _wire(entry):
    return b64decode(entry["transaction"][0])


def _is_verified(entry):
    return entry["version"] == 0 and not wires.loads_addresses(_wire(entry))


def _with_our_payer(entry):
    wire = _wire(entry)
    wire = wire.replace(wires.account_keys(wire)[0], bytes(_PAYER.pubkey()), 1)
    return entry | {"transaction": [b64encode(wire).decode(), "base64"]}


def _blockhash(wire):
    keys = wires.key_bytes(wire)
    start = wire.index(keys) + len(keys)
    return wire[start : start + 32]


def _signed(wire, blockhash):
    wire = wire.replace(_blockhash(wire), blockhash, 1)
    return wire[:1] + bytes(_PAYER.sign_message(wire[1 + 64 * wire[0] :])) + wire[65:]


def _field(number, body):
    return bytes([number << 3 | 2]) + BytesValue(value=body).SerializeToString()[1:]


@dataclass(frozen=True)
class SignedCorpus(Corpus):
    block_size: int | None = None
    """In place of the real blocks' own."""

    @cached_property
    def cycle(self):
        blocks = Corpus(self.kind, 0).cycle
        if size := self.block_size:
            pool = [entry for block in blocks for entry in block]
            blocks = [pool[at : at + size] for at in range(0, len(pool) - size + 1, size)]
        return [[_with_our_payer(it) if _is_verified(it) else it for it in each] for each in blocks]

    @cached_property
    def signed(self):
        """For each slot and index, the wire bytes in base64 and their blockhash."""
        wanted = [
            {index: _wire(it) for index, it in enumerate(block) if _is_verified(it)}
            for block in self.cycle
        ]
        return {
            slot: {
                index: (b64encode(_signed(wire, fresh := b"%016d%016d" % (slot, index))), fresh)
                for index, wire in wanted[slot % len(wanted)].items()
            }
            for slot in self.slots
        }

    @cached_property
    def _starts(self):
        """Where each transaction's base64 begins in its template."""
        return [
            (template.positions.reshape(len(block), -1)[:, 0] - 4).tolist()
            for template, block in zip(self.templates, self.cycle, strict=True)
        ]

    @cached_property
    def _infos(self):
        return [
            [
                (
                    protobuf.transaction_info(it, index).SerializeToString(),
                    wires.signature(_wire(it)),
                    _blockhash(_wire(it)),
                )
                for index, it in enumerate(block)
            ]
            for block in self.cycle
        ]

    def parts(self, slot, buffers):
        head, body, tail = super().parts(slot, buffers)
        starts = self._starts[slot % len(self.cycle)]
        for index, (text, _) in self.signed[slot].items():
            body[starts[index] : starts[index] + len(text)] = text
        return head, body, tail

    def signatures(self, slot, buffers=None):
        body = self.parts(slot, {} if buffers is None else buffers)[1]
        return [b64decode(body[at : at + 88])[1:65] for at in self._starts[slot % len(self.cycle)]]

    def frames(self, slot, carrying, buffers):
        """`carrying` is a field of the request: blocks, transactions or transactions_status."""
        signatures = self.signatures(slot, buffers)
        header = protobuf.block_header(slot, self.header(slot), len(signatures))
        meta = geyser.SubscribeUpdate(block_meta=header).SerializeToString()
        if carrying == "transactions_status":
            statuses = (
                geyser.SubscribeUpdate(
                    transaction_status={"slot": slot, "signature": signature, "index": index}
                )
                for index, signature in enumerate(signatures)
            )
            return [*(it.SerializeToString() for it in statuses), meta]
        templates = self._infos[slot % len(self.cycle)]
        pairs = zip(templates, signatures, strict=True)
        infos = [info.replace(old, new, 2) for (info, old, _), new in pairs]
        for index, (_, blockhash) in self.signed[slot].items():
            infos[index] = infos[index].replace(templates[index][2], blockhash, 1)
        if carrying == "blocks":
            outline = geyser.SubscribeUpdateBlock(**header).SerializeToString()
            return [_field(5, b"".join([outline, *(_field(6, it) for it in infos)]))]
        place = geyser.SubscribeUpdateTransaction(slot=slot).SerializeToString()
        return [*(_field(4, _field(1, it) + place) for it in infos), meta]
