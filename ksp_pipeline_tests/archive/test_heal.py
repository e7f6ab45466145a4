import pytest

from ksp_pipeline.archive.heal import heal
from ksp_pipeline.archive.lacks import TRUNCATED, lacks, lacks_together
from ksp_pipeline.raw.canonical import canonicalize
from ksp_pipeline.raw.scope import ALL, Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.simulator import Chain, FileChain, Provider, faults, rewrites
from ksp_pipeline_tests.building import acquire, endpoints, sql, stored_bytes, true_bytes
from ksp_pipeline_tests.captures import BLOCK_FILES, needs_captures, real_block
from ksp_pipeline_tests.editing import OMIT, RICH, edited
from ksp_pipeline_tests.upkeep import assert_sound

SLOTS = SlotRange(100, 108)


@pytest.fixture
def other(chain):
    with Provider(chain) as other:
        yield other


def healed(store, *providers, slots=SLOTS):
    return heal(store, endpoints(*providers), slots, "healing")


def asked(provider):
    calls = provider.calls("getTransaction") + provider.calls("getBlock")
    return [it.params[0] for it in calls]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, set()),
        ({"meta": None}, {"meta"}),
        ({"meta.logMessages": ["a", "Log truncated"]}, {TRUNCATED}),
        ({"meta.logMessages": ['say ,"Log truncated" and "rewards":null']}, set()),
        ({"meta.innerInstructions": None}, {"innerInstructions"}),
        ({"meta.costUnits": OMIT}, {"costUnits"}),
        ({"meta.postTokenBalances.0.owner": OMIT}, {"owner"}),
        ({"transactionIndex": OMIT}, {"transactionIndex"}),
    ],
)
def test_what_a_copy_lacks_is_told_from_its_bytes(changes, expected):
    assert lacks(canonicalize(edited(changes)).rest) == expected


def test_a_transaction_that_never_loaded_lacks_no_logs():
    unloaded = edited({"meta.logMessages": None, "meta.innerInstructions": None})
    assert lacks_together([canonicalize(it).rest for it in (RICH, unloaded)]) == [set(), set()]


@pytest.mark.parametrize(
    "loss",
    [
        rewrites.log_limit(100),
        rewrites.unrecorded("meta"),
        rewrites.unrecorded("logMessages", "innerInstructions", "returnData"),
        rewrites.unrecorded("costUnits", where=rewrites.one_in(3)),
    ],
)
def test_the_other_endpoint_is_asked_once_and_its_fuller_copy_wins(
    store, chain, provider, other, loss
):
    provider.rewrite(loss)
    acquire(store, [provider], *SLOTS)
    first = asked(provider)
    result = healed(store, provider, other)
    assert result.healed == result.lacking > 0 and not result.open_cases
    assert stored_bytes(store) == true_bytes(chain, *SLOTS)
    once = asked(other)
    assert len(once) == len(set(once)) and asked(provider) == first
    assert healed(store, provider, other).lacking == 0 and asked(other) == once
    assert_sound(store)


def test_a_whole_range_contacts_nobody(store, provider, other):
    acquire(store, [provider], *SLOTS)
    assert healed(store, provider, other).lacking == 0
    assert not other.requests


def test_an_endpoint_with_no_more_is_not_asked_again_but_a_new_one_is(
    store, chain, provider, other
):
    for it in (provider, other):
        it.rewrite(rewrites.log_limit(100))
    acquire(store, [provider], *SLOTS)
    assert healed(store, provider, other).healed == 0
    once = asked(other)
    with Provider(chain) as third:
        assert healed(store, provider, other, third).healed > 0
    assert asked(other) == once
    assert stored_bytes(store) == true_bytes(chain, *SLOTS)


@pytest.mark.parametrize("trouble", ["down", "behind", "failing"])
def test_an_endpoint_that_could_not_answer_is_asked_later(store, chain, provider, other, trouble):
    provider.rewrite(rewrites.log_limit(100), on=[101])
    acquire(store, [provider], *SLOTS)
    rule = other.script(
        "getTransaction", faults.RpcError(-32603), on=None if trouble == "failing" else ()
    )
    other.lag = 40 if trouble == "behind" else 0
    if trouble == "down":
        other.down("http")
    result = healed(store, provider, other)
    assert result.postponed == result.lacking > 0 and "b" in result.problems
    rule.cancel()
    other.lag = 0
    other.up()
    assert healed(store, provider, other).healed == result.lacking


def test_a_contradiction_opens_a_case_and_changes_no_canonical(store, provider, other):
    provider.rewrite(rewrites.log_limit(100), on=[101])
    other.rewrite(rewrites.changed_fee())
    acquire(store, [provider], *SLOTS)
    before = stored_bytes(store)
    result = healed(store, provider, other)
    assert (result.healed, result.open_cases) == (0, result.lacking)
    assert stored_bytes(store) == before


@pytest.mark.parametrize("scope", [ALL, Scope(no_votes=True)])
def test_many_in_one_slot_come_as_a_block_and_widen_no_scope(store, scope):
    chain = Chain(seed=5, first_slot=100, tip=101, skipped=(), transactions_per_block=150)
    with Provider(chain) as first, Provider(chain) as second:
        first.rewrite(rewrites.unrecorded("costUnits"))
        held = acquire(store, [first], 100, 100, scope).transactions
        result = healed(store, first, second)
    assert (result.healed, result.transactions_asked, result.blocks_asked) == (held, 1, 1)
    assert len(stored_bytes(store)) == held
    assert sql(store, "select scopes from ksp.blocks") == [([scope.id],)]


@needs_captures
def test_a_field_that_no_node_recorded_costs_a_real_block_few_requests(store):
    (path,) = (it for it in BLOCK_FILES if "254170887" in it.name)
    slot, _ = real_block(path)
    chain = FileChain([path])
    with Provider(chain) as first, Provider(chain) as second:
        acquire(store, [first], slot, slot)
        before = stored_bytes(store)
        result = healed(store, first, second, slots=SlotRange(slot, slot))
    assert result.lacking == len(before) and (result.healed, result.open_cases) == (0, 0)
    assert result.transactions_asked < 20 and not result.blocks_asked
    assert stored_bytes(store) == before
