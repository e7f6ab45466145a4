import copy
import re
from html import unescape

import pytest

from ksp_pipeline.desk.pages.charts import STRIP_WIDTH, strip
from ksp_pipeline.desk.pages.lists import PAGE_ROWS
from ksp_pipeline.raw.hunks import hunks
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.simulator import rewrites, signature
from ksp_pipeline_tests.building import block_delivery, loose_delivery, sql
from ksp_pipeline_tests.captures import BLOCK_FILES, needs_captures, real_block
from ksp_pipeline_tests.editing import OMIT, RICH, edited
from ksp_pipeline_tests.reading import OPERATOR, entries, fill

PAGE = f"/tx/{signature(RICH)}"


def words(response):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def walk(desk, path):
    """The signatures that a list links to, over all its pages."""
    found = []
    while path:
        text = desk.get(path).raise_for_status().text
        found += re.findall(r'href="/tx/(\w+)"', text)
        onward = re.search(r'rel="next" href="([^"]+)"', text)
        path = onward and unescape(onward[1])
    return found


def test_an_empty_archive_says_where_to_start(desk):
    assert "No slot has been asked for yet" in words(desk.get("/"))
    assert "No open case." in words(desk.get("/cases"))
    assert "No promotion or decision yet" in words(desk.get("/history"))


def test_the_overview_and_each_kind_of_slot(store, chain, desk):
    fill(store, chain, SlotRange(100, 130), without={110})
    fill(store, chain, SlotRange(135, 140), Scope(no_votes=True))
    text = words(desk.get("/"))
    assert f"Transactions {store.activity.totals().transactions} " in text
    assert "Scope all 30 proven 1 missing" in text and "Scope no-votes 6 proven" in text
    assert "110 1 all due" in text
    for slot, status, saying in [
        (105, 200, "This slot was skipped"),
        (110, 404, "nothing proves a skip"),
        (136, 200, "stored in part, for the scope no-votes"),
    ]:
        response = desk.get(f"/block/{slot}")
        assert response.status_code == status and saying in words(response)


def test_one_missing_slot_shows_among_millions_and_many_make_few_shapes():
    states = {"proven": [SlotRange(0, 10**8)], "attested": [], "pruned": []}
    (_, gap) = strip(states | {"gap": [SlotRange(10**8 + 1, 10**8 + 1)]}).stretches
    assert (gap.state, gap.start, gap.width) == ("gap", STRIP_WIDTH - 1, 1)
    many = strip(states | {"gap": [SlotRange(it, it) for it in range(0, 10**8, 5000)]})
    assert len(many.stretches) <= STRIP_WIDTH


def test_lists_are_filtered_and_paged_without_reading_payloads(store, chain, desk):
    fill(store, chain)
    for slot in chain.slots(100, 121):
        block = copy.deepcopy(chain.block(slot))
        if slot < 121:
            rewrites.changed_fee()(block)
        else:
            rewrites.each(lambda it: it["meta"]["postBalances"].append(1))(block)
        store.commit([block_delivery(slot, block, "b" if slot < 121 else "c")])
    fees, balances = (
        sorted(map(signature, entries(chain, SlotRange(*it)))) for it in ((100, 120), (121, 121))
    )
    assert len(fees) > 2 * PAGE_ROWS
    store.decisions.stand("postBalances", "a", "c", OPERATOR)
    sql(store, "alter table ksp_store.segment rename to out_of_reach")

    assert sorted(walk(desk, "/cases")) == sorted(walk(desk, "/history?field=fee")) == fees
    assert sorted(walk(desk, "/cases?status=all&endpoint=a")) == sorted(fees + balances)
    for query in ("status=resolved", "status=all&endpoint=c", "status=all&range=121..130"):
        assert sorted(walk(desk, f"/cases?{query}")) == balances
    assert f"Conflict meta.fee a b {len(fees)} 0" in words(desk.get("/cases"))
    assert "1 meta.postBalances a c operator a test" in words(desk.get("/history"))


@needs_captures
def test_a_real_block_and_its_truncated_logs(store, desk):
    (path,) = (it for it in BLOCK_FILES if "254170887" in it.name)
    slot, block = real_block(path)
    store.commit([block_delivery(slot, block)])
    signatures = [*map(signature, block["transactions"])]
    assert walk(desk, f"/block/{slot}") == signatures
    assert "Log truncated" in words(desk.get(f"/tx/{signatures[440]}"))


@pytest.mark.parametrize(
    "changes",
    [{"meta": None, "version": OMIT}, {"meta": OMIT}, {"meta.logMessages": 5, "meta.fee": 2**70}],
)
def test_odd_variants_still_have_a_page(store, desk, changes):
    store.commit([loose_delivery(7, edited(changes))])
    assert "1 variant" in words(desk.get(PAGE))
    store.commit([loose_delivery(8, RICH, "b")])
    assert "slot Conflict 7 8" in words(desk.get(PAGE))
    assert signature(RICH) in desk.get("/block/7").text


def test_a_huge_difference_makes_a_bounded_page(store, desk):
    for endpoint in "ab":
        logs = [f"{endpoint} {it % 300}" for it in range(50_000)]
        store.commit([loose_delivery(7, edited({"meta.logMessages": logs}), endpoint)])
    response = desk.get(PAGE)
    assert "The rest is in each variant's bytes" in words(response)
    assert len(response.content) < 1 << 20


def test_hunks_hold_both_sides_and_mark_only_what_differs():
    found = hunks([1, 2, 3, 4, 5], [1, 3, 4, 6, 5])
    assert [it for it in found if not it.same] == [(["2"], []), ([], ["6"])]
    assert "".join(line for it in found for line in it.incoming) == "13465"


def test_search_takes_what_people_paste(desk):
    for typed, path in [
        ("361,774,429", "/block/361774429"),
        (f" {signature(RICH)}\n", PAGE),
        (f"https://explorer.invalid{PAGE}?cluster=devnet", PAGE),
    ]:
        assert desk.get("/search", params={"q": typed}).headers["location"] == path


def test_bad_input_gets_a_page_that_names_the_cause(store, desk):
    for path, status, cause in [
        ("/search?q=fee", 400, "neither a signature nor a slot"),
        ("/tx/0OIl", 400, "is not a signature"),
        (PAGE, 404, "No such transaction is stored"),
        ("/cases?status=new", 400, "open, resolved or all"),
        ("/cases?range=9..1", 400, "reversed"),
        ("/cases?endpoint=%00", 400, "control characters"),
        (f"/cases?after=1.{'9' * 19}", 400, "first page"),
        ("/history?before=-1", 400, "first page"),
        ("/block/1?from=x", 400, "first page"),
        ("/nowhere", 404, "Not Found"),
    ]:
        response = desk.get(path)
        assert response.status_code == status and cause in words(response), path
    store.commit([loose_delivery(7, RICH), loose_delivery(7, edited({"meta.fee": 1}), "b")])
    form = {"choice": "keep", "revision": "1", "reason": "why"}
    for change, status, cause in [
        ({"reason": " "}, 400, "needs a reason"),
        ({"reason": "\0"}, 400, "name or reason"),
        ({"revision": ""}, 400, "lacks the case's revision"),
        ({"choice": "delete"}, 400, "Choose what to do"),
        ({"choice": "promote abcdef 7"}, 404, "No variant has the hash"),
        ({"choice": "merge"}, 409, "contradict each other on meta.fee"),
    ]:
        response = desk.post(PAGE, data=form | change)
        assert response.status_code == status and cause in words(response), change
    assert store.activity.totals().open_cases == 1
