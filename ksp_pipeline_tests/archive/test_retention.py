import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ksp_pipeline.archive.plain_tables import build_tables
from ksp_pipeline.archive.prune import keep_last, prune
from ksp_pipeline.archive.refresh import refresh
from ksp_pipeline.archive.restore import restore
from ksp_pipeline.archive.verify import verify
from ksp_pipeline.backfill.repair import repair
from ksp_pipeline.errors import BadData, NotFound, StoreUnavailable, WrongNetwork
from ksp_pipeline.ingest.fetcher import Fetcher
from ksp_pipeline.ingest.history import History
from ksp_pipeline.raw.scope import ALL, Scope
from ksp_pipeline.raw.slots import EVERY_SLOT, SlotRange
from ksp_pipeline.simulator import accounts, rewrites
from ksp_pipeline.store import facade, reads
from ksp_pipeline.store.cases import CaseFilter
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.segments import read_members
from ksp_pipeline_tests.building import (
    block_delivery,
    endpoints,
    loose_delivery,
    sql,
    stored_bytes,
    true_bytes,
)
from ksp_pipeline_tests.conftest import fresh_database
from ksp_pipeline_tests.editing import RICH
from ksp_pipeline_tests.fixtures import NETWORK
from ksp_pipeline_tests.reading import OPERATOR, SLOTS, fill, narrow, promote
from ksp_pipeline_tests.upkeep import CORRUPT, assert_sound, contents, fill_richly, rewritten

MIDDLE = SlotRange(110, 119)


@pytest.fixture
def store(database_url):
    with narrow(database_url) as store:
        yield store


@pytest.fixture
def round_trip(store, tmp_path):
    def run(slots=EVERY_SLOT):
        assert not any(it.refusal for it in prune(store, tmp_path, slots))
        assert_sound(store)
        list(restore(store, tmp_path, slots))
        assert_sound(store)

    return run


def test_it_rounds_inward_frees_the_table_and_leaves_no_gap(store, chain, provider, tmp_path):
    fill(store, chain)
    (pruned,) = prune(store, tmp_path, SlotRange(101, 128))
    assert (pruned.slots, pruned.transactions) == (MIDDLE, len(true_bytes(chain, *MIDDLE)))
    assert stored_bytes(store) == true_bytes(chain, 100, 109) + true_bytes(chain, 120, 140)
    assert sql(store, "select to_regclass('ksp_store.segment_110')") == [(None,)]
    gone = block_delivery(110, chain.block(110)).transactions[0]
    assert store.reads.transaction(gone.signature) is None
    assert store.coverage.verdict(ALL, SLOTS).pruned == [(110, 118)]
    assert repair(store, endpoints(provider), EVERY_SLOT, "run").complete and not provider.requests
    assert list(prune(store, tmp_path, MIDDLE)) == []
    assert_sound(store)


@pytest.mark.parametrize("slots", [MIDDLE, SlotRange(120, 129), EVERY_SLOT], ids=str)
def test_restore_is_exact_twice_over(store, chain, round_trip, slots):
    fill_richly(store, chain)
    before = contents(store)
    for _ in range(2):
        round_trip(slots)
        assert contents(store) == before


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_prunes_and_restores_ends_as_it_began(store, chain, tmp_path, seed):
    fill_richly(store, chain)
    before, chance = contents(store), random.Random(seed)
    for _ in range(10):
        first = chance.randrange(100, 150, 10)
        slots = SlotRange(first, first + 9)
        if not list(prune(store, tmp_path, slots)):
            list(restore(store, tmp_path, slots))
        assert not store.coverage.gaps()
        assert_sound(store)
    list(restore(store, tmp_path, EVERY_SLOT))
    assert contents(store) == before


@pytest.mark.parametrize("seed", range(2))
def test_every_observation_outlives_any_mix_of_writes_and_prunes(store, chain, tmp_path, seed):
    chance, sent = random.Random(seed), set()
    lies = [
        rewrites.changed_fee(),
        rewrites.unrecorded("costUnits"),
        rewrites.too_few_transactions(at=1),
    ]
    for _ in range(50):
        luck, slot, endpoint = (
            chance.random(),
            chance.choice([108, 109, 110, 118, 121]),
            chance.choice("abc"),
        )
        partition = SlotRange(slot - slot % 10, slot - slot % 10 + 9)
        if luck < 0.6:
            block = rewritten(chain, slot, *chance.sample(lies, chance.randrange(2)))
            delivery = block_delivery(slot, block, endpoint, Scope(no_votes=luck < 0.2))
            if luck > 0.5:
                delivery = loose_delivery(111, block["transactions"][0], endpoint, 0)
            store.commit([delivery])
            sent |= {(delivery.slot, it.payload, endpoint) for it in delivery.transactions}
        elif luck < 0.85:
            while cases := store.cases.page(CaseFilter(), 100):
                store.decisions.decide_all(cases, "keep", OPERATOR)
            list(prune(store, tmp_path, partition))
        elif store.retention.bundles(partition):
            list(restore(store, tmp_path, partition))
    list(restore(store, tmp_path, EVERY_SLOT))
    assert_sound(store)
    assert sent == {
        (found.slot, found.members[number].payload, receipt.endpoint)
        for found in store.audit.inspect(EVERY_SLOT)
        for receipt in found.receipts
        for number in receipt.members
    }


def test_restore_stops_short_of_filling_the_disk(store, chain, tmp_path, monkeypatch):
    fill(store, chain)
    list(prune(store, tmp_path, MIDDLE))
    monkeypatch.setattr(store.disk, "pause", lambda: "nearly full")
    with pytest.raises(StoreUnavailable, match="free some space"):
        list(restore(store, tmp_path, MIDDLE))
    assert store.coverage.spans(ALL, "pruned", MIDDLE)


def test_gaps_and_filters_come_back_as_they_were(store, chain, round_trip):
    fill(store, chain, SlotRange(100, 125), without=[113, 121])
    fill(store, chain, SlotRange(112, 140), Scope(no_votes=True))
    store.coverage.attest(Scope.of(accounts=["1" * 32]), SlotRange(95, 133))
    before, gaps = contents(store), store.coverage.gaps()
    round_trip()
    assert (contents(store), store.coverage.gaps()) == (before, gaps)


def test_an_entry_that_one_commit_wrote_twice_comes_back_twice(store, chain, round_trip):
    fill(store, chain)
    for name in "bc":
        store.decisions.stand("meta.fee", "a", name, OPERATOR)
    fees = {name: rewritten(chain, 110, rewrites.changed_fee(ord(name))) for name in "bc"}
    store.commit([block_delivery(110, block, name) for name, block in fees.items()])
    before = contents(store)
    round_trip()
    assert contents(store) == before


def test_restore_merges_with_what_was_stored_since(store, chain, tmp_path, cluster):
    def later(it):
        it.commit([block_delivery(slot, chain.block(slot), "d") for slot in (110, 111, 113, 114)])
        it.commit([block_delivery(116, rewritten(chain, 116, rewrites.changed_fee()), "d")])

    def standing(it):
        queries = (
            "select signature, slot, hash, passed_over, endpoints from ksp.variants",
            "select signature, slot, endpoint from ksp.observations",
            "select signature, slot from ksp.cases where status = 'open'",
            "select slot, hash, canonical, witnesses from ksp.block_variants",
        )
        before_116 = stored_bytes(it, SlotRange(0, 115))
        return [sorted(sql(it, query), key=str) for query in queries], before_116

    fill_richly(store, chain)
    list(prune(store, tmp_path, MIDDLE))
    later(store)
    list(restore(store, tmp_path, MIDDLE))
    assert_sound(store)
    with fresh_database(cluster) as url, narrow(url) as never_pruned:
        fill_richly(never_pruned, chain)
        later(never_pruned)
        assert standing(store) == standing(never_pruned)


def test_a_signature_stored_in_another_slot_since_opens_a_case(store, chain, tmp_path):
    fill(store, chain)
    list(prune(store, tmp_path, MIDDLE))
    store.commit([loose_delivery(125, chain.block(113)["transactions"][0], "b", 0)])
    list(restore(store, tmp_path, MIDDLE))
    assert sql(store, "select fields from ksp.cases where status = 'open'") == [(["slot"],)]
    assert_sound(store)


def test_a_contradiction_stored_since_does_not_displace_a_decision(store, chain, tmp_path):
    fill(store, chain)
    chosen = promote(store, chain, 113, 1, fee=7)
    list(prune(store, tmp_path, MIDDLE))
    block = chain.block(113)
    block["transactions"][1]["meta"]["fee"] = 8
    store.commit([block_delivery(113, block, "c")])
    list(restore(store, tmp_path, MIDDLE))
    assert store.reads.transaction(chosen.signature).content.payload == chosen.payload
    assert store.detail(chosen.signature).case.open
    assert_sound(store)


def test_a_break_that_was_mended_since_does_not_come_back(store, chain, tmp_path):
    fill(store, chain, without=[113])
    store.commit([block_delivery(113, chain.block(113) | {"parentSlot": 111}, "b")])
    list(prune(store, tmp_path, MIDDLE))
    store.commit([block_delivery(113, chain.block(113))])
    (true,) = sql(store, "select hash from ksp.block_variants where slot = 113 and not canonical")
    store.decisions.promote(113, *true, OPERATOR)
    list(restore(store, tmp_path, MIDDLE))
    assert sql(store, "select * from ksp.chain_breaks") == []
    assert sql(store, "select state from ksp.coverage") == [("proven",)]


def test_history_does_not_attest_what_a_prune_has_just_taken(store, chain, provider, tmp_path):
    fill(store, chain, scope=Scope.of(no_votes=True))
    scope = Scope.of(accounts=[accounts.BUSY])
    with Fetcher(store, endpoints(provider), "run") as fetcher:
        history = History(fetcher, SLOTS, scope, "backfill")
        look_up = store.reads.slots_of

        def overtaken(signatures):
            stored = look_up(signatures)
            list(prune(store, tmp_path, MIDDLE))
            return stored

        store.reads.slots_of = overtaken
        history.acquire()
        assert store.coverage.verdict(scope, SLOTS).gaps == [MIDDLE]
        History(fetcher, SLOTS, scope, "repair").acquire()
    assert not store.coverage.verdict(scope, SLOTS).gaps


def test_a_scope_that_gains_an_account_lists_the_pruned_one_again(store, chain, provider, tmp_path):
    def acquire(*keys):
        with Fetcher(store, endpoints(provider), "run") as fetcher:
            History(fetcher, MIDDLE, Scope.of(accounts=keys), "backfill").acquire()
        return stored_bytes(store)

    first = acquire(accounts.BUSY)
    list(prune(store, tmp_path, MIDDLE))
    assert acquire(accounts.BUSY) == []
    assert set(acquire(accounts.BUSY, accounts.RARE)) >= set(first) != set()


def test_a_later_decision_outranks_the_bundles(store, chain, tmp_path):
    fill(store, chain)
    promote(store, chain, 113, 1, fee=7)
    list(prune(store, tmp_path, MIDDLE))
    store.commit([block_delivery(113, chain.block(113))])
    chosen = promote(store, chain, 113, 1, fee=8)
    list(prune(store, tmp_path, MIDDLE))
    assert len(list(restore(store, tmp_path, MIDDLE))) == 2
    assert store.reads.transaction(chosen.signature).content.payload == chosen.payload
    assert len(store.detail(chosen.signature).variants) == 3
    assert_sound(store)


@pytest.mark.parametrize(
    ("harm", "refusal"),
    [
        (None, "open cases"),
        (CORRUPT, "ksp verify"),
        ("delete from ksp_store.segment", "ksp verify"),
    ],
)
def test_a_partition_in_doubt_stays(store, chain, tmp_path, harm, refusal):
    fill(store, chain)
    if harm:
        sql(store, f"{harm} where slot = 112")
    else:
        store.commit([block_delivery(112, rewritten(chain, 112, rewrites.changed_fee()), "b")])
    kept, gone = prune(store, tmp_path, SlotRange(110, 129))
    assert refusal in kept.refusal
    assert list(tmp_path.iterdir()) == [gone.bundle]
    assert stored_bytes(store, SlotRange(113, 129)) == true_bytes(chain, 113, 119)


def test_a_write_between_the_bundle_and_the_drop_is_not_lost(store, chain, tmp_path, monkeypatch):
    fill(store, chain)
    drop, late = store.retention.drop, [block_delivery(112, chain.block(112), "late")]

    def drop_after_a_write(*arguments):
        store.commit(late)
        return drop(*arguments)

    monkeypatch.setattr(store.retention, "drop", drop_after_a_write)
    (pruned,) = prune(store, tmp_path, MIDDLE)
    assert list(tmp_path.iterdir()) == [pruned.bundle]
    list(restore(store, tmp_path, MIDDLE))
    assert sql(store, "select witnesses from ksp.blocks where slot = 112") == [(["a", "late"],)]


def test_a_write_outlasts_a_prune_after_each_try(store, chain, tmp_path, monkeypatch):
    fill(store, chain)
    run_write = facade.run_write

    def write_after_a_prune(*arguments):
        with Store(store.url) as other:
            monkeypatch.setattr(facade, "run_write", run_write)
            other.commit([block_delivery(113, chain.block(113), "other")])
            assert [it.bundle for it in prune(other, tmp_path, MIDDLE)] != [None]
            monkeypatch.setattr(facade, "run_write", write_after_a_prune)
        return run_write(*arguments)

    monkeypatch.setattr(facade, "run_write", write_after_a_prune)
    store.commit([block_delivery(112, chain.block(112), "late")])
    assert stored_bytes(store, MIDDLE) == true_bytes(chain, 112, 112)


def test_concurrent_writers_and_verifiers_lose_nothing(store, chain, tmp_path):
    fill(store, chain)
    blocks = {slot: chain.block(slot) for slot in range(108, 119)}
    stop, sent = threading.Event(), []

    def write(name):
        chance = random.Random(name)
        with narrow(store.url) as own:
            while not stop.wait(chance.random() * 0.3):
                slot, endpoint = chance.choice(list(blocks)), f"{name}{len(sent)}"
                own.commit([block_delivery(slot, blocks[slot], endpoint)])
                sent.append((slot, endpoint))

    def check():
        while not stop.wait(0.1):
            assert verify(store, SLOTS).findings == []

    with ThreadPoolExecutor() as threads:
        others = [threads.submit(write, "x"), threads.submit(write, "y"), threads.submit(check)]
        try:
            pruned = 0
            while (pruned < 4 or len(sent) < 20) and not any(it.done() for it in others):
                if any(it.bundle for it in list(prune(store, tmp_path, MIDDLE))):
                    pruned += 1
                    list(restore(store, tmp_path, MIDDLE))
        finally:
            stop.set()
        for it in others:
            it.result()
    query = (
        "select slot, endpoint, count(*) from ksp.observations where endpoint <> 'a' group by 1, 2"
    )
    assert set(sql(store, query)) == {(*it, len(blocks[it[0]]["transactions"])) for it in sent}
    assert stored_bytes(store) == true_bytes(chain, *SLOTS)
    assert not store.coverage.gaps()
    assert_sound(store)


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "harm",
    [
        lambda it: flip(it / "records.msgpack"),
        lambda it: flip(it / "manifest.json"),
        lambda it: (it / "records.msgpack").write_bytes(b""),
        lambda it: (it / "manifest.json").unlink(),
        shutil.rmtree,
    ],
)
def test_a_damaged_bundle_is_refused_before_anything_changes(store, chain, tmp_path, harm):
    fill(store, chain)
    whole, folder = contents(store), tmp_path / "bundles"
    _, second = prune(store, folder, SlotRange(110, 129))
    shutil.copytree(folder, tmp_path / "copy")
    before = contents(store)
    harm(second.bundle)
    with pytest.raises((BadData, NotFound), match=second.bundle.name):
        list(restore(store, folder, SLOTS))
    assert contents(store) == before
    list(restore(store, tmp_path / "copy", SLOTS))
    assert contents(store) == whole


def test_another_archive_takes_bundles_only_when_told_to(store, chain, tmp_path, cluster):
    store.bind("genesis")
    fill_richly(store, chain)
    before = contents(store, ("variant_number", "id"))
    list(prune(store, tmp_path, EVERY_SLOT))
    with fresh_database(cluster) as url, Store(url, NETWORK, 7) as other:
        with pytest.raises(NotFound, match="--adopt"):
            list(restore(other, tmp_path, SLOTS))
        list(restore(other, tmp_path, SLOTS, adopt=True))
        assert contents(other, ("variant_number", "id")) == before
        assert_sound(other)
    with fresh_database(cluster) as url, Store(url, NETWORK) as foreign:
        foreign.bind("another")
        with pytest.raises(WrongNetwork):
            list(restore(foreign, tmp_path, SLOTS, adopt=True))
        assert stored_bytes(foreign) == []


def test_keep_last_prunes_only_what_lies_wholly_before(store, chain, tmp_path):
    assert keep_last(store, tmp_path, 5) == []
    fill(store, chain)
    store.commit([loose_delivery(10**6, RICH)])
    assert keep_last(store, tmp_path, 1000) == []
    assert [it.slots for it in keep_last(store, tmp_path, 22)] == [(100, 109)]
    assert [it.slots for it in keep_last(store, tmp_path, 21)] == [MIDDLE]


def test_the_plain_tables_follow(store, chain, tmp_path):
    def logs():
        refresh(store, "tables")
        return sql(
            store, "select slot, signature, position, message from ksp.logs order by 1, 2, 3"
        )

    fill_richly(store, chain)
    build_tables(store, ALL, SLOTS)
    before = logs()
    list(prune(store, tmp_path, SlotRange(100, 109)))
    assert store.derived.state("tables").stale
    assert logs() == [it for it in before if it[0] >= 110]
    list(prune(store, tmp_path, MIDDLE))
    logs()
    list(restore(store, tmp_path, SLOTS))
    assert logs() == before


def test_a_lookup_that_races_a_prune_reports_no_damage(store, chain, tmp_path, monkeypatch):
    fill(store, chain)
    wanted = block_delivery(110, chain.block(110)).transactions[0].signature

    def prune_first(*arguments):
        monkeypatch.setattr(reads, "read_members", read_members)
        list(prune(store, tmp_path, MIDDLE))
        return read_members(*arguments)

    monkeypatch.setattr(reads, "read_members", prune_first)
    assert store.reads.transaction(wanted) is None
