from random import Random

import pytest

from ksp_pipeline.backfill.request import Address
from ksp_pipeline.errors import EndpointError
from ksp_pipeline.ingest import listing
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import EVERY_SLOT, SlotRange
from ksp_pipeline.raw.wire import signature_text
from ksp_pipeline.simulator import faults, signature
from ksp_pipeline.simulator.accounts import BUSY, RARE, named
from ksp_pipeline.transport import health
from ksp_pipeline_tests.building import stored_bytes, true_bytes
from ksp_pipeline_tests.campaigning import campaign, fetched, stored_signatures, whole_blocks
from ksp_pipeline_tests.reading import mentioning

UNKNOWN = signature_text(Random(1).randbytes(64))


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(listing, "PAGE", 7)


@pytest.fixture
def history(chain):
    """Oldest first."""
    return mentioning(chain, BUSY)


def fetch(store, providers, address=BUSY, watch=lambda _: None, **bounds):
    return campaign(store, providers, addresses=[Address(address=address, **bounds)], watch=watch)


def test_a_history_is_stored_page_by_page_with_true_indexes(store, chain, provider, history):
    result = fetch(store, [provider])
    assert result.complete and result.verdicts[0].attested == [(100, 140)]
    assert stored_signatures(store) == history
    assert set(stored_bytes(store)) <= set(true_bytes(chain, 100, 140))
    assert len(provider.calls("getSignaturesForAddress")) > 5 and not whole_blocks(provider)
    assert result.progress.slots == result.progress.expected_slots == 41


def test_a_second_run_fetches_only_what_is_new(store, chain, provider):
    fetch(store, [provider])
    chain.advance(10)
    provider.requests.clear()
    assert fetch(store, [provider]).verdicts[0].attested == [(100, chain.tip)]
    new = mentioning(chain, BUSY, SlotRange(141, chain.tip))
    assert set(new) <= set(fetched(provider)) and len(fetched(provider)) <= len(new) + 1


def test_an_address_without_history_is_complete(store, provider):
    assert fetch(store, [provider], named("unused")).complete
    assert stored_signatures(store) == []


@pytest.mark.parametrize("seed", range(8))
def test_any_bounds_give_exactly_what_lies_within_them(store, chain, provider, history, seed):
    rng = Random(seed)
    low, high = sorted(rng.sample(range(len(history)), 2))
    choices = {
        "until": history[low],
        "before": history[high],
        "min_slot": rng.randrange(100, 118),
        "max_slot": rng.randrange(122, 141),
        "limit": rng.randrange(1, 20),
    }
    bounds = {name: it for name, it in choices.items() if rng.random() < 0.5}
    wanted = history[low + 1 if "until" in bounds else 0 : high if "before" in bounds else None]
    slots = range(bounds.get("min_slot", 0), bounds.get("max_slot", 140) + 1)
    wanted = [it for it in wanted if chain.slot_of(it) in slots][-bounds.get("limit", 0) :]
    result = fetch(store, [provider], **bounds)
    assert result.complete and stored_signatures(store) == wanted
    for run in (run for verdict in result.verdicts for run in verdict.attested):
        assert set(mentioning(chain, BUSY, run)) <= set(wanted)
    assert store.coverage.gaps() == []


def test_old_slots_are_reached_without_paging_from_the_tip(store, chain, provider):
    assert fetch(store, [provider], min_slot=102, max_slot=104).complete
    assert stored_signatures(store) == mentioning(chain, BUSY, SlotRange(102, 104))
    assert len(provider.calls("getSignaturesForAddress")) <= 4


def test_the_end_of_a_nodes_history_is_not_the_end_of_the_addresss(store, chain, provider):
    provider.floor = 121
    result = fetch(store, [provider])
    assert result.verdicts[0].slots == (121, 140)
    assert "no endpoint's history starts before slot 121" in result.notes[0]
    bounded = fetch(store, [provider], min_slot=110)
    assert (bounded.state, bounded.gaps) == ("incomplete", [(110, 120)])


def test_another_endpoint_goes_on_where_the_first_ends(store, provider, second, history):
    provider.floor = 121
    assert fetch(store, [provider, second], min_slot=100).complete
    assert stored_signatures(store) == history


def test_an_empty_listing_is_checked_with_another_endpoint(store, provider, second, history):
    provider.script("getSignaturesForAddress", faults.Result([]))
    assert fetch(store, [provider, second], min_slot=100).complete
    assert stored_signatures(store) == history


@pytest.mark.parametrize("bounds", [{}, {"min_slot": 100}, {"limit": 5}])
def test_a_node_that_keeps_no_address_history_attests_nothing(store, provider, bounds):
    provider.script("getSignaturesForAddress", faults.RpcError(-32011))
    result = fetch(store, [provider], **bounds)
    assert result.state == "incomplete" and "no transaction history" in result.shortfalls[0]
    assert not any(it.attested for it in result.verdicts)


def test_a_listing_that_ignores_the_cursor_does_not_loop(store, chain, provider, history):
    page = [{"signature": it, "slot": chain.slot_of(it)} for it in history[:-8:-1]]
    provider.script("getSignaturesForAddress", faults.Result(page))
    assert "ignores the cursor" in fetch(store, [provider]).shortfalls[0]


@pytest.mark.parametrize("bounds", [{}, {"limit": 10}])
def test_a_listed_transaction_that_does_not_come_is_a_gap(store, chain, provider, history, bounds):
    provider.script("getTransaction", faults.RpcError(-32015), on=[history[-3]])
    slot = chain.slot_of(history[-3])
    assert fetch(store, [provider], **bounds).gaps == [(slot, slot)]


def test_it_attests_nothing_past_what_is_stored_and_resumes_there(
    store, chain, provider, history, monkeypatch
):
    monkeypatch.setattr(health, "_PATIENCE", 0.1)
    late, attested = history[30], []
    provider.script("getTransaction", faults.Stall(), on=[late])

    def fail_once_all_the_rest_is_in(progress):
        if progress.transactions == len(history) - 1 and not attested:
            attested.extend(store.coverage.spans(Scope.of(False, [BUSY]), "attested", EVERY_SLOT))
            provider.down()

    assert fetch(store, [provider], watch=fail_once_all_the_rest_is_in).state == "failed"
    assert chain.slot_of(late) < attested[0].first < 140
    provider.heal()
    provider.up()
    provider.requests.clear()
    assert fetch(store, [provider]).complete
    assert stored_signatures(store) == history
    # A listing also looks up its cursor, to be sure that the node knows it.
    assert late in fetched(provider) and len(fetched(provider)) <= 3


def test_an_unknown_cursor_is_an_error_and_not_an_empty_history(store, provider):
    with pytest.raises(EndpointError, match="the signature to page from"):
        fetch(store, [provider], before=UNKNOWN)


def test_one_campaign_combines_strategies(store, chain, provider):
    listed = signature(chain.block(130)["transactions"][0])
    result = campaign(
        *(store, [provider], "100..101"),
        addresses=[Address(address=RARE)],
        signatures=[listed, listed, UNKNOWN],
    )
    assert (result.state, result.missing) == ("incomplete", {UNKNOWN: "no endpoint has it"})
    blocks = [signature(it) for slot in (100, 101) for it in chain.block(slot)["transactions"]]
    assert sorted(stored_signatures(store)) == sorted({*blocks, *mentioning(chain, RARE), listed})
