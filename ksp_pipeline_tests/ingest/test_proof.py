import pytest

from ksp_pipeline.errors import EndpointError, WrongNetwork
from ksp_pipeline.raw.scope import ALL, Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.simulator import Provider, faults, is_vote, rewrites
from ksp_pipeline.store.journal import Author
from ksp_pipeline_tests.building import acquire, sql, stored_bytes, true_bytes

OPERATOR = Author("operator", "checked")


@pytest.fixture
def second(chain):
    with Provider(chain) as provider:
        yield provider


def asked(provider):
    return [call.params[0] for call in provider.calls("getBlock")]


def test_a_range_is_stored_and_proven(store, chain, provider):
    verdict = acquire(store, [provider], 100, 130)
    assert (verdict.gaps, verdict.blocks, verdict.skipped_slots) == ([], 27, 4)
    assert (verdict.transactions, verdict.single_witness_blocks) == (27 * 6, 27)
    assert stored_bytes(store) == true_bytes(chain, 100, 130)
    assert store.activity.totals()[1:4] == (27 * 6, 27, 27)


@pytest.mark.parametrize("code", [-32007, -32009])
def test_a_false_skip_is_a_gap_until_another_endpoint_serves_it(
    store, chain, provider, second, code
):
    provider.script("getBlock", faults.RpcError(code), on=[110])
    assert acquire(store, [provider], 100, 115).gaps == [(110, 110)]
    assert store.activity.provider_quality()[0].false_skips == 1
    assert acquire(store, [provider, second], 100, 115).gaps == []
    assert stored_bytes(store) == true_bytes(chain, 100, 115)
    assert sql(store, "select distinct endpoint from ksp.observations where slot = 110") == [("b",)]


def test_blocks_missing_from_the_listing_are_found_by_parent_links(store, chain, provider):
    provider.unlisted = {100, 103, 104, 107, 108, 114, 115, 116, 117}
    assert acquire(store, [provider], 100, 115).gaps == []
    assert stored_bytes(store) == true_bytes(chain, 100, 115)


def test_a_node_without_a_listing_is_asked_for_every_slot(store, chain, provider):
    provider.script("getBlocks", faults.RpcError(-32601))
    assert acquire(store, [provider], 100, 119).gaps == []
    assert stored_bytes(store) == true_bytes(chain, 100, 119)


@pytest.mark.parametrize(("first", "last"), [(110, 119), (106, 110), (119, 120), (105, 105)])
def test_a_skip_at_an_edge_is_proven_once(store, chain, provider, first, last):
    assert acquire(store, [provider], first, last).gaps == []
    assert stored_bytes(store) == true_bytes(chain, first, last)
    before = asked(provider)
    assert acquire(store, [provider], first, last).gaps == []
    assert asked(provider) == before
    assert not {105, 106, 119, 120} & set(before)


def test_a_skip_at_the_edge_is_a_gap_while_the_next_block_is_unavailable(store, provider):
    provider.script("getBlock", faults.RpcError(-32007), on=[121])
    assert acquire(store, [provider], 110, 119).gaps == [(119, 119)]


@pytest.mark.parametrize(
    "fault", [faults.RpcError(-32004), faults.NULL, faults.HTML, faults.CutOff(), faults.Drop()]
)
def test_a_slot_that_fails_twice_is_retried(store, chain, provider, fault):
    provider.script("getBlock", fault, on=[102], times=2)
    assert acquire(store, [provider], 100, 104).gaps == []
    assert stored_bytes(store) == true_bytes(chain, 100, 104)


def test_a_later_transaction_version_is_a_gap_and_other_slots_go_on(store, chain, provider):
    provider.rewrite(rewrites.future_version(), on=[102])
    verdict = acquire(store, [provider], 100, 104)
    assert (verdict.gaps, verdict.blocks) == ([(102, 102)], 4)


def test_slots_below_the_history_are_a_gap_and_are_not_asked_for(store, provider):
    provider.floor = 110
    assert acquire(store, [provider], 100, 115).gaps == [(100, 109)]
    assert min(asked(provider)) == 110


def test_a_chain_break_is_a_gap_until_an_exception_is_recorded(store, chain, provider):
    chain.edit(107, lambda block: block.update(previousBlockhash="1" * 32))
    verdict = acquire(store, [provider], 100, 110)
    assert verdict.gaps == [(105, 107)]
    assert verdict.chain_breaks == [(107, 104, "its parent has another hash", False)]
    store.decisions.except_break(107, OPERATOR)
    verdict = acquire(store, [provider], 100, 110, refetch=True)
    assert (verdict.gaps, verdict.chain_breaks[0].excepted) == ([], True)


def test_a_false_parent_link_cannot_hide_a_block(store, chain, provider, second):
    provider.unlisted = {110}
    provider.rewrite(lambda block: block.update(parentSlot=109), on=[111])
    assert acquire(store, [provider], 110, 115).gaps == [(110, 111)]
    assert acquire(store, [provider, second], 110, 115).disputed_slots == [111]
    store.decisions.promote(111, store.detail(111).variants[1].hash.hex(), OPERATOR)
    assert store.coverage.verdict(ALL, SlotRange(110, 115)).gaps == [(110, 110)]
    assert acquire(store, [provider, second], 110, 115).gaps == []
    assert stored_bytes(store) == true_bytes(chain, 110, 115)


def test_a_short_block_opens_one_case_against_a_second_witness(store, chain, provider, second):
    provider.rewrite(rewrites.too_few_transactions(), on=[102])
    verdict = acquire(store, [provider, second], 100, 104, witnesses=2)
    assert (verdict.gaps, verdict.open_cases, verdict.single_witness_blocks) == ([(102, 102)], 1, 1)
    store.decisions.promote(102, store.detail(102).variants[1].hash.hex(), OPERATOR)
    verdict = store.coverage.verdict(ALL, SlotRange(100, 104))
    assert (verdict.gaps, verdict.open_cases, verdict.transactions) == ([], 0, 30)
    assert stored_bytes(store) == true_bytes(chain, 100, 104)


def test_widening_a_scope_fetches_what_is_missing_and_doubles_nothing(store, chain, provider):
    assert acquire(store, [provider], 100, 119, Scope(no_votes=True)).gaps == []
    entries = [
        it for slot in range(100, 120) for it in (chain.block(slot) or {}).get("transactions", [])
    ]
    truth = true_bytes(chain, 100, 119)
    assert stored_bytes(store) == [
        it for it, entry in zip(truth, entries, strict=True) if not is_vote(entry)
    ]
    assert store.coverage.unsettled(ALL, SlotRange(100, 118)) == [(100, 118)]
    assert acquire(store, [provider], 100, 119).gaps == []
    assert stored_bytes(store) == truth
    assert store.activity.totals().transactions == len(truth)
    assert sql(store, "select count(*) from ksp.variants") == [(0,)]


def test_an_endpoint_of_another_network_is_never_used(store, chain, provider, second):
    acquire(store, [second], 100, 101)
    provider.genesis_hash = "EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG"
    with pytest.raises(WrongNetwork, match="devnet, not simnet"):
        acquire(store, [provider], 102, 104)
    assert acquire(store, [provider, second], 102, 104).gaps == []
    assert asked(provider) == []


def test_an_endpoint_that_is_down_from_the_start_is_an_error(store, provider):
    provider.script("http", faults.HTML)
    with pytest.raises(EndpointError, match="HTML"):
        acquire(store, [provider], 100, 104)
    assert store.coverage.gaps() == []
