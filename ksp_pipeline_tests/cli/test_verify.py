import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.simulator import Chain, FileChain, Provider, faults, rewrites, signature
from ksp_pipeline_tests.building import sql, true_bytes
from ksp_pipeline_tests.captures import BLOCK_FILES, needs_captures, real_block
from ksp_pipeline_tests.reading import fill


def true_digest(chain, first, last):
    entries = (
        slot.to_bytes(8, "big") + hashlib.sha256(payload).digest()
        for slot in range(first, last + 1)
        for payload in true_bytes(chain, slot, slot)
    )
    return hashlib.sha256(b"".join(entries)).hexdigest()


def test_a_sound_range_has_the_documented_digest_and_is_not_written_to(ksp, store, chain):
    fill(store, chain)
    changes = sql(store, "select count(*) from ksp.changes")
    report = ksp.json("verify", "100..140", "--signatures")
    assert report["digest"] == true_digest(chain, 100, 140)
    assert report["transactions"] == len(true_bytes(chain, 100, 140))
    counts = [report[it] for it in ("blocks", "skipped_slots", "single_witness_blocks")]
    assert counts == [37, 4, 37]
    assert (report["scope"], report["damage"], report["bad_signature_count"]) == ("all", [], 0)
    text = ksp("verify", "100..140").stdout
    assert text.startswith("Complete") and report["digest"] in text
    assert sql(store, "select count(*) from ksp.changes") == changes


def test_slots_that_were_never_asked_for_are_gaps(ksp, store, chain):
    assert ksp.json("verify", "0..4611686018427387904", status=3)["transactions"] == 0
    fill(store, chain)
    said = ksp("verify", "130..150", status=3).stdout
    assert "Never asked for in this scope: 141..150" in said
    assert "ksp repair" not in said
    assert "reversed" in ksp("verify", "9..1", status=2).stderr


def test_it_judges_the_scope_that_was_asked_for(ksp, provider):
    ksp("backfill", "100..130", "--no-votes", "--rpc", provider.url)
    filtered = ksp.json("verify", "100..130")
    assert filtered["scope"] == "no-votes"
    assert ksp.json("verify", "100..130", "--votes", status=3)["scope"] == "all"
    ksp("backfill", "100..130", "--rpc", provider.url)
    assert ksp.json("verify", "100..130")["digest"] != filtered["digest"]
    assert ksp.json("verify", "100..130", "--no-votes")["digest"] == filtered["digest"]


def test_worker_processes_give_the_same_digest(ksp, store):
    chain = Chain(seed=2, first_slot=0, tip=900, skipped=(), transactions_per_block=1)
    fill(store, chain, SlotRange(0, 900))
    ksp.environment["KSP_PROCESSES"] = "2"
    assert ksp.json("verify", "0..900", "--signatures")["digest"] == true_digest(chain, 0, 900)


def test_worker_processes_import_nothing_from_the_current_folder(ksp, store, tmp_path):
    chain = Chain(seed=2, first_slot=0, tip=300, skipped=(), transactions_per_block=1)
    fill(store, chain, SlotRange(0, 300))
    (tmp_path / "signal.py").write_text("raise SystemExit('a script of the user was run')")
    done = subprocess.run(
        [Path(sys.executable).with_name("ksp"), "verify", "0..300", "--signatures"],
        env=os.environ | ksp.environment | {"KSP_PROCESSES": "2"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "a script of the user" not in done.stderr


def test_against_adds_a_witness_from_signatures_alone(ksp, store, chain, provider):
    fill(store, chain)
    report = ksp.json("verify", "100..120", "--against", provider.url)
    assert report["single_witness_blocks"] == 0
    assert report["digest"] == true_digest(chain, 100, 120)
    calls = provider.calls("getBlock")
    assert {it.params[1]["transactionDetails"] for it in calls} == {"signatures"}
    # Slot 121 proves that 119 and 120 were skipped.
    assert sorted(it.params[0] for it in calls) == [it for it in range(100, 122) if chain.block(it)]
    assert "had sent 18 before" in ksp("verify", "100..120", "--against", provider.url).stdout
    assert len(provider.calls("getBlock")) == len(calls)


def test_a_witness_that_disagrees_opens_one_case(ksp, store, chain, provider):
    with Provider(chain) as short:
        short.rewrite(rewrites.too_few_transactions(at=1), on=[110])
        ksp("backfill", "100..130", "--rpc", short.url)
    for _ in range(2):
        report = ksp.json("verify", "100..130", "--against", provider.url, status=3)
        assert (report["open_cases"], report["gaps"]) == (1, [[110, 110]])
        assert report["against"][0]["disagreeing"] == [[110, 110]]
    ((hash_,),) = sql(store, "select hash from ksp.block_variants where not canonical")
    ksp("conflicts", "promote", 110, hash_)
    ksp("repair", "--rpc", provider.url)
    assert ksp.json("verify", "100..130")["digest"] == true_digest(chain, 100, 130)


def test_a_witness_that_does_not_answer_confirms_nothing(ksp, store, chain, provider):
    fill(store, chain)
    provider.script("getBlock", faults.RpcError(-32007), on=[111])
    text = ksp("verify", "100..140", "--against", provider.url, status=3).stdout
    assert "gave no block for: 111" in text and "single witness: 1." in text
    provider.down()
    assert provider.url not in ksp("verify", 111, "--against", provider.url, status=1).stderr
    with Provider(chain, genesis_hash="1" * 32) as other:
        assert "network" in ksp("verify", 111, "--against", other.url, status=2).stderr


def test_an_exception_is_reported(ksp, store, chain):
    chain.edit(112, lambda block: block.update(previousBlockhash="1" * 32))
    fill(store, chain)
    assert ksp.json("verify", "100..140", status=3)["chain_breaks"][0]["slot"] == 112
    ksp("conflicts", "except", 112)
    assert [it["slot"] for it in ksp.json("verify", "100..140")["exceptions"]] == [112]


def test_only_signatures_finds_a_forged_message(ksp, store, chain, provider):
    def forge(block):
        text = block["transactions"][2]["transaction"][0]
        at = len(text) // 2
        block["transactions"][2]["transaction"][0] = (
            text[:at] + ("A" if text[at] != "A" else "B") + text[at + 1 :]
        )

    with Provider(chain) as forger:
        forger.rewrite(forge, on=[110])
        ksp("backfill", "108..112", "--rpc", forger.url)
    assert ksp.json("verify", "108..112")["bad_signatures"] is None
    forged = signature(chain.block(110)["transactions"][2])
    report = ksp.json("verify", "108..112", "--signatures", status=1)
    assert report["bad_signatures"] == [{"slot": 110, "signature": forged}]
    ksp("backfill", 110, "--refetch", "--rpc", provider.url)
    assert ksp.json("verify", "108..112", "--signatures")["digest"] == true_digest(chain, 108, 112)


@needs_captures
@pytest.mark.parametrize("path", BLOCK_FILES, ids=lambda path: path.name)
def test_a_real_block_verifies_with_all_its_signatures(ksp, store, path):
    slot, block = real_block(path)
    chain = FileChain([path])
    with Provider(chain) as first, Provider(chain) as second:
        ksp("backfill", slot, "--rpc", first.url)
        report = ksp.json("verify", slot, "--signatures", "--against", second.url)
    assert (report["transactions"], report["damage"]) == (len(block["transactions"]), [])
    assert report["digest"] == true_digest(chain, slot, slot)
    assert report["single_witness_blocks"] == 0
