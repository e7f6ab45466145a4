"""The pages as an operator meets them, in Chromium."""

import copy
from urllib.parse import urlsplit

import pytest

from ksp_pipeline.raw.wire import parse_signature
from ksp_pipeline.simulator import signature
from ksp_pipeline_tests.building import block_delivery, loose_delivery
from ksp_pipeline_tests.desk.serving import serving
from ksp_pipeline_tests.editing import OMIT, RICH, edited
from ksp_pipeline_tests.reading import fill

TEXT = signature(RICH)
SIGNATURE = parse_signature(TEXT)


def deliver(store, *copies):
    """One copy of a transaction from each of the endpoints a, b and c."""
    for endpoint, changes in zip("abc", copies, strict=False):
        store.commit([loose_delivery(7, edited(changes), endpoint)])


def decide(page, choice, reason="because"):
    page.get_by_role("radio", name=choice).check()
    page.get_by_label("Reason", exact=True).fill(reason)
    with page.expect_navigation() as navigation:
        page.get_by_role("button", name="Record the decision").click()
    return navigation.value.status


def canonical(store):
    return store.reads.transaction(SIGNATURE).content.payload


def test_a_case_is_found_and_decided_by_keyboard_alone(store, desk, page):
    deliver(store, {}, {"meta.fee": 5001})

    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus-visible").count():
                return
        pytest.fail(f"Tab never reaches {selector}")

    def enter():
        with page.expect_navigation():
            page.keyboard.press("Enter")

    page.goto(desk.root)
    for link in ("nav a[href='/cases']", f"a[href='/tx/{TEXT}']"):
        tab_to(link)
        enter()
    assert page.locator(".diff td").all_inner_texts() == ["5000", "5001"]
    tab_to("[name=choice]")
    page.keyboard.press("ArrowDown")
    for name, text in (("reason", "b agrees with the balances"), ("actor", "Zoë")):
        tab_to(f"[name={name}]")
        page.keyboard.type(text)
    enter()
    assert "the case is resolved" in page.get_by_role("status").inner_text()
    assert b'"fee":5001' in canonical(store)
    last = store.cases.history_of(SIGNATURE)[-1]
    assert (last.action, last.actor, last.reason) == (
        "promote",
        "Zoë",
        "b agrees with the balances",
    )
    assert page.get_by_label("Your name").input_value() == "Zoë"


def test_merge_restore_reopen_and_keep(store, desk, page):
    deliver(store, {"meta.costUnits": OMIT}, {"meta.rewards": None}, {"meta.fee": 1})
    first = canonical(store)
    page.goto(f"{desk.root}/tx/{TEXT}")
    # The third copy contradicts the others, so the merge leaves it out.
    assert "meta.costUnits" in page.locator(".choice", has_text="Merge A and B").inner_text()
    decide(page, "Merge A and B")
    assert canonical(store) == loose_delivery(7, RICH).transactions[0].payload
    assert "synthetic" in page.get_by_label("Variant A").inner_text()
    for choice in ("Restore", "Reopen", "Keep A"):
        assert decide(page, choice) == 200
    assert canonical(store) == first
    page.goto(f"{desk.root}/history")
    page.get_by_role("combobox").select_option("operators")
    with page.expect_navigation():
        page.get_by_role("button", name="Filter").click()
    actions = page.get_by_label("History", exact=True).locator(".tag").all_inner_texts()
    assert actions == ["keep", "reopen", "restore", "merge"]


def test_a_stale_decision_is_refused_and_can_be_made_again(store, desk, page):
    deliver(store, {}, {"meta.fee": 1})
    page.goto(f"{desk.root}/tx/{TEXT}")
    store.commit([loose_delivery(7, edited({"meta.fee": 2}), "c")])
    assert decide(page, "Keep A", "a long reason") == 409
    assert "Nothing was changed. The case has changed" in page.get_by_role("alert").inner_text()
    assert store.cases.of(SIGNATURE).open
    assert page.get_by_label("Variant C").is_visible()
    assert page.get_by_label("Reason", exact=True).input_value() == "a long reason"
    assert decide(page, "Keep A") == 200
    assert not store.cases.of(SIGNATURE).open


def test_a_block_is_searched_for_and_decided(store, chain, desk, page):
    whole = chain.block(110)
    short = copy.deepcopy(whole)
    dropped = signature(short["transactions"].pop())
    store.commit([block_delivery(110, short, "a"), block_delivery(110, whole, "b")])
    page.goto(desk.root)
    page.get_by_role("searchbox").fill(" 110 ")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    only = page.locator(".only", has_text="1 transaction only in B")
    assert only.get_by_role("link").get_attribute("href") == f"/tx/{dropped}"
    decide(page, "Promote B")
    assert page.get_by_label("Transactions", exact=True).locator("tbody tr").count() == 6


def test_chain_text_stays_text_and_numbers_stay_exact(store, desk, page):
    markup = '</li><img src="/x" onerror="alert(1)"><b id="x">&amp;'
    logs = [markup, "a\0b", "pay \u202eecila\u2066 \x1b[2J", "two\nlines"]
    hostile = {"meta.logMessages": logs, "meta.fee": 2**53 + 1, f"meta.{markup}": markup}
    deliver(store, hostile, {"meta.fee": 2**64 - 1})
    page.goto(f"{desk.root}/tx/{TEXT}")
    decide(page, "Keep A", f"\u202e{markup}")
    assert page.locator(".logs li").all_text_contents() == [
        markup,
        r"a\u0000b",
        r"pay \u202eecila\u2066 \u001b[2J",
        "two\nlines",
    ]
    text = page.text_content("main")
    for number in (2**53 + 1, 2**64 - 1):
        assert str(number) in text and f"{number:,}" in text
    link = page.get_by_role("link", name="bytes of A").get_attribute("href")
    assert desk.get(link).content == canonical(store)
    for path in (f"/tx/{TEXT}", "/history", "/cases?status=all", f"/search?q={markup}"):
        page.goto(desk.root + path)
        assert not page.locator("main img, #x").count()
        assert not set(page.content()) & set("\0\u202e\u2066\x1b")


def test_every_page_fits_loads_nothing_foreign_and_has_a_dark_theme(store, chain, desk, page):
    fill(store, chain, without={110})
    deliver(store, {}, {"meta.fee": 1})
    problems, hosts = [], set()
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
    page.set_viewport_size({"width": 390, "height": 800})
    for path in ("/", "/cases", "/history", f"/tx/{TEXT}", "/block/107", "/block/105"):
        assert page.goto(desk.root + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path
        assert (page.locator("script").count(), page.locator("h1").count()) == (0, 1)
    assert (problems, hosts) == ([], {urlsplit(desk.root).netloc})

    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        return page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")

    assert brightness("dark") < 50 < 200 < brightness("light")


def test_a_form_on_another_origin_decides_nothing(store, desk, page):
    deliver(store, {}, {"meta.fee": 1})
    with serving(store) as other, page.context.browser.new_context(bypass_csp=True) as context:
        foreign = context.new_page()
        foreign.goto(f"{other.root}/tx/{TEXT}")
        foreign.locator(".decide").evaluate(
            "(form, action) => form.action = action", f"{desk.root}/tx/{TEXT}"
        )
        assert decide(foreign, "Keep A") == 403
    assert store.cases.of(SIGNATURE).open
