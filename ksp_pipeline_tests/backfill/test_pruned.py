import pytest

from ksp_pipeline.archive.prune import prune
from ksp_pipeline.archive.restore import restore
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.simulator import Provider, accounts, faults
from ksp_pipeline_tests.building import sql
from ksp_pipeline_tests.campaigning import campaign, fetched, whole_blocks
from ksp_pipeline_tests.reading import narrow

PARTITION = SlotRange(130, 139)


@pytest.fixture
def store(database_url):
    with narrow(database_url) as store:
        yield store


@pytest.fixture
def run(store, provider):
    def run(*others, **fields):
        provider.requests.clear()
        return campaign(store, [provider, *others], str(PARTITION), **fields)

    return run


def test_what_was_proven_is_not_fetched_again(store, provider, run, tmp_path):
    run(accounts=[accounts.BUSY], proof=True)
    list(prune(store, tmp_path, PARTITION))
    assert run(accounts=[accounts.BUSY], proof=True).complete
    assert whole_blocks(provider) == []
    list(restore(store, tmp_path, PARTITION))
    assert sql(store, "select kind from ksp_store.span order by 1") == [("asked",), ("proven",)]


def test_what_was_attested_does_not_pass_for_proof(store, provider, run, tmp_path):
    run(accounts=[accounts.BUSY])
    assert [it.refusal for it in prune(store, tmp_path, PARTITION)] == [None]
    assert run(accounts=[accounts.BUSY]).complete
    assert fetched(provider) == []
    denial = provider.script("getBlock", faults.RpcError(-32007), on=[135])
    result = run(accounts=[accounts.BUSY], proof=True)
    assert result.shortfalls == ["Proof was asked for, and lacks for 135."]
    denial.cancel()
    assert run(accounts=[accounts.BUSY], proof=True).complete
    assert whole_blocks(provider) == [135]


def test_a_cross_check_waits_for_the_restore(store, chain, run, tmp_path):
    run()
    list(prune(store, tmp_path, PARTITION))
    with Provider(chain) as second:
        result = run(second, witnesses=2)
        assert result.shortfalls == ["Pruned slots cannot be cross-checked: 130..139."]
        list(restore(store, tmp_path, PARTITION))
        assert run(second, witnesses=2).complete
