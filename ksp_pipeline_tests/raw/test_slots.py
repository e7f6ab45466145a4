import pytest
from hypothesis import given
from hypothesis import strategies as st

from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.slots import MAX_SLOT, parse_range, union


def parse(text, network="mainnet"):
    return parse_range(text, network, lambda: 1000)


@pytest.mark.parametrize(
    ("text", "slots"),
    [
        ("5..9", (5, 9)),
        (" 5 .. 9 ", (5, 9)),
        ("0", (0, 0)),
        ("361_774_429", (361774429, 361774429)),
        ("last:10", (991, 1000)),
        ("LAST:5000", (0, 1000)),
        ("epoch:1035", (447_120_000, 447_551_999)),
    ],
)
def test_ranges(text, slots):
    assert parse(text) == slots


def test_testnet_has_warm_up_epochs():
    assert parse("epoch:1", "testnet") == (32, 95)
    assert parse("epoch:14", "testnet") == (524_256, 956_255)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("9..5", "reversed"), ("last:0", "no slot"), ("9" * 20, "too large")]
    + [(text, "not a range") for text in ("", "5..", "-1", "5-9", "1,000", "1.5", "٣")],
)
def test_a_bad_range_names_its_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse(text)


@given(st.lists(st.sampled_from([*"019._:- \n", "..", "last", "epoch", "9" * 18])).map("".join))
def test_any_text_is_a_sound_range_or_refused(text):
    try:
        first, last = parse(text)
    except UsageError:
        return
    assert 0 <= first <= last <= MAX_SLOT


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30))))
def test_a_union_holds_the_same_slots_in_the_fewest_ranges(ranges):
    joined = union(ranges)
    slots = sorted({slot for first, last in ranges for slot in range(first, last + 1)})
    assert [slot for run in joined for slot in run.slots] == slots
    assert len(joined) == sum(slot - 1 not in slots for slot in slots)
