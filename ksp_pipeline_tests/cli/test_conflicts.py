import copy
import hashlib
import json

import pytest

from ksp_pipeline.simulator import Provider, rewrites, signature
from ksp_pipeline_tests.building import (
    acquire,
    block_delivery,
    loose_delivery,
    stored_bytes,
    true_bytes,
)
from ksp_pipeline_tests.reference import canonical_bytes


@pytest.fixture
def differing(store, chain, provider):
    """Endpoint b differs from a in the fee of all 12 transactions of slots 100 and 101."""
    with Provider(chain) as other:
        other.rewrite(rewrites.changed_fee())
        acquire(store, [provider, other], 100, 101, witnesses=2)
    return chain.block(100)["transactions"][0]


def test_a_to_b_to_a_restores_the_exact_bytes(ksp, differing):
    name, original = signature(differing), canonical_bytes(differing, 0)
    a, b = json.loads(ksp("tx", name, "--variants").stdout)
    assert (a["hash"], a["canonical"], a["synthetic"]) == (
        hashlib.sha256(original).hexdigest(),
        True,
        False,
    )
    assert [it["endpoint"] for it in a["observations"] + b["observations"]] == ["a", "b"]

    shown = ksp("conflicts", "show", name).stdout
    fee = differing["meta"]["fee"]
    for expected in (
        "Conflict on meta.fee",
        f"- {fee}",
        f"+ {fee + 1}",
        "sent by b",
        "signature verifies",
    ):
        assert expected in shown

    ksp("conflicts", "promote", name, b["hash"][:8], "--reason", "b is right", "--revision", 1)
    assert json.loads(ksp("tx", name).stdout)["meta"]["fee"] == fee + 1
    assert ksp("tx", name, "--variant", a["hash"]).stdout.encode() == original + b"\n"
    assert "has changed" in ksp("conflicts", "keep", name, "--revision", 1, status=1).stderr
    ksp("conflicts", "restore", name, "--by", "operator")
    assert ksp("tx", name).stdout.encode() == original + b"\n"

    assert "contradict each other on meta.fee" in ksp("conflicts", "merge", name, status=1).stderr
    assert "The case is open" in ksp("conflicts", "reopen", name).stdout
    history = ksp.json("conflicts", "show", name)["history"]
    assert [it["action"] for it in history] == ["opened", "promote", "restore", "reopen"]
    assert (history[1]["reason"], history[2]["actor"]) == ("b is right", "operator")
    status = ksp.json("status")
    assert (status["unresolved_content_conflict_count"], status["canonical_promotion_count"]) == (
        12,
        2,
    )
    assert (status["acquisition_complete"], status["canonical_complete"]) == (True, False)


def test_cases_are_filtered_and_decided_in_bulk_after_a_preview(ksp, store, differing):
    assert signature(differing) in ksp("conflicts", "list").stdout
    assert (
        len(ksp.json("conflicts", "list", "--field", "fee", "--endpoint", "b", "--range", 101)) == 6
    )
    assert ksp.json("conflicts", "list", "--field", "logMessages") == []
    decide = ("conflicts", "bulk", "prefer", "--endpoint", "b", "--range", 100)
    assert "Nothing was changed" in ksp(*decide).stderr
    assert store.activity.totals().open_cases == 12
    assert "Decided 6 cases" in ksp(*decide, "--yes").stdout
    assert (
        "Left 6 open: cannot merge" in ksp("conflicts", "bulk", "merge", "--yes", status=1).stdout
    )
    assert (
        "settled 6 open cases"
        in ksp("conflicts", "stand", "fee", "--prefer", "a", "--over", "b").stdout
    )
    assert ksp.json("conflicts", "standing")[0]["field"] == "meta.fee"
    ksp("conflicts", "revoke", 1)
    assert store.cases.standing() == []
    assert "overruled" in ksp("conflicts", "history", "--range", 101).stdout
    assert store.activity.totals().open_cases == 0


def test_a_block_is_decided_by_its_slot(ksp, store, chain):
    short = copy.deepcopy(chain.block(100))
    del short["transactions"][0]
    store.commit([block_delivery(100, short, "a"), block_delivery(100, chain.block(100), "b")])
    assert "block.signatures" in ksp("conflicts", "show", 100).stdout
    ksp("conflicts", "promote", 100, ksp.json("conflicts", "show", 100)["variants"][1]["hash"])
    assert stored_bytes(store) == true_bytes(chain, 100, 100)
    assert "no chain break" in ksp("conflicts", "except", 100, status=1).stderr


def test_log_text_cannot_steer_the_terminal(ksp, store, chain):
    entry = chain.block(100)["transactions"][0]
    hostile = copy.deepcopy(entry)
    hostile["meta"] |= {"logMessages": ["\x1b[2J\x9b31m\u202e\0[red]"], "\x1b]0;key\x07": 1}
    store.commit([loose_delivery(100, entry), loose_delivery(100, hostile, "b")])
    shown = ksp("conflicts", "show", signature(entry)).stdout + ksp("conflicts", "list").stdout
    assert r"\u001b[2J\u009b31m\u202e\u0000[red]" in shown
    assert shown.replace("\n", "").isprintable()
