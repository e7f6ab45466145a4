"""Replies and notifications, from their bytes to RAW v1."""

import json
from typing import Any

from ksp_pipeline.raw.canonical import canonicalize
from ksp_pipeline.raw.comparison import compare, merge
from ksp_pipeline.raw.jsontext import loads
from ksp_pipeline.raw.results import Fields, read_block, read_transaction, read_witness
from ksp_pipeline.raw.rules import Relation
from ksp_pipeline.raw.scope import ALL, Scope
from ksp_pipeline.simulator import Chain, accounts, signature
from ksp_pipeline.transport import websocket
from ksp_pipeline.transport.http import result_of
from ksp_pipeline_tests.editing import RICH
from ksp_pipeline_tests.fuzz.fuzzing import entries, fuzz, mutated_json
from ksp_pipeline_tests.reference import canonical_bytes, print_value

SLOT = 10
BLOCK = Chain(seed=8, first_slot=9, skipped=(), transactions_per_block=0).block(SLOT)
SCOPES = (ALL, ALL, Scope.of(no_votes=True), Scope.of(accounts=[accounts.BUSY]))
HEADER = ("blockhash", "previousBlockhash", "parentSlot", "blockTime", "blockHeight")
MIRRORED = {Relation.LESS: Relation.MORE, Relation.MORE: Relation.LESS}


def reply(rng, result):
    if rng.random() < 0.1:
        return mutated_json(rng, {"jsonrpc": "2.0", "result": result, "error": None, "id": 1})
    return b'{"jsonrpc":"2.0","result":%s,"id":1}' % mutated_json(rng, result)


def result_in(text):
    """By the standard library. Damage may lie in a part that KSP passes over."""
    return json.loads(text.decode(errors="replace"), parse_int=lambda it: int(it[:4_300]))["result"]


@fuzz(1_500)
def test_an_accepted_block_is_not_altered(rng):
    text = reply(rng, BLOCK | {"transactions": rng.sample(entries(), 2)})
    scope = rng.choice(SCOPES)
    block, transactions = read_block(SLOT, result_of(text, Fields), scope)
    sent = result_in(text)
    listed = sent.pop("transactions")
    assert block.transaction_count == len(listed)
    assert scope.filtered or len(transactions) == len(listed)
    for it in transactions:
        assert it.payload == canonical_bytes(listed[it.index], it.index)
    header = block.header
    held = header.blockhash, header.previous_blockhash, header.parent_slot, header.block_time
    assert print_value([*held, header.block_height]) == print_value(
        [sent.pop(name, None) for name in HEADER]
    )
    assert block.extras.decode() == print_value(sent)


@fuzz(2_000)
def test_an_accepted_witness_counts_every_signature(rng):
    sent = BLOCK | {"signatures": list(map(signature, rng.sample(entries(), 3)))}
    del sent["transactions"]
    text = reply(rng, sent)
    block = read_witness(SLOT, result_of(text, Fields))
    assert block.transaction_count == len(result_in(text)["signatures"])


@fuzz(1_500)
def test_an_accepted_transaction_is_not_altered(rng):
    entry = rng.choice([RICH, rng.choice(entries())])
    asked = canonicalize(entry).signature
    text = reply(rng, {"slot": SLOT, "blockTime": 1, "transactionIndex": 3, **entry})
    slot, time, transaction = read_transaction(result_of(text, dict[str, Any]), asked)
    sent = result_in(text)
    assert (slot, time, transaction.signature) == (sent["slot"], sent.get("blockTime"), asked)
    assert transaction.payload == canonical_bytes(sent)
    assert canonicalize(loads(transaction.payload)) == transaction


@fuzz(2_000)
def test_any_two_accepted_copies_compare_alike_both_ways(rng):
    entry = rng.choice([RICH, RICH, rng.choice(entries())])
    one = canonicalize(loads(mutated_json(rng, entry)))
    other = canonicalize(rng.choice([entry, loads(mutated_json(rng, entry))]))
    relation = compare(one, other).relation
    assert (relation is Relation.EXACT) == (one.payload == other.payload)
    assert compare(other, one).relation is MIRRORED.get(relation, relation)
    merged = merge([(SLOT, one), (SLOT, other)])
    assert compare(one, merged).relation in (Relation.EXACT, Relation.MORE)


@fuzz(2_000)
def test_a_notification_is_read_or_refused(rng):
    value = rng.choice([{"slot": SLOT, "block": BLOCK}, {"signature": signature(RICH), "logs": []}])
    result = {"context": {"slot": SLOT}, "value": value}
    frame = mutated_json(rng, {"method": "aNotification", "params": {"result": result}})
    notification = websocket.peek(frame)
    assert b"%d" % notification.slot in frame
