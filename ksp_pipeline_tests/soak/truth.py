"""What the true chain holds and what each provider sent, with none of the product's code."""

import json
from functools import cache, lru_cache
from hashlib import sha256
from typing import NamedTuple

import orjson

from ksp_pipeline.simulator import account_keys, is_vote
from ksp_pipeline.simulator.shapes import decode
from ksp_pipeline_tests.reference import canonical_bytes


class Entry(NamedTuple):
    signature: bytes
    payload: bytes
    vote: bool
    accounts: frozenset[str]

    def within(self, scope):
        mentions = not scope.accounts or not self.accounts.isdisjoint(scope.accounts)
        return mentions and not (scope.no_votes and self.vote)


class Block(NamedTuple):
    parent_slot: int
    signatures_digest: bytes
    entries: tuple[Entry, ...]

    def is_copy(self, row):
        return (row.parent_slot, row.signatures_digest) == self[:2]


class Truth:
    def __init__(self, world):
        self._world = world
        self.block = cache(self._block)

    def _block(self, slot):
        """None for a skipped slot."""
        block = self._world.chain.block(slot)
        return block and _read(orjson.dumps(block))

    def sent(self, slot, endpoint=None):
        """The copies of a block that the endpoint's provider, or any, has answered from."""
        providers = self._world.providers
        names = [endpoint.split(".")[0]] if endpoint else providers
        return [_read(text) for name in names for text in list(providers[name].copies[slot])]

    def payload(self, copy):
        return next(it.payload for it in self.block(copy.slot).entries if it[0] == copy.signature)

    def at_least(self, one, other):
        """Whether a copy says all that another does. It is told by what each lacks of the truth."""
        true = self.payload(one)
        (claims, lacks), (other_claims, other_lacks) = (
            _shortfall(it.payload, true) for it in (one, other)
        )
        return claims == other_claims and lacks <= other_lacks


@lru_cache(4_096)
def _read(text):
    block = json.loads(text)
    entries = tuple(
        Entry(
            bytes(decode(it).signatures[0]),
            canonical_bytes(it, index),
            is_vote(it),
            frozenset(account_keys(it)),
        )
        for index, it in enumerate(block["transactions"])
    )
    digest = sha256(b"".join(it.signature for it in entries)).digest()
    return Block(block["parentSlot"], digest, entries)


@lru_cache(4_096)
def _shortfall(payload, true_payload):
    """The values that providers lie about, and the parts that this copy has lost."""
    copy, true = json.loads(payload), json.loads(true_payload)["meta"]
    meta = copy["meta"]
    lacks = {key for key in true if key != "fee" and meta.get(key) != true[key]}
    if meta["logMessages"] is None:
        lacks.add("the start of the logs")
    return (meta["fee"], copy["transactionIndex"]), lacks
