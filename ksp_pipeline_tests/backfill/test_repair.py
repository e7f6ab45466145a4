from datetime import UTC, datetime, timedelta

import pytest

from ksp_pipeline.backfill.policy import RepairPolicy
from ksp_pipeline.backfill.repair import due_gaps, repair
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import EVERY_SLOT, SlotRange
from ksp_pipeline.simulator import faults
from ksp_pipeline.store.facade import Store
from ksp_pipeline_tests.building import endpoints, stored_bytes, true_bytes
from ksp_pipeline_tests.campaigning import campaign, whole_blocks
from ksp_pipeline_tests.reading import OPERATOR

AT_ONCE = RepairPolicy(initial_delay=0, max_attempts=3)


@pytest.fixture
def denial(store, provider):
    """Slot 110 is a gap, and stays one until this is cancelled."""
    rule = provider.script("getBlock", faults.RpcError(-32007), on=[110])
    campaign(store, [provider], "100..115")
    provider.requests.clear()
    return rule


def run(store, provider, policy=None, slots=EVERY_SLOT):
    return repair(store, endpoints(provider), slots, "repair", automatic=policy)


def standing(store):
    return [(tuple(it.slots), it.state, it.attempts) for it in store.repairs.gaps()]


def test_a_due_gap_is_closed_and_nothing_else_is_fetched(store, chain, provider, denial):
    denial.cancel()
    assert run(store, provider, RepairPolicy()).complete
    assert whole_blocks(provider) == [110]
    assert stored_bytes(store) == true_bytes(chain, 100, 115)


def test_a_break_is_put_to_the_endpoint_that_sent_it_again(store, chain, provider):
    provider.unlisted = {110}
    provider.rewrite(lambda block: block.update(parentSlot=109), on=[111])
    campaign(store, [provider], "100..115")
    assert run(store, provider).verdicts[0].chain_breaks
    provider.heal()
    assert run(store, provider).verdicts[0].disputed_slots == [111]
    store.decisions.promote(111, store.detail(111).variants[1].hash.hex(), OPERATOR)
    assert run(store, provider).complete
    assert stored_bytes(store) == true_bytes(chain, 100, 115)


def test_a_failed_try_backs_off_and_every_process_knows(store, provider, denial):
    assert run(store, provider, RepairPolicy(initial_delay=3_600)).state == "incomplete"
    provider.requests.clear()
    with Store(store.url) as other:
        [gap] = other.repairs.gaps()
        assert (gap.state, gap.attempts) == ("waiting", 1)
        assert gap.next_attempt_at > datetime.now(UTC) + timedelta(minutes=50)
        assert run(other, provider, RepairPolicy()).verdicts == []
    assert not provider.requests


def test_the_delay_grows_up_to_its_bound():
    assert RepairPolicy(max_delay=5_000).delays == [60, 240, 960, 3_840, 5_000]


def test_a_gap_is_parked_after_its_attempts_until_a_person_repairs_it(store, provider, denial):
    for _ in range(5):
        run(store, provider, AT_ONCE)
    assert standing(store) == [((110, 110), "parked", 3)]
    denial.cancel()
    assert run(store, provider).complete
    assert standing(store) == []


def test_a_gap_over_the_cap_does_not_download_itself(store, provider):
    store.coverage.ask(ALL, SlotRange(100, 110))
    store.coverage.ask(ALL, SlotRange(130, 139))
    assert run(store, provider, RepairPolicy(max_slots=10)).complete
    assert min(whole_blocks(provider)) == 130
    [gap] = store.repairs.gaps()
    assert (gap.slots, gap.state, gap.reason) == (
        (100, 110),
        "parked",
        "it is over the cap of 10 slots",
    )
    assert run(store, provider, RepairPolicy(max_slots=10), SlotRange(100, 101)).verdicts == []
    assert run(store, provider).complete and standing(store) == []


def test_an_outage_counts_as_a_try(store, provider, denial):
    provider.down()
    assert run(store, provider, RepairPolicy()).state == "failed"
    assert standing(store) == [((110, 110), "waiting", 1)]


def test_a_running_campaigns_slots_are_left_to_it(store, provider):
    seen = []
    campaign(store, [provider], "100..140", watch=lambda _: seen.extend(due_gaps(store, AT_ONCE)))
    assert seen == []


def test_an_interrupted_campaign_does_not_download_itself(store, provider):
    def interrupt(_):
        raise KeyboardInterrupt

    provider.script("getBlock", faults.Stall())
    with pytest.raises(KeyboardInterrupt):
        campaign(store, [provider], "100..140", watch=interrupt)
    assert due_gaps(store, AT_ONCE) == []
    assert store.repairs.gaps()[0].reason == "campaign 1 was interrupted"
