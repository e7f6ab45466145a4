import io
import json
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ksp_pipeline.backfill import signatures
from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.wire import parse_signature, signature_text
from ksp_pipeline.simulator.accounts import BUSY

LISTED = A, B, C = [signature_text(Random(seed).randbytes(64)) for seed in range(3)]
TABLE = f"slot,signature,fee\n1,{A},5000\n2,{B},5000\n3,{C},5000\n"
ROWS = [{"signature": it, "slot": 1, "memo": None} for it in LISTED]
FORMS = {
    "plain": f"{A}\n{B}\n{C}\n",
    "typed": f"  {A} \n\n# the refund\n{B}\xa0\n\n{A}\n{C}",
    "one line": f"{A}, {B}; {C}",
    "a quote in a comment": f'# the "first\n{A}\n{B}\n{C}\n',
    "numbered": f"#,signature\n#1,{A}\n#2,{B}\n#N/A,{C}\n",
    "table": TABLE,
    "semicolons": TABLE.replace(",", ";"),
    "tabs": TABLE.replace(",", "\t"),
    "title": f"Signatures of May\nExported 2025-06-01\n,,\n{TABLE},,\n",
    "header repeated": f"signature\n{A}\nsignature\n{B}\n{C}\n",
    "quoted": f'"Tx Hash","note"\n"{A}","two\nlines"\n"{B}","a, b"\n"{C}",""\n',
    "other columns": "".join(f"{BUSY},{it},{'ab12' * 16}\n" for it in LISTED),
    "links": "".join(f"https://explorer.example.com/tx/{it}?cluster=devnet\n" for it in LISTED),
    "psql": f" signature | slot\n-----+-----\n {A} | 1\n {B} | 2\n {C} | 3\n(3 rows)\n",
    "json": json.dumps(LISTED),
    "json rows": json.dumps(ROWS, indent=2),
    "json lines": "\n".join(map(json.dumps, ROWS)),
    "json-rpc reply": json.dumps({"jsonrpc": "2.0", "result": ROWS, "id": 1}, indent=2),
}


def read(data):
    data = data.encode() if isinstance(data, str) else data
    return signatures.read_signatures(io.BytesIO(data), "list.csv").signatures


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_list_as_people_save_it_gives_the_same_signatures(form, encoding, newline):
    assert read(FORMS[form].replace("\n", newline).encode(encoding)) == LISTED


@pytest.mark.parametrize(
    ("text", "places"),
    [
        (f"{A}\nnonsense\n\n{B[:60]}\n{C}\n", ["line 2", "line 4"]),
        (f"{A[:60]}\n{B}\n", ["line 1"]),
        (f"{BUSY}\n{B}\n", ["line 1"]),
        (f"{A[:40]}0{A[41:]}\n{B}\n", ["line 1"]),
        (f"{A}, {B[:60]}, {C}\n", ["line 1"]),
        (f"slot,signature\n1,N/A\n2,{B}\n", ["line 2"]),
        (f"slot,signature\n1,{A}\n2,\n3,{C}\n", ["line 3"]),
        (json.dumps(["", A, "5.1E+87"], indent=2), ["item 1", "item 3"]),
    ],
)
def test_bad_lines_are_reported_by_number(text, places):
    with pytest.raises(UsageError) as caught:
        read(text)
    assert [it.split(":")[0].strip() for it in str(caught.value).splitlines()[1:]] == places


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "holds no signature"),
        (b"[]", "holds no signature"),
        (b"slot,signature\n", "holds no signature"),
        (b"PK\3\4" + bytes(100), "save it as CSV"),
        (f'{A}\n"{"x" * 200_000}', "line 2 has an open quote"),
        ("[" * 100_000, "holds no signature"),
        ("".join(f"{n}\n" for n in range(10_000)), "and more"),
    ],
    ids=lambda it: it[:12],
)
def test_a_file_that_is_no_list_names_the_cause(data, cause):
    with pytest.raises(UsageError, match=cause):
        read(data)


@pytest.mark.parametrize(("limit", "value"), [("LARGEST_LIST", 200), ("MOST_SIGNATURES", 2)])
def test_a_list_past_a_limit_is_refused(monkeypatch, limit, value):
    monkeypatch.setattr(signatures, limit, value)
    with pytest.raises(UsageError, match="split it"):
        read(FORMS["plain"])


@given(st.lists(st.binary(min_size=64, max_size=64), min_size=1, max_size=20), st.randoms())
def test_any_signatures_come_back_in_order_through_any_layout(raw, rng):
    texts = list(map(signature_text, raw))
    between = ["\n", "\r\n", "\n\n", ",", ";", "\t", " ", " | ", ",\n"]
    text = "".join(
        rng.choice(["{}", '"{}"', "'{}'"]).format(it) + rng.choice(between) for it in texts
    )
    assert read(text) == list(dict.fromkeys(texts))


def test_a_mutated_file_gives_signatures_that_it_holds_or_a_short_message():
    rng, refused = Random(1), 0
    for _ in range(3_000):
        data = bytearray(rng.choice(list(FORMS.values())).encode())
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([0, 1, 30])] = rng.choice(
                [rng.randbytes(rng.randint(1, 3)), b'"', b"\n", b"\0", b"\x1b[2J", b"[", b""]
            )
        try:
            found = read(bytes(data))
        except UsageError as error:
            refused += 1
            assert len(str(error)) < 2_000 and "\x1b" not in str(error)
        else:
            unquoted = data.replace(b'"', b"")
            assert all(parse_signature(it) and it.encode() in unquoted for it in found)
    assert 500 < refused < 2_900


def test_a_damaged_signature_is_never_dropped_in_silence():
    rng = Random(2)
    for _ in range(2_000):
        victim = rng.choice(LISTED)
        at = rng.randrange(len(victim))
        damaged = victim[:at] + rng.choice("0OIl_é") + victim[at + 1 :]
        form = rng.choice([it for it in FORMS.values() if it.count(victim) == 1])
        with pytest.raises(UsageError, match="not signatures"):
            read(form.replace(victim, damaged))
