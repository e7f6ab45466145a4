from itertools import product

import pytest
from solders.instruction import Instruction
from solders.keypair import Keypair
from solders.litesvm import LiteSVM
from solders.message import Message
from solders.pubkey import Pubkey
from solders.system_program import TransferParams, transfer
from solders.transaction import VersionedTransaction

from ksp_pipeline.raw.logs import MARKER, is_cut_from, may_share_a_source
from ksp_pipeline.simulator import rewrites
from ksp_pipeline_tests.captures import DATA, needs_captures, real_block

MEMO = Pubkey.from_string("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr")
FULL = "aaaa bbbbbb c d e ffffffffff"


def lines(text):
    return [MARKER if word == "M" else word for word in text.split()]


def executed(limit):
    """The logs of a long memo and a transfer, from a real runtime with this limit."""
    svm, payer = LiteSVM().with_log_bytes_limit(limit), Keypair.from_seed(bytes(32))
    svm.airdrop(payer.pubkey(), 10**10)
    pay = transfer(
        TransferParams(
            from_pubkey=payer.pubkey(), to_pubkey=Pubkey(bytes([2] * 32)), lamports=10**9
        )
    )
    instructions = [Instruction(MEMO, "é".encode() * 100, []), pay]
    message = Message.new_with_blockhash(instructions, payer.pubkey(), svm.latest_blockhash())
    return svm.send_transaction(VersionedTransaction(message, [payer])).logs()


def collected(full, limit):
    block = {"transactions": [{"meta": {"logMessages": list(full)}}]}
    rewrites.log_limit(limit)(block)
    return tuple(block["transactions"][0]["meta"]["logMessages"])


def test_logs_that_a_real_runtime_truncated():
    full, cut = executed(None), {limit: executed(limit) for limit in (0, 120, 200, 250, 300, 400)}
    assert all(is_cut_from(it, full) and not is_cut_from(full, it) for it in cut.values())
    assert cut[300][-1] != MARKER
    assert is_cut_from(cut[200], cut[300]) and is_cut_from(cut[120], cut[400])
    assert not is_cut_from(cut[300], cut[400]) and not is_cut_from(cut[400], cut[300])
    assert may_share_a_source(cut[300], cut[400])


@pytest.mark.parametrize(
    ("lesser", "fuller", "expected"),
    [
        ("aaaa M c", FULL, True),
        ("aaaa M c d", FULL, True),
        ("aaaa bbbbbb c d e M", FULL, True),
        ("M", FULL, True),
        ("aaaa M zz", FULL, False),
        ("aaaa M d", FULL, False),
        ("aaaa bbbbbb", FULL, False),
        ("aaaa M M", FULL, False),
        ("aaaa M c d e", "aaaa bbbbbb M", False),
        ("aaaa bbbbbb M", "aaaa M c d e", False),
        ("aaaa M bbb", "aaaa M c d", False),
        ("M", "", False),
    ],
)
def test_the_cases_that_naive_rules_get_wrong(lesser, fuller, expected):
    assert is_cut_from(lines(lesser), lines(fuller)) is expected


def test_a_truncation_is_accepted_exactly_when_some_limit_gives_it():
    lists = [it for size in range(5) for it in product(["a", "b", "é", "dddd"], repeat=size)]
    cuts = {full: {collected(full, limit) for limit in range(18)} - {full} for full in lists}
    every_cut = set().union(*cuts.values())
    for full in lists:
        assert {it for it in every_cut if is_cut_from(list(it), list(full))} == cuts[full]


@needs_captures
def test_real_logs_go_on_after_the_marker():
    _, block = real_block(DATA / "blocks/mainnet-254170887.json.zst")
    real = block["transactions"][440]["meta"]["logMessages"]
    marker = real.index(MARKER)
    assert real[marker + 1 :]
    assert is_cut_from(real, [*real[:marker], "x" * 1000, *real[marker + 1 :], "y" * 1000])
    assert is_cut_from(real[: marker + 1], real)
