import pytest

from ksp_pipeline.backfill.repair import repair
from ksp_pipeline.raw.scope import ALL, Scope
from ksp_pipeline.raw.slots import EVERY_SLOT
from ksp_pipeline.simulator import faults, is_vote, rewrites, signature
from ksp_pipeline.simulator.accounts import BUSY, LOADED_ONLY, RARE
from ksp_pipeline_tests.building import endpoints, sql, stored_bytes, true_bytes
from ksp_pipeline_tests.campaigning import campaign, fetched, stored_signatures, whole_blocks
from ksp_pipeline_tests.reading import SLOTS, entries, mentioning


@pytest.mark.parametrize("proof", [False, True])
def test_an_account_that_is_only_loaded_and_never_logged_is_matched(store, chain, provider, proof):
    wanted = mentioning(chain, LOADED_ONLY)
    logs = [line for it in entries(chain) for line in it["meta"]["logMessages"]]
    assert wanted and not any(LOADED_ONLY in line for line in logs)
    assert campaign(store, [provider], "100..140", accounts=[LOADED_ONLY], proof=proof).complete
    assert stored_signatures(store) == wanted
    assert set(stored_bytes(store)) <= set(true_bytes(chain, 100, 140))


def test_a_transaction_whose_loaded_addresses_are_unknown_is_kept(store, chain, provider):
    provider.rewrite(rewrites.unrecorded("meta"))
    campaign(store, [provider], "100..140", accounts=[LOADED_ONLY], proof=True)
    assert set(mentioning(chain, LOADED_ONLY)) <= set(stored_signatures(store))


def test_an_account_scope_pays_for_no_whole_block_until_proof_is_asked(store, chain, provider):
    [verdict] = campaign(store, [provider], "100..140", accounts=[BUSY]).verdicts
    assert (verdict.attested, verdict.gaps, whole_blocks(provider)) == ([SLOTS], [], [])
    assert sorted(fetched(provider)) == sorted(mentioning(chain, BUSY))
    result = campaign(store, [provider], "100..140", accounts=[BUSY], proof=True)
    assert (result.verdicts[0].attested, result.progress.new_transactions) == ([], 0)
    assert whole_blocks(provider) == list(chain.slots())


def test_a_filtered_pass_never_counts_as_a_full_one(store, chain, provider):
    campaign(store, [provider], "100..140", no_votes=True)
    assert stored_signatures(store) == [signature(it) for it in entries(chain) if not is_vote(it)]
    assert store.coverage.verdict(ALL, SLOTS).gaps == [SLOTS]
    assert store.coverage.gaps() == []


def test_each_widening_fetches_what_is_missing_and_doubles_nothing(store, chain, provider):
    campaign(store, [provider], "100..140", accounts=[RARE])
    provider.requests.clear()
    assert campaign(store, [provider], "100..140", accounts=[RARE, BUSY]).complete
    assert {it.params[0] for it in provider.calls("getSignaturesForAddress")} == {BUSY}
    assert not set(fetched(provider)) & set(mentioning(chain, RARE))
    for scope in ({"no_votes": True}, {}):
        before = len(stored_signatures(store))
        result = campaign(store, [provider], "100..140", **scope)
        assert result.complete and result.progress.new_variants == 0
        assert result.progress.new_transactions == len(stored_signatures(store)) - before > 0
    assert stored_bytes(store) == true_bytes(chain, 100, 140)
    assert sql(store, "select count(*) from ksp.transactions") == [(len(entries(chain)),)]


@pytest.mark.parametrize("scope", [{"no_votes": True}, {"accounts": [BUSY]}])
def test_a_narrower_scope_is_covered_by_a_wider_one(store, provider, scope):
    campaign(store, [provider], "100..140")
    provider.requests.clear()
    assert campaign(store, [provider], "100..140", **scope).complete
    assert not (provider.calls("getBlock") or provider.calls("getSignaturesForAddress"))


@pytest.mark.parametrize("proof", [False, True])
def test_a_gap_is_repaired_the_way_that_it_was_asked_for(store, chain, provider, proof):
    lost = mentioning(chain, BUSY)[5]
    slot = chain.slot_of(lost)
    provider.script("getTransaction", faults.RpcError(-32011), on=[lost])
    provider.script("getBlock", faults.RpcError(-32007), on=[slot])
    result = campaign(store, [provider], "100..140", accounts=[BUSY], proof=proof)
    assert result.state == "incomplete" and slot in result.causes
    assert [it.scope for it in store.coverage.gaps()] == [Scope.of(False, [BUSY])]
    provider.heal()
    provider.requests.clear()
    assert repair(store, endpoints(provider), EVERY_SLOT, "repair").complete
    assert whole_blocks(provider) == ([slot] if proof else [])
    assert stored_signatures(store) == mentioning(chain, BUSY)
