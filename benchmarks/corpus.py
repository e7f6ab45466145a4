"""Any number of blocks, made from the two real mainnet blocks by giving them fresh signatures.

A segment never spans two slots and a jsonb row holds one transaction, so repeating a block helps
neither side's compression. The fresh signatures do not verify.
"""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate

import numpy
import orjson
from pybase64 import b64decode, b64encode
from solders.hash import Hash

from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.wire import is_vote, signature, signature_text
from ksp_pipeline.simulator import rewrites
from ksp_pipeline_tests.captures import DATA, real_block

_OF_2025, _OF_2024 = "mainnet-361774429.json.zst", "mainnet-254170887.json.zst"
_OPENING = b'{"transaction":["'
# Base64 digits 4 to 84 of a legacy or v0 transaction lie wholly inside its first signature.
_FRESH = numpy.arange(4, 84) + len(_OPENING)


def _votes(entries, wanted):
    return [it for it in entries if is_vote(b64decode(it["transaction"][0])) == wanted]


KINDS = {
    "mixed": lambda new, old: [new, new, old],
    "votes": lambda new, old: [_votes(new, True)],
    "vote-free": lambda new, old: [_votes(new, False), _votes(old, False)],
    "tiny": lambda new, old: [new[start : start + 10] for start in range(0, len(new), 10)],
}
"""The transactions of each block in a cycle."""


def _as_an_old_node(transaction):
    meta = transaction["meta"]
    del meta["computeUnitsConsumed"]
    for balance in meta["preTokenBalances"] + meta["postTokenBalances"]:
        del balance["programId"]
    for group in meta["innerInstructions"]:
        for instruction in group["instructions"]:
            instruction["stackHeight"] = None


DIFFERENCES = {
    "fee": rewrites.changed_fee(),
    "compute units": rewrites.unrecorded("computeUnitsConsumed"),
    "an old node's fields": rewrites.each(_as_an_old_node),
}
"""Ways for a provider to differ on every transaction. Only the first is a conflict."""


@cache
def _real(name):
    if not (path := DATA / "blocks" / name).exists():
        raise SystemExit(f"{name} is absent: set KSP_TEST_DATA to the folder of real captures")
    return real_block(path)[1]


class Template:
    """The transactions of one block as JSON, in a buffer whose signatures are overwritten."""

    def __init__(self, entries, difference):
        if difference:
            entries = orjson.loads(orjson.dumps(entries))
            DIFFERENCES[difference]({"transactions": entries})
        printed = [orjson.dumps({"transaction": it["transaction"]} | it) for it in entries]
        self.text = b",".join(printed)
        starts = list(accumulate((len(it) + 1 for it in printed[:-1]), initial=0))
        self.positions = numpy.add.outer(starts, _FRESH).ravel()


@dataclass(frozen=True)
class Corpus:
    kind: str
    at_least: int
    """Transactions."""
    seed: int = 1
    first: int = 1_000_000
    difference: str | None = None
    """One of DIFFERENCES."""

    @cached_property
    def cycle(self):
        return KINDS[self.kind](*(_real(it)["transactions"] for it in (_OF_2025, _OF_2024)))

    @cached_property
    def templates(self):
        return [Template(entries, self.difference) for entries in self.cycle]

    @cached_property
    def counts(self):
        counts, total = [], 0
        while total < self.at_least:
            counts.append(len(self.cycle[(self.first + len(counts)) % len(self.cycle)]))
            total += counts[-1]
        return counts

    @property
    def slots(self):
        return range(self.first, self.first + len(self.counts))

    @property
    def range(self):
        return f"{self.slots[0]}..{self.slots[-1]}"

    @property
    def transactions(self):
        return sum(self.counts)

    def __str__(self):
        return f"{self.transactions:,} {self.kind}"

    def header(self, slot):
        return {
            "blockhash": self._hash(slot),
            "previousBlockhash": self._hash(slot - 1),
            "parentSlot": slot - 1,
            "blockTime": 1_750_000_000 + slot // 4,
            "blockHeight": slot,
            "rewards": _real(_OF_2025)["rewards"],
        }

    def parts(self, slot, buffers):
        """A `getBlock` result in pieces. `buffers` is a dict that one thread keeps and reuses."""
        number = slot % len(self.templates)
        template = self.templates[number]
        if number not in buffers:
            buffers[number] = bytearray(template.text)
        fresh = numpy.random.default_rng((self.seed, slot)).bytes(len(template.positions) * 3 // 4)
        target = numpy.frombuffer(buffers[number], numpy.uint8)
        target[template.positions] = numpy.frombuffer(b64encode(fresh), numpy.uint8)
        return orjson.dumps(self.header(slot))[:-1] + b',"transactions":[', buffers[number], b"]}"

    def block(self, slot):
        return orjson.loads(b"".join(self.parts(slot, {})))

    def signatures(self, slot):
        entries = self.block(slot)["transactions"]
        return [signature(b64decode(entry["transaction"][0])) for entry in entries]

    def history(self, address):
        """What mentions it, newest first: by signature, the slot and `getTransaction`'s result."""
        scope, found = Scope.of(accounts=[address]), {}
        for slot in reversed(self.slots):
            block = self.block(slot)
            for index, entry in reversed(list(enumerate(block["transactions"]))):
                wire = b64decode(entry["transaction"][0])
                if scope.keeps(wire, entry["meta"].get("loadedAddresses")):
                    place = {
                        "slot": slot,
                        "blockTime": block["blockTime"],
                        "transactionIndex": index,
                    }
                    found[signature_text(signature(wire))] = slot, orjson.dumps(entry | place)
        return found

    def _hash(self, slot):
        return str(Hash(hashlib.sha256(b"%d %d" % (self.seed, slot)).digest()))
