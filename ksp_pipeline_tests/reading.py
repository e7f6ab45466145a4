"""What the tests of the read paths share."""

import copy
import re
from pathlib import Path

from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.simulator import account_keys, signature
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.journal import Author
from ksp_pipeline_tests.building import block_delivery
from ksp_pipeline_tests.fixtures import NETWORK

SLOTS = SlotRange(100, 140)
OPERATOR = Author("operator", "a test")
_DOCS = Path(__file__).parents[1] / "docs" / "reading.md"


def narrow(database_url):
    """A Store whose partitions are ten slots wide."""
    return Store(database_url, NETWORK, 10)


def fill(store, chain, slots=SLOTS, scope=ALL, without=(), endpoint="a"):
    store.coverage.ask(scope, slots)
    blocks = [(slot, chain.block(slot)) for slot in slots.slots if slot not in without]
    store.commit([block_delivery(slot, it, endpoint, scope) for slot, it in blocks if it])


def entries(chain, slots=SLOTS):
    return [
        it for block in filter(None, map(chain.block, slots.slots)) for it in block["transactions"]
    ]


def mentioning(chain, address, slots=SLOTS):
    return [signature(it) for it in entries(chain, slots) if address in account_keys(it)]


def promote(store, chain, slot, index, **meta):
    """Another endpoint's copy of a transaction, with these fields, becomes the canonical."""
    block = copy.deepcopy(chain.block(slot))
    block["transactions"][index]["meta"].update(meta)
    delivery = block_delivery(slot, block, "b")
    store.commit([delivery])
    chosen = delivery.transactions[index]
    store.decisions.promote(chosen.signature, chosen.hash.hex(), OPERATOR)
    return chosen


def snippet(language, holding):
    blocks = re.findall(rf"```{language}\n(.*?)```", _DOCS.read_text(), re.S)
    (found,) = (it for it in blocks if holding in it)
    return found
