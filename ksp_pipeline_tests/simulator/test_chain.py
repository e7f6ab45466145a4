import hashlib
import subprocess
import sys
from itertools import pairwise

import orjson
import pytest
from solders.hash import Hash
from solders.instruction import Instruction
from solders.keypair import Keypair
from solders.litesvm import LiteSVM
from solders.pubkey import Pubkey
from solders.system_program import transfer
from solders.transaction import Transaction

from ksp_pipeline.simulator import Chain, FileChain, account_keys, accounts, is_vote, rewrites
from ksp_pipeline.simulator.shapes import decode, signature
from ksp_pipeline_tests.captures import BLOCK_FILES, needs_captures, real_block


@pytest.fixture(scope="module")
def transactions():
    return [transaction for _, _, transaction in Chain(tip=1049).transactions()]


def test_a_seed_gives_the_same_bytes_in_another_process_whatever_the_tip():
    program = (
        "import hashlib, orjson; from ksp_pipeline.simulator import Chain;"
        "print(hashlib.sha256(orjson.dumps(list(Chain(7, tip=9000).blocks(0, 1020)))).hexdigest())"
    )
    there = subprocess.check_output([sys.executable, "-c", program], text=True).strip()
    assert there == hashlib.sha256(orjson.dumps(list(Chain(7, tip=1020).blocks()))).hexdigest()
    assert Chain(7).block(1000) != Chain(8).block(1000)


@pytest.mark.parametrize(
    ("skips", "count"), [({"skip_rate": 0.2}, 240), ({"skipped": [1007]}, 299)]
)
def test_blocks_chain_across_skipped_slots(skips, count):
    blocks = list(Chain(tip=1299, transactions_per_block=0, **skips).blocks())
    assert len(blocks) == count
    for (slot, parent), (_, child) in pairwise(blocks):
        assert child["parentSlot"] == slot
        assert child["previousBlockhash"] == parent["blockhash"]
        assert child["blockHeight"] == parent["blockHeight"] + 1
        assert Hash.from_string(child["blockhash"]) != Hash.from_string(parent["blockhash"])


def test_the_tip_moves_by_hand_or_by_the_clock_and_is_never_a_skipped_slot(chain, monkeypatch):
    assert [chain.advance(), chain.advance(), chain.advance()] == [111, 111, 113]
    monkeypatch.setattr("time.monotonic", lambda: 50.0)
    chain.pace(4)
    monkeypatch.setattr("time.monotonic", lambda: 52.5)
    assert chain.tip == 123


def test_transactions_are_sound_signed_and_distinct(transactions):
    for transaction in transactions:
        decoded = decode(transaction)
        decoded.sanitize()
        assert all(decoded.verify_with_results())
        assert len(bytes(decoded)) <= 1232
        keys = account_keys(transaction)
        assert len(set(keys)) == len(keys) == len(transaction["meta"]["preBalances"])
    assert len(set(map(signature, transactions))) == len(transactions)


def test_transactions_have_the_size_and_variety_of_mainnet(transactions):
    assert 3500 < len(orjson.dumps(transactions)) / len(transactions) < 5000
    assert {each["version"] for each in transactions} == {"legacy", 0, 1}
    assert 0.3 < sum(map(is_vote, transactions)) / len(transactions) < 0.5
    assert len({str(each["meta"]["err"]) for each in transactions}) == 6
    assert any("returnData" in each["meta"] for each in transactions)
    matches = [each for each in transactions if accounts.LOADED_ONLY in account_keys(each)]
    static = {str(key) for each in matches for key in decode(each).message.account_keys}
    assert matches and accounts.LOADED_ONLY not in static


def test_only_an_edit_changes_the_chain(chain):
    chain.block(100)["transactions"].clear()
    chain.edit(100, lambda block: block["transactions"][0]["meta"].update(fee=2**64 - 1))
    assert chain.block(100)["transactions"][0]["meta"]["fee"] == 2**64 - 1
    assert chain.block(103) is None


@needs_captures
def test_a_file_chain_holds_the_captures():
    assert dict(FileChain(BLOCK_FILES).blocks()) == dict(map(real_block, BLOCK_FILES))


def really_logged(limit):
    machine, payer = LiteSVM().with_log_bytes_limit(limit), Keypair.from_seed(bytes(32))
    machine.airdrop(payer.pubkey(), 10**10)
    memo = Pubkey.from_string("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr")
    payee = Pubkey.from_string(accounts.BUSY)
    instructions = [
        Instruction(memo, "é".encode() * 100, []),
        transfer({"from_pubkey": payer.pubkey(), "to_pubkey": payee, "lamports": 10**9}),
    ]
    signed = Transaction.new_signed_with_payer(
        instructions, payer.pubkey(), [payer], machine.latest_blockhash()
    )
    return machine.send_transaction(signed).logs()


@pytest.mark.parametrize("limit", [0, 89, 90, 300, 400])
def test_the_log_limit_cuts_as_the_real_runtime_does(limit):
    transaction = {"meta": {"logMessages": really_logged(None)}}
    rewrites.log_limit(limit)({"transactions": [transaction]})
    assert transaction["meta"]["logMessages"] == really_logged(limit)
