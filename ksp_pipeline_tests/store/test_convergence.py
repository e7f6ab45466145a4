import copy
import random
from base64 import b64decode, b64encode
from concurrent.futures import ProcessPoolExecutor
from itertools import count, permutations
from multiprocessing import get_context

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ksp_pipeline.errors import DecisionRefused, NotFound, UsageError
from ksp_pipeline.raw.canonical import canonicalize
from ksp_pipeline.raw.logs import MARKER
from ksp_pipeline.raw.scope import ALL, Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.simulator import Chain, rewrites, signature
from ksp_pipeline.store import segments
from ksp_pipeline.store.cases import CaseFilter
from ksp_pipeline.store.convergence import Stored
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.journal import Author
from ksp_pipeline_tests.building import (
    block_delivery,
    loose_delivery,
    sql,
    stored_bytes,
    true_bytes,
)
from ksp_pipeline_tests.editing import OMIT, RICH, edited
from ksp_pipeline_tests.reference import block_bytes, canonical_bytes

OPERATOR = Author("operator", "checked")
IDENTITY = canonicalize(RICH).signature
CUT = {"meta.logMessages": ["aaaa", MARKER, "c"]}
NO_COST = {"meta.costUnits": OMIT}
LACKING = [
    CUT,
    NO_COST,
    CUT | NO_COST,
    {"meta.logMessages": ["aaaa", "bbbbbb", MARKER]},
    {"meta.logMessages": None, "meta.innerInstructions": None, "meta.returnData": OMIT},
    {"meta": None, "version": OMIT},
    {"transactionIndex": OMIT},
    {"meta.postTokenBalances.0.uiTokenAmount.uiAmount": 0.0},
]
CONTRADICTING = [{"meta.fee": 1}, {"meta.fee": 2} | CUT, {"transactionIndex": 3}]
_IDENTITIES = count()


def send(store, changes, endpoint="a", slot=10):
    return store.commit([loose_delivery(slot, edited(changes), endpoint)])[0]


def canonical(store):
    return store.reads.transaction(IDENTITY).content.payload


def bytes_of(changes):
    return canonical_bytes(edited(changes))


def hash_of(changes):
    return canonicalize(edited(changes)).hash.hex()


def actions(store, target=IDENTITY):
    return [entry.action for entry in store.cases.history_of(target)]


def counters(store):
    return store.activity.totals()[-3:]


def rewritten(block, change):
    block = copy.deepcopy(block)
    change(block)
    return block


def assert_totals_match_the_views(store):
    totals = store.activity.totals()
    assert sql(
        store,
        """select (select count(*) from ksp.transactions), (select count(*) from ksp.blocks),
                  (select count(*) from ksp.blocks where cardinality(witnesses) = 1),
                  (select count(*) from ksp.cases where status = 'open')""",
    ) == [totals[1:5]]
    assert len(stored_bytes(store)) == totals.transactions
    assert sum(it.open_cases for it in store.cases.groups(CaseFilter())) == totals.open_cases


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(LACKING), min_size=1, max_size=6),
    st.sampled_from([[], [{}], [{}], *([it] for it in CONTRADICTING)]),
    st.randoms(use_true_random=False),
)
def test_any_variants_in_any_order_stay_readable_and_the_fullest_wins(store, lacking, more, rng):
    wire = bytearray(b64decode(RICH["transaction"][0]))
    wire[1:9] = next(_IDENTITIES).to_bytes(8)
    entries = [edited(it | {"transaction.0": b64encode(wire).decode()}) for it in lacking + more]
    deliveries = [
        loose_delivery(10, it, rng.choice("abc")) for it in entries + rng.sample(entries, 1)
    ]
    rng.shuffle(deliveries)
    cut = rng.randint(0, len(deliveries))
    store.commit(deliveries[:cut])
    for delivery in deliveries[cut:]:
        store.commit([delivery])

    detail = store.detail(bytes(wire[1:65]))
    assert sorted(it.content.payload for it in detail.variants) == sorted(
        set(map(canonical_bytes, entries))
    )
    assert sum(it.canonical for it in detail.variants) == 1
    seen = {
        (it.content.payload, by.endpoint)
        for it in detail.variants
        for by in detail.observations[it]
    }
    assert seen == {(it.transactions[0].payload, it.provenance.endpoint) for it in deliveries}
    assert sum(map(len, detail.observations.values())) == len(seen)
    fullest = [
        it
        for it in detail.variants
        if all(
            it.compare(other).relation in ("Exact", "CompatibleLessComplete")
            for other in detail.variants
        )
    ]
    assert bool(detail.case and detail.case.open) == (not fullest)
    assert fullest in ([], detail.variants[:1])
    if more == [{}]:
        assert detail.variants[0].content.payload == canonical_bytes(entries[-1])


def test_a_promotion_keeps_the_old_variant_and_writes_history(store):
    assert send(store, CUT) == Stored(1, 0, True)
    assert send(store, CUT) == Stored(0, 0, False)
    assert send(store, {}, "b") == Stored(0, 1, True, auto_resolved=1, promotions=1)
    assert (canonical(store), actions(store), counters(store)) == (
        bytes_of({}),
        ["promoted"],
        (0, 1, 1),
    )
    assert [(it.endpoint, it.less_complete) for it in store.activity.provider_quality()] == [
        ("a", 1)
    ]
    rows = sql(store, "select endpoint, hash, canonical from ksp.observations order by 1")
    assert rows == [("a", hash_of(CUT), False), ("b", hash_of({}), True)]


def test_a_promotion_without_a_case_is_found_by_its_field_and_endpoints(store):
    send(store, CUT), send(store, {}, "b")
    for wanted in (CaseFilter(field="logMessages"), CaseFilter(endpoint="a")):
        [entry] = store.cases.history(wanted, 10)
        assert (entry.fields, entry.endpoints) == (["meta.logMessages"], ["a", "b"])
    assert store.cases.history(CaseFilter(field="fee"), 10) == []
    assert store.cases.groups(CaseFilter("all")) == []


def test_a_fuller_copy_closes_an_incomparable_case(store):
    send(store, CUT), send(store, NO_COST, "b")
    assert store.cases.of(IDENTITY).classification == "Incomparable"
    send(store, {}, "c")
    assert (actions(store), counters(store)) == (["opened", "promoted", "closed"], (0, 1, 1))


def test_nothing_automatic_brings_back_what_an_operator_passed_over(store):
    send(store, CUT), send(store, {}, "b")
    store.decisions.restore(IDENTITY, OPERATOR)
    send(store, {}, "c"), send(store, CUT | NO_COST, "c")
    store.decisions.judge_again(CaseFilter("all"))
    assert (canonical(store), counters(store)[0]) == (bytes_of(CUT), 0)
    send(store, {"meta.fee": 1}, "d")
    assert (actions(store)[-1], counters(store)[0]) == ("reopened", 1)


def test_nothing_automatic_closes_what_an_operator_reopened(store):
    send(store, CUT | NO_COST), send(store, CUT, "b")
    store.decisions.reopen(IDENTITY, OPERATOR)
    send(store, {}, "c")
    store.decisions.judge_again(CaseFilter())
    assert (canonical(store), store.cases.of(IDENTITY).open) == (bytes_of({}), True)
    assert store.cases.of(IDENTITY).endpoints == ["a", "b", "c"]
    store.decisions.keep(IDENTITY, OPERATOR)
    assert counters(store)[0] == 0


def test_a_decision_on_a_case_that_has_changed_is_refused(store):
    send(store, {}), send(store, {"meta.fee": 1}, "b")
    seen = store.cases.of(IDENTITY)
    send(store, {"meta.fee": 2}, "b")
    with pytest.raises(DecisionRefused, match="has changed"):
        store.decisions.keep(IDENTITY, OPERATOR, seen.revision)
    assert len(store.decisions.decide_all([seen], "keep", OPERATOR)) == 1
    assert actions(store) == ["opened", "extended"]


def test_a_merge_is_synthetic_and_names_its_parents(store):
    send(store, CUT), send(store, NO_COST, "b")
    store.decisions.merge(IDENTITY, OPERATOR)
    merged = store.detail(IDENTITY).describe_variants()[0]
    assert (merged["synthetic"], merged["observations"]) == (True, [])
    assert merged["parents"] == [hash_of(CUT), hash_of(NO_COST)]
    assert (canonical(store), counters(store)[0]) == (bytes_of({}), 0)
    store.decisions.restore(IDENTITY, OPERATOR)
    assert canonical(store) == bytes_of(CUT)
    with pytest.raises(DecisionRefused, match="earlier choice"):
        store.decisions.restore(IDENTITY, OPERATOR, hash_=hash_of(NO_COST))
    assert_totals_match_the_views(store)


@pytest.mark.parametrize("forged_first", [True, False])
def test_a_variant_whose_signature_fails_gives_way(store, forged_first):
    wire = bytearray(b64decode(RICH["transaction"][0]))
    wire[-1] ^= 1
    for changes in [{"transaction.0": b64encode(wire).decode()}, CUT][:: 1 if forged_first else -1]:
        send(store, changes)
    assert (canonical(store), counters(store)[0]) == (bytes_of(CUT), 0)


def test_another_slot_is_a_conflict_in_both_ranges(store):
    send(store, {}, slot=10), send(store, {}, "b", slot=50_000)
    assert store.cases.of(IDENTITY).fields == ["slot"]
    ranges = [SlotRange(10, 10), SlotRange(50_000, 50_000), SlotRange(0, 99_999), SlotRange(11, 12)]
    assert [store.cases.count_open(it) for it in ranges] == [1, 1, 1, 0]
    assert [len(store.cases.page(CaseFilter(slots=it), 9)) for it in ranges] == [1, 1, 1, 0]
    with pytest.raises(UsageError, match="--slot"):
        store.decisions.promote(IDENTITY, hash_of({}), OPERATOR)
    store.decisions.promote(IDENTITY, hash_of({}), OPERATOR, slot=50_000)
    assert store.reads.transaction(IDENTITY).slot == 50_000
    assert sql(store, "select slot from ksp.transaction(%s)", signature(RICH)) == [(50_000,)]
    assert_totals_match_the_views(store)


@pytest.mark.parametrize("order", list(permutations("abc")), ids="".join)
def test_a_standing_decision_settles_cases_in_any_order(store, chain, order):
    number = store.decisions.stand("fee", "a", "b", OPERATOR)
    true, other = chain.block(100), rewritten(chain.block(100), rewrites.changed_fee())
    for endpoint in order:
        store.commit([block_delivery(100, other if endpoint == "b" else true, endpoint)])
    assert (stored_bytes(store), counters(store)[:2]) == (block_bytes(true), (0, 6))
    assert sql(store, "select count(*) from ksp.variants") == [(12,)]
    assert sql(store, "select count(*) from ksp.history where action = 'overruled'") == [(6,)]
    store.decisions.revoke(number, OPERATOR)
    send(store, {}), send(store, {"meta.fee": 1}, "b")
    assert counters(store)[0] == 1


def test_a_standing_decision_leaves_other_differences_to_an_operator(store):
    store.decisions.stand("meta.fee", "a", "b", OPERATOR)
    send(store, CUT), send(store, {"meta.fee": 1}, "b")
    assert counters(store)[0] == 1
    with pytest.raises(DecisionRefused, match="already stands"):
        store.decisions.stand("fee", "b", "a", OPERATOR)


@pytest.mark.parametrize("order", list(permutations("abc")), ids="".join)
@pytest.mark.parametrize(("lesser_sender", "open_cases"), [("b", 0), ("c", 1)])
def test_overruling_a_copy_does_not_settle_a_lesser_one(store, order, lesser_sender, open_cases):
    store.decisions.stand("fee", "a", "b", OPERATOR)
    copies = {"a": ({"meta.fee": 1}, "a"), "b": ({}, "b"), "c": (CUT, lesser_sender)}
    for name in order:
        send(store, *copies[name])
    assert counters(store)[0] == open_cases
    assert open_cases or canonical(store) == bytes_of({"meta.fee": 1})
    assert sql(store, "select count(*) from ksp.variants where passed_over") == [(2 - open_cases,)]


@pytest.mark.parametrize("field", ["meta", "logMessages", "innerInstructions", "blockTime"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_fuller_block_wins_in_either_order(store, chain, field, order):
    true = chain.block(100)
    for endpoint, block in [("a", rewritten(true, rewrites.unrecorded(field))), ("b", true)][
        ::order
    ]:
        store.commit([block_delivery(100, block, endpoint)])
    assert (stored_bytes(store), counters(store)[0]) == (block_bytes(true), 0)
    times = sql(store, "select distinct extract(epoch from block_time)::int from ksp.transactions")
    assert times == [(true["blockTime"],)]
    assert sql(store, "select witnesses from ksp.block_variants") == [(["a", "b"],)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_transaction_may_come_before_its_block_time(store, chain, order):
    block = chain.block(100)
    for delivery in [
        loose_delivery(100, block["transactions"][2], "b", 2),
        block_delivery(100, block),
    ][::order]:
        store.commit([delivery])
    [page] = store.reads.pages(SlotRange(100, 100))
    assert next(page.unpacked()).block_time == block["blockTime"]
    assert stored_bytes(store) == block_bytes(block)
    assert sql(store, "select count(*) from ksp.observations") == [(7,)]


def test_a_delivery_is_not_credited_with_what_came_later(store, chain):
    block = chain.block(100)
    narrow = block_delivery(100, block, "a", Scope(no_votes=True))
    store.commit([narrow])
    store.commit([block_delivery(100, block, "b")])
    rows = sql(
        store, "select endpoint, scope, count(*) from ksp.observations group by 1, 2 order by 1"
    )
    assert rows == [("a", "no-votes", len(narrow.transactions)), ("b", "all", 6)]
    assert len(narrow.transactions) < 6


@pytest.mark.parametrize("together", [True, False])
def test_a_disputed_block_is_one_case_and_can_be_decided_both_ways(store, chain, together):
    true = chain.block(100)
    short = rewritten(true, rewrites.too_few_transactions(at=1))
    deliveries = [block_delivery(100, short, "a"), block_delivery(100, true, "b")]
    for batch in [deliveries] if together else [[it] for it in deliveries]:
        store.commit(batch)
    assert [it.target for it in store.cases.page(CaseFilter("all"), 9)] == [100]
    assert stored_bytes(store) == block_bytes(short)
    assert store.coverage.unsettled(ALL, SlotRange(100, 100)) == [(100, 100)]
    assert sql(store, "select endpoint, count(*) from ksp.observations group by 1 order by 1") == [
        ("a", 5),
        ("b", 6),
    ]
    shifted = canonicalize(true["transactions"][5], 5)
    with pytest.raises(DecisionRefused, match="decide slot 100"):
        store.decisions.promote(shifted.signature, shifted.hash.hex(), OPERATOR)
    assert_totals_match_the_views(store)

    store.decisions.promote(100, store.detail(100).variants[1].hash.hex(), OPERATOR)
    assert (stored_bytes(store), counters(store)[0]) == (block_bytes(true), 0)
    assert store.coverage.unsettled(ALL, SlotRange(100, 100)) == []
    assert_totals_match_the_views(store)
    store.commit([block_delivery(100, short, "c")])
    assert (stored_bytes(store), counters(store)[0]) == (block_bytes(true), 0)

    store.decisions.restore(100, OPERATOR)
    assert stored_bytes(store) == block_bytes(short)
    assert_totals_match_the_views(store)


def test_a_standing_decision_settles_blocks_too(store, chain):
    true = chain.block(100)
    store.commit(
        [block_delivery(100, true | {"blockTime": 1}, "b"), block_delivery(100, true, "a")]
    )
    assert store.cases.of(100).fields == ["block.blockTime"]
    store.decisions.stand("block.blockTime", "a", "b", OPERATOR)
    assert (store.reads.block(100).block.header.block_time, counters(store)[0]) == (
        true["blockTime"],
        0,
    )


def test_differing_rewards_are_kept_without_a_case(store, chain):
    block = chain.block(100)
    store.commit([block_delivery(100, block | {"rewards": [it]}, f"e{it}") for it in (1, 2)])
    assert sql(store, "select extras->'rewards' from ksp.blocks") == [([1],)]
    assert sql(
        store, "select endpoint from ksp_store.delivery where position('[2]' in extras) > 0"
    ) == [("e2",)]
    assert counters(store)[0] == 0


def test_signatures_that_share_a_locator_key_stay_apart(store, chain, monkeypatch):
    real = segments.sha256
    monkeypatch.setattr(segments, "sha256", lambda data: real(bytes([data[-1] % 3])))
    for slot in (100, 101, 100):
        store.commit([block_delivery(slot, chain.block(slot), f"e{slot}")])
    store.commit(
        [block_delivery(101, rewritten(chain.block(101), rewrites.unrecorded("meta")), "b")]
    )
    assert stored_bytes(store) == true_bytes(chain, 100, 101)
    for slot in (100, 101):
        for index, entry in enumerate(chain.block(slot)["transactions"]):
            assert store.reads.transaction(
                canonicalize(entry).signature
            ).content.payload == canonical_bytes(entry, index)
    assert store.reads.transaction(bytes(64)) is None
    with pytest.raises(NotFound):
        store.detail(bytes(64))
    assert_totals_match_the_views(store)


def _write_all(url, seed):
    chain, rng = Chain(seed=1, first_slot=100, skipped=()), random.Random(seed)
    change = [
        lambda _: None,
        rewrites.log_limit(100),
        rewrites.unrecorded("costUnits"),
        rewrites.unrecorded("meta"),
    ][seed]
    deliveries = [
        block_delivery(slot, rewritten(chain.block(slot), change), f"e{seed}")
        for slot in range(100, 120)
    ]
    # Every writer also claims one transaction for a slot of its own.
    deliveries += [loose_delivery(1000 + seed, edited({}), f"e{seed}")]
    rng.shuffle(deliveries)
    with Store(url, "simnet", 5) as store:
        for start in range(0, len(deliveries), 3):
            store.commit(deliveries[start : start + 3])


def test_writers_in_several_processes_converge_from_an_empty_database(database_url):
    with ProcessPoolExecutor(4, get_context("spawn")) as pool:
        list(pool.map(_write_all, [database_url] * 4, range(4)))
    with Store(database_url) as store:
        chain = Chain(seed=1, first_slot=100, skipped=())
        assert stored_bytes(store, SlotRange(100, 119)) == true_bytes(chain, 100, 119)
        assert [it.target for it in store.cases.page(CaseFilter(), 9)] == [IDENTITY]
        assert len(store.detail(IDENTITY).variants) == 4
        assert sql(store, "select count(*) from ksp.observations") == [(4 * 201,)]
        sequence = [it.sequence for it in store.activity.changes(0)]
        assert sequence == list(range(1, len(sequence) + 1))
        assert_totals_match_the_views(store)
