import hashlib
import json
from base64 import b64decode, b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from solders.account_decoder import UiTokenAmount

from ksp_pipeline.errors import BadData
from ksp_pipeline.raw.canonical import canonicalize, payload, split
from ksp_pipeline.raw.jsontext import dumps, loads
from ksp_pipeline.raw.results import read_block, read_transaction, read_witness, split_fields
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.wire import signature, verifies
from ksp_pipeline.simulator import Chain
from ksp_pipeline_tests.captures import BLOCK_FILES, DATA, needs_captures, real_block
from ksp_pipeline_tests.reference import block_bytes, canonical_bytes

GOLDEN = (
    b'{"transaction":["AQID","base64"],"meta":{"a":{"x":null,"y":true},"z":1},'
    b'"version":"legacy","transactionIndex":7}'
)
BLOCK = Chain(seed=3, first_slot=10, skipped=()).block(10)
ENTRY = BLOCK["transactions"][0]

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)


def test_the_golden_vector():
    entry = {
        "version": "legacy",
        "meta": {"z": 1, "a": {"y": True, "x": None}},
        "transaction": ["AQID", "base64"],
    }
    assert payload(*split(entry, 7)[:2]) == canonical_bytes(entry, 7) == GOLDEN
    assert len(GOLDEN) == 112
    assert (
        hashlib.sha256(GOLDEN).hexdigest()
        == "220792d2b15d262fda242cb220774ee9ddeffebf04dcfadabcf8ef76a9b1a7c3"
    )


@given(
    st.fixed_dictionaries(
        {"transaction": st.just(ENTRY["transaction"])},
        optional={
            "meta": st.none()
            | st.dictionaries(st.sampled_from(["fee", "err"]) | st.text(), VALUES, max_size=4),
            "version": st.sampled_from([None, "legacy", 0, 1, 255]),
            "transactionIndex": st.none() | st.integers(0, 2**32 - 1),
        },
    ),
    st.sampled_from([{}, {"indent": 1}, {"ensure_ascii": False}]),
)
def test_any_spelling_gives_the_reference_bytes(entry, spelling):
    text = json.dumps(entry, **spelling).encode()
    assert canonicalize(loads(text)).payload == canonical_bytes(entry)


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("1e16", "1e+16"),
        ("1e15", "1000000000000000.0"),
        ("1e-5", "0.00001"),
        ("0.000001", "1e-6"),
        ("1.50", "1.5"),
        ("1", "1"),
        ("9007199254740993", "9007199254740993"),
        ("18446744073709551615", "18446744073709551615"),
        ("18446744073709551617", "18446744073709551617"),
        ('"\\u0000\\u001F\\/\\u00e9"', '"\\u0000\\u001f/é"'),
    ],
)
def test_values_print_as_frozen(text, printed):
    assert dumps(loads(text.encode())).decode() == printed


@given(st.floats(min_value=0, allow_infinity=False))
def test_doubles_print_as_agaves_own_library_does(value):
    assert f'"uiAmount":{dumps(value).decode()},' in UiTokenAmount(value, 0, "0", "0").to_json()


@needs_captures
@pytest.mark.parametrize("path", BLOCK_FILES, ids=lambda path: path.name)
def test_real_blocks_give_the_reference_bytes(path):
    slot, block = real_block(path)
    fields = split_fields(json.dumps(block).encode())
    header, transactions = read_block(slot, fields, ALL)
    assert [it.payload for it in transactions] == block_bytes(block)
    assert all(verifies(it.wire) for it in transactions)
    assert read_witness(slot, fields) == header


@needs_captures
def test_a_real_v1_transaction():
    result = json.loads((DATA / "transactions/mainnet-467421524-v1.json").read_text())
    slot, _, transaction = read_transaction(result, signature(b64decode(result["transaction"][0])))
    assert (slot, transaction.version, transaction.index) == (
        467421524,
        1,
        result["transactionIndex"],
    )
    assert transaction.payload == canonical_bytes(result)
    assert verifies(transaction.wire)
    with pytest.raises(BadData, match="another transaction"):
        read_transaction(result, bytes(64))


@pytest.mark.parametrize(
    "change",
    [
        {"transaction": "AQID"},
        {"transaction": {"message": {}, "signatures": []}},
        {"transaction": [ENTRY["transaction"][0], "base58"]},
        {"transaction": ["AQ!D", "base64"]},
        {"transaction": [b64encode(b"\x01" * 100).decode()[:-3] + "R==", "base64"]},
        {"transaction": [b64encode(b"\x82" * 200).decode(), "base64"]},
        *({"version": version} for version in (True, 0.0, 256, "0", [])),
        *({"transactionIndex": index} for index in (-1, 2**32, "1", True)),
        {"meta": []},
    ],
)
def test_a_malformed_transaction_is_refused(change):
    with pytest.raises(BadData):
        canonicalize(ENTRY | change)


@pytest.mark.parametrize("depth", [300, 100_000])
def test_deep_nesting_is_refused(depth):
    text = json.dumps(BLOCK).replace('"fee":', f'"deep":{"[" * depth}{"]" * depth},"fee":', 1)
    with pytest.raises(BadData, match="nested"):
        read_block(10, split_fields(text.encode()), ALL)


@given(st.sampled_from([*BLOCK, "signatures"]), VALUES)
def test_a_block_with_any_field_replaced_is_read_or_refused(key, value):
    try:
        block, transactions = read_block(
            10, split_fields(json.dumps(BLOCK | {key: value}).encode()), ALL
        )
    except BadData:
        return
    assert block.transaction_count == len(transactions)
    assert 0 <= block.header.parent_slot < 10


def test_a_block_that_repeats_a_transaction_is_refused():
    with pytest.raises(BadData, match="twice"):
        read_block(10, split_fields(dumps(BLOCK | {"transactions": [ENTRY, ENTRY]})), ALL)
