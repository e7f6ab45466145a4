import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

from ksp_pipeline.archive import address_index
from ksp_pipeline.archive.address_index import build_address_index, mentions
from ksp_pipeline.archive.prune import prune
from ksp_pipeline.archive.refresh import refresh
from ksp_pipeline.archive.restore import restore
from ksp_pipeline.archive.selection import select
from ksp_pipeline.errors import NotFound
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import EVERY_SLOT, SlotRange
from ksp_pipeline.raw.wire import signature_text
from ksp_pipeline.simulator import account_keys, accounts, signature
from ksp_pipeline.store import pages, postings
from ksp_pipeline_tests.building import block_delivery
from ksp_pipeline_tests.captures import BLOCK_FILES, needs_captures, real_block
from ksp_pipeline_tests.reading import OPERATOR, SLOTS, fill, mentioning, narrow, promote

ADDRESSES = [accounts.BUSY, accounts.LOADED_ONLY, accounts.VOTE_PROGRAM, accounts.named("nobody")]


@pytest.fixture
def store(database_url, monkeypatch):
    """Nothing unindexed is scanned past one small page, so only the index can answer."""
    monkeypatch.setattr(address_index, "_SCANNED_PAGES", 0)
    monkeypatch.setattr(pages, "_PAGE_MEMBERS", 10)
    with narrow(database_url) as store:
        yield store


def texts(page):
    return [signature_text(it.content.signature) for it in page.found]


def listed(store, address, slots=SLOTS):
    page = mentions(store, address, slots)
    assert page.complete
    return texts(page)[::-1]


def scanned(store, address, slots=SLOTS):
    selections = select(store, slots, Scope.of(accounts=[address]))
    return [signature_text(it.signature) for s in selections for x in s.stored for it in x.contents]


def test_a_scan_is_the_same_with_none_some_or_all_of_the_index(store, chain):
    fill(store, chain)
    for built in (None, SlotRange(130, 130), EVERY_SLOT):
        if built:
            build_address_index(store, built)
        for address in ADDRESSES:
            assert scanned(store, address) == mentioning(chain, address)
    assert build_address_index(store).transactions == 0


def test_pages_run_newest_first_between_cursors(store, chain):
    fill(store, chain)
    assert mentions(store, accounts.BUSY, SLOTS).unindexed == [SLOTS]
    assert build_address_index(store).complete
    address, found = accounts.VOTE_PROGRAM, []
    before = None
    while (page := mentions(store, address, SLOTS, before=before, limit=7)).found:
        assert page.complete
        found += page.found
        before = found[-1].content.signature
    signatures = [it.content.signature for it in found]
    assert list(map(signature_text, signatures)) == mentioning(chain, address)[::-1]
    between = mentions(store, address, before=signatures[3], until=signatures[20])
    assert (between.found, between.complete) == (found[4:20], True)
    assert mentions(store, address, before=signatures[20], until=signatures[3]).found == []
    with pytest.raises(NotFound):
        mentions(store, address, before=bytes(64))


def test_a_gap_counts_only_where_the_page_reached(store, chain):
    fill(store, chain, without={110})
    assert build_address_index(store).holes.gaps == [(110, 110)]
    assert mentions(store, accounts.VOTE_PROGRAM, SLOTS, limit=3).complete
    assert mentions(store, accounts.VOTE_PROGRAM, SLOTS).holes.gaps == [(110, 110)]


def test_addresses_that_share_a_key_are_told_apart(store, chain, monkeypatch):
    for module in (address_index, postings):
        monkeypatch.setattr(module, "address_key", lambda it: len(it) and it[0] % 2)
    fill(store, chain)
    build_address_index(store)
    for address in ADDRESSES:
        assert listed(store, address) == mentioning(chain, address)


def test_it_follows_widening_promotions_and_block_decisions(store, chain):
    fill(store, chain, scope=Scope(no_votes=True))
    build_address_index(store)
    fill(store, chain)
    assert mentions(store, accounts.VOTE_PROGRAM, SLOTS).stale == [SLOTS]
    refresh(store, "addresses")
    assert listed(store, accounts.VOTE_PROGRAM) == mentioning(chain, accounts.VOTE_PROGRAM)
    fill(store, chain, endpoint="c")
    assert store.derived.state("addresses").stale == []

    loader = signature_at = None
    for slot in SLOTS.slots:
        for index, entry in enumerate((chain.block(slot) or {}).get("transactions", ())):
            if accounts.LOADED_ONLY in account_keys(entry):
                loader, signature_at = (slot, index), signature(entry)
    new = accounts.named("new")
    promote(store, chain, *loader, loadedAddresses={"writable": [new], "readonly": []})
    block = copy.deepcopy(chain.block(100))
    dropped = block["transactions"].pop()
    store.commit([block_delivery(100, block, "d")])
    (other,) = (it for it in store.detail(100).variants if not it.canonical)
    store.decisions.promote(100, other.hash.hex(), OPERATOR)
    for _ in ("stale", "fresh"):
        assert scanned(store, new) == [signature_at]
        assert signature_at not in scanned(store, accounts.LOADED_ONLY)
        assert signature(dropped) not in scanned(store, account_keys(dropped)[0])
        refresh(store, "addresses")
    assert store.derived.state("addresses").stale == []


def test_it_follows_prune_and_restore(store, chain, tmp_path):
    fill(store, chain)
    build_address_index(store)
    list(prune(store, tmp_path, SlotRange(110, 119)))
    for _ in ("stale", "fresh"):
        assert mentions(store, accounts.BUSY, SLOTS).holes.pruned == [(110, 118)]
        refresh(store, "addresses")
    list(restore(store, tmp_path, SlotRange(110, 119)))
    assert mentions(store, accounts.BUSY, SLOTS).stale
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(build_address_index, [store] * 3))
    assert listed(store, accounts.BUSY) == mentioning(chain, accounts.BUSY)


def test_a_change_during_a_build_leaves_its_slot_stale(store, chain, monkeypatch):
    fill(store, chain)
    replace = store.derived.replace

    def late(name, scope, slots, *rest):
        if 101 in slots.slots:
            promote(store, chain, 101, 0, fee=1)
        replace(name, scope, slots, *rest)

    monkeypatch.setattr(store.derived, "replace", late)
    assert build_address_index(store).stale == [(101, 101)]


def test_unknown_loaded_addresses_match_every_address(store, chain):
    fill(store, chain)
    slot, index, entry = next(
        (slot, index, entry)
        for slot in range(100, 105)
        for index, entry in enumerate(chain.block(slot)["transactions"])
        if entry["meta"]["loadedAddresses"]["writable"]
    )
    promote(store, chain, slot, index, loadedAddresses=None)
    assert scanned(store, ADDRESSES[-1]) == [signature(entry)]
    build_address_index(store)
    assert listed(store, ADDRESSES[-1]) == [signature(entry)]


@needs_captures
def test_real_blocks_take_under_150_bytes_a_transaction(store):
    """Each lies in a chunk of its own, so no address is shared to flatter the figure."""
    blocks = [real_block(path) for path in BLOCK_FILES if "mainnet" in path.name]
    store.commit([block_delivery(slot, block) for slot, block in blocks])
    built = build_address_index(store)
    assert store.derived.disk_bytes("addresses") / built.transactions <= 150
    for slot, block in blocks:
        keys = {signature(it): account_keys(it) for it in block["transactions"]}
        for address in sorted({key for each in keys.values() for key in each})[::400]:
            expected = [text for text, each in keys.items() if address in each]
            assert listed(store, address, SlotRange(slot, slot)) == expected[-1000:]
