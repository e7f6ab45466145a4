import pytest

from ksp_pipeline.archive.verify import verify
from ksp_pipeline.backfill.repair import repair
from ksp_pipeline.errors import CorruptSegment
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import EVERY_SLOT, SlotRange
from ksp_pipeline.simulator import Chain, Provider, faults, rewrites
from ksp_pipeline.store.facade import Store
from ksp_pipeline_tests.building import endpoints, loose_delivery, sql, stored_bytes, true_bytes
from ksp_pipeline_tests.fixtures import NETWORK, Command
from ksp_pipeline_tests.reading import SLOTS, fill, promote
from ksp_pipeline_tests.upkeep import CORRUPT, assert_sound, contents, fill_richly

HERE = "where slot = 110"
UPDATE = "update ksp_store.segment set"


def found(store):
    return [(slot, kind.value) for slot, kind in verify(store, EVERY_SLOT).findings]


def mend(store, *providers):
    return repair(store, endpoints(*providers), EVERY_SLOT, "repair")


@pytest.mark.parametrize(
    ("harm", "kind", "downloads"),
    [
        (CORRUPT, "segment", 1),
        (f"{UPDATE} signatures = set_bit(signatures, 9, 1 - get_bit(signatures, 9))", "segment", 1),
        (f"{UPDATE} body = ''", "segment", 1),
        ("delete from ksp_store.segment", "segment", 1),
        (f"{UPDATE} digest = ''", "segment", 0),
        (f"{UPDATE} fees[2] = 1", "columns", 0),
        (f"{UPDATE} member_count = 2", "columns", 0),
        ("delete from ksp_store.locator", "locator", 0),
        ("update ksp_store.locator set number = 0", "locator", 0),
        ("update ksp_store.block set block_time = 5", "block", 1),
    ],
)
def test_damage_is_found_is_a_gap_and_is_mended_exactly(
    store, chain, provider, harm, kind, downloads
):
    fill(store, chain)
    before = contents(store, without=())
    sql(store, f"{harm} {HERE}")
    assert found(store) == [(110, kind)]
    assert [gap.slots for gap in store.coverage.gaps()] == [(110, 110)]
    assert mend(store, provider).complete
    assert len(provider.calls("getBlock")) == downloads
    assert contents(store, without=()) == before
    assert_sound(store)


@pytest.mark.parametrize("tables", ["block", "block delivery segment"])
def test_a_proof_without_its_block_is_withdrawn(store, chain, provider, tables):
    fill(store, chain)
    for table in tables.split():
        sql(store, f"delete from ksp_store.{table} where slot = 107")
    assert (107, "proof") in found(store)
    assert [gap.slots for gap in store.coverage.gaps()] == [(105, 107)]
    assert mend(store, provider).complete
    assert stored_bytes(store) == true_bytes(chain, *SLOTS)
    assert found(store) == []


def test_a_break_that_is_not_on_record_is_found(store, chain):
    chain.edit(112, lambda block: block.update(previousBlockhash="1" * 32))
    fill(store, chain)
    sql(store, "delete from ksp_store.chain_break")
    assert found(store) == [(112, "proof")]
    assert [it.slot for it in store.coverage.chain_breaks(SLOTS)] == [112]


@pytest.mark.parametrize("harm", ["hash = ''", "canonical = true"])
def test_a_variants_row_is_mended_from_its_bytes(store, chain, provider, harm):
    fill(store, chain)
    promote(store, chain, 110, 1, fee=7)
    before = contents(store)
    sql(store, f"update ksp_store.variant set {harm} {HERE}")
    assert found(store) == [(110, "variant")]
    assert mend(store, provider).complete
    assert found(store) == []
    assert contents(store)["variants"] == before["variants"]


def test_every_variant_comes_back_from_its_sender_or_its_parents(store, chain, provider):
    fill_richly(store, chain)
    assert_sound(store)
    before = contents(store, without=())
    sql(store, f"{CORRUPT} where slot in (111, 112, 114)")
    assert found(store) == [(111, "segment"), (112, "segment"), (114, "segment")]
    with Provider(chain) as b, Provider(chain) as c:
        b.rewrite(rewrites.unrecorded("costUnits"), on=[111])
        c.rewrite(rewrites.unrecorded("rewards"), on=[111])
        b.rewrite(rewrites.log_limit(60), on=[112])
        b.rewrite(rewrites.too_few_transactions(at=1), on=[114])
        assert mend(store, provider, b, c).notes == ["Mended: 3 damaged slots."]
    assert contents(store, without=()) == before


def test_what_nobody_sends_again_gives_way_and_leaves_a_record(store, chain, provider):
    fill_richly(store, chain)
    chosen = sql(store, "select hash from ksp.variants where slot = 113 and canonical")[0][0]
    sql(store, f"{CORRUPT} where slot in (111, 112, 113, 114, 125)")
    verify(store, EVERY_SLOT)
    result = mend(store, provider)
    assert result.complete and "Given up" in result.notes[-1]
    assert stored_bytes(store) == true_bytes(chain, *SLOTS)
    assert_sound(store)
    ((reason,),) = sql(store, "select reason from ksp.history where slot = 113 and action = 'lost'")
    assert chosen in reason and "from b" in reason


def test_another_endpoints_bytes_are_not_credited_to_the_first(store, chain, provider):
    fill(store, chain, endpoint="gone")
    sql(store, f"{CORRUPT} {HERE}")
    verify(store, EVERY_SLOT)
    provider.rewrite(rewrites.unrecorded("costUnits"))
    assert mend(store, provider).complete
    observed = sql(store, f"select endpoint, count(*) from ksp.observations {HERE} group by 1")
    assert observed == [("a", len(chain.block(110)["transactions"]))]
    assert_sound(store)


@pytest.mark.parametrize("fault", ["down", "refuses", "short"])
def test_nothing_is_given_up_without_a_true_replacement(store, chain, provider, fault):
    fill(store, chain)
    before = contents(store)
    sql(store, f"{CORRUPT} {HERE}")
    verify(store, EVERY_SLOT)
    with Provider(chain) as other:
        provider.script("getBlock", faults.RpcError(-32603 if fault == "down" else -32007), times=4)
        if fault == "refuses":
            other.floor = 130
        other.rewrite(
            rewrites.changed_fee() if fault == "down" else rewrites.too_few_transactions()
        )
        result = mend(store, provider, other)
    assert result.gaps == [(110, 110)] and 110 in result.causes
    with Provider(chain) as honest:
        assert mend(store, honest).complete
    assert contents(store) == before


def test_mending_widens_no_scope(store, chain, provider):
    fill(store, chain, SlotRange(100, 130), Scope(no_votes=True))
    store.commit([loose_delivery(135, chain.block(135)["transactions"][1])])
    before = contents(store)
    sql(store, f"{CORRUPT} where slot in (110, 135)")
    assert found(store) == [(110, "segment"), (135, "segment")]
    assert mend(store, provider).complete
    assert contents(store) == before


@pytest.mark.parametrize("part", ["toast", "heap", "index"])
def test_a_page_that_rots_on_disk_is_found_and_mended(own_cluster, part):
    chain = Chain(seed=3, first_slot=100, tip=112, skipped=(), transactions_per_block=40)
    slots, url = SlotRange(100, 112), own_cluster.url()
    with Store(url, NETWORK) as store, Provider(chain) as provider:
        fill(store, chain, slots)
        before = contents(store)
        relation = {"toast": "reltoastrelid", "heap": "oid", "index": "oid"}[part]
        name = "segment_0_pkey" if part == "index" else "segment_0"
        query = f"select pg_relation_filepath({relation}) from pg_class where relname = %s"
        ((path,),) = sql(store, query, name)
        own_cluster.stop()
        with (own_cluster.data_directory / path).open("r+b") as file:
            file.seek(8192 + 8000)
            file.write(b"rotten")
        own_cluster.start()
        with pytest.raises(CorruptSegment, match="ksp verify"):
            stored_bytes(store)
        report = Command(url)("verify", slots, status=1)
        assert "cannot read a page" in report.stdout + report.stderr
        assert {kind for _, kind in store.audit.damage(slots)} == {"page"}
        assert mend(store, provider).complete
        assert contents(store) == before
        assert_sound(store)


def test_a_busy_slots_loose_transactions_share_rows_and_are_mended_exactly(store):
    chain = Chain(seed=2, first_slot=110, tip=110, skipped=(), transactions_per_block=100)
    entries = list(enumerate(chain.block(110)["transactions"]))[::-1]
    sent = [loose_delivery(110, entry, "ab"[index % 2], index) for index, entry in entries]
    for again in (False, True):
        for at in range(0, 100, 10):
            assert [it.observed for it in store.commit(sent[at : at + 10])] == [not again] * 10
    rows = sql(store, "select count(*), sum(reply_bytes) from ksp_store.delivery")
    assert rows == [(10 + 9 * 2, 100)]
    query = """select index, endpoint from ksp.observations join ksp.transactions using (signature)
               order by 1"""
    assert sql(store, query) == [(index, "ab"[index % 2]) for index in range(100)]
    before = contents(store)
    sql(store, CORRUPT)
    assert found(store) == [(110, "segment")]
    with Provider(chain) as provider:
        assert mend(store, provider).complete
    assert contents(store) == before
