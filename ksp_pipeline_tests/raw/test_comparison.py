import pytest

from ksp_pipeline.errors import DecisionRefused
from ksp_pipeline.raw.canonical import OMITTED, canonicalize
from ksp_pipeline.raw.comparison import Comparison, compare, field_name, merge
from ksp_pipeline.raw.logs import MARKER
from ksp_pipeline.raw.rules import Relation
from ksp_pipeline_tests.editing import LOGS, OMIT, edited

ZERO, THREE = (f"meta.postTokenBalances.{at}.uiTokenAmount.uiAmount" for at in (0, 1))
RECORDABLE = [
    "meta",
    "version",
    "transactionIndex",
    *(f"meta.{it}" for it in ("logMessages", "innerInstructions", "preTokenBalances", "rewards")),
    *(f"meta.{it}" for it in ("costUnits", "computeUnitsConsumed", "loadedAddresses")),
    "meta.innerInstructions.0.instructions.0.stackHeight",
    "meta.postTokenBalances.0.owner",
    "meta.postTokenBalances.1.programId",
    "meta.rewards.0.commissionBps",
]
BARE = dict.fromkeys(
    ["meta.err.InstructionError.1", "meta.status.Err.InstructionError.1"], "BorshIoError"
)


def variant(changes):
    return canonicalize(edited(changes))


def relations(one, other):
    one, other = variant(one), variant(other)
    return compare(one, other).relation, compare(other, one).relation


@pytest.mark.parametrize(
    ("lesser", "fuller"),
    [
        *(({path: None}, {}) for path in RECORDABLE),
        *(({path: OMIT}, {path: None}) for path in RECORDABLE),
        ({"meta.logMessages": ["aaaa", MARKER, "c"]}, {}),
        ({"meta.logMessages": None}, {"meta.logMessages": [MARKER]}),
        ({"meta.logMessages": None, "meta.returnData": OMIT}, {}),
        ({"meta.logMessages": None, "meta.returnData": OMIT}, {"meta.logMessages": None}),
        (BARE, {}),
        ({ZERO: 0}, {ZERO: 0.0}),
        ({ZERO: 0.0}, {}),
        ({THREE: 3}, {}),
    ],
)
def test_what_is_less_complete(lesser, fuller):
    assert relations(lesser, fuller) == (Relation.MORE, Relation.LESS)


@pytest.mark.parametrize(
    "changes",
    [
        {"meta.fee": 5001},
        {"meta.fee": 5000.0},
        {"meta.fee": None},
        {"meta.preBalances.0": True},
        {"meta.preBalances.1": 2**64 - 2},
        {"meta.costUnits": 8},
        {"meta.err": None},
        {"meta.unknown": 1},
        {"meta.returnData": OMIT},
        {"meta.innerInstructions": []},
        {"meta.logMessages": []},
        {"meta.logMessages": LOGS[:2]},
        {"meta.logMessages": ["aaaa", MARKER, "d"]},
        {"meta.logMessages": [1]},
        {"meta.err.InstructionError.1": {"BorshIoError": "Other"}},
        {"meta.err.InstructionError": [1, "BorshIoError"]},
        {"meta.rewards.0.lamports": 2},
        {"transactionIndex": 1},
        {"version": 0},
        *({THREE: value} for value in (None, 4, 0.0, "3", True, OMIT)),
        *({ZERO: value} for value in (1, False, [], OMIT)),
    ],
)
def test_every_other_difference_is_a_conflict(changes):
    assert relations({}, changes) == (Relation.CONFLICT, Relation.CONFLICT)


def test_each_lacking_something_is_incomparable():
    cut = [["aaaa", MARKER, "c", "d", "e"], ["aaaa", "bbbbbb", MARKER]]
    for one, other in [
        ({"meta.costUnits": OMIT}, {"meta.logMessages": None}),
        ({"meta.logMessages": cut[0]}, {"meta.logMessages": cut[1]}),
    ]:
        assert relations(one, other) == (Relation.INCOMPARABLE, Relation.INCOMPARABLE)
    assert (
        relations({"meta.logMessages": cut[0]}, {"meta.logMessages": ["zzzz", MARKER]})[0]
        is Relation.CONFLICT
    )


def test_the_diff_is_by_path():
    incoming = variant({"meta.postTokenBalances.1.owner": OMIT, "meta.fee": 1})
    assert [
        (it.path, it.field, it.relation, it.held, it.incoming)
        for it in compare(variant({}), incoming, (7, 8)).differences
    ] == [
        ("slot", "slot", Relation.CONFLICT, 7, 8),
        ("meta.fee", "meta.fee", Relation.CONFLICT, 5000, 1),
        (
            "meta.postTokenBalances[1].owner",
            "meta.postTokenBalances[].owner",
            Relation.LESS,
            "o",
            OMITTED,
        ),
    ]
    assert compare(incoming, incoming) == Comparison(Relation.EXACT, [])


@pytest.mark.parametrize("inside", [{"a": 0, "innerInstructions": []}, ',"innerInstructions":'])
def test_a_field_that_repeats_the_name_of_another_hides_no_difference(inside):
    held, incoming = (variant({"meta.a": [fee, inside]}) for fee in (1, 2))
    assert [it.path for it in compare(held, incoming).differences] == ["meta.a[0]"]


def test_a_merge_takes_the_fullest_of_every_field():
    parts = [
        {"meta.costUnits": OMIT, ZERO: 0},
        {"meta.logMessages": None, "meta.returnData": OMIT, **BARE},
        {"meta": None},
    ]
    for order in (parts, parts[::-1]):
        assert merge([(1, variant(it)) for it in order]) == variant({})


def test_a_merge_refuses_a_contradiction_and_names_the_field():
    with pytest.raises(DecisionRefused, match=r"meta\.rewards\[0\]\.lamports"):
        merge(
            [
                (1, variant({"meta": None})),
                (1, variant({})),
                (1, variant({"meta.rewards.0.lamports": 2})),
            ]
        )


def test_a_field_may_be_typed_loosely():
    assert field_name("fee") == field_name("$.meta.fee") == "meta.fee"
    assert field_name("rewards[3].lamports") == "meta.rewards[].lamports"
    assert field_name("block.blockTime") == "block.blockTime"
