from base64 import b64decode
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from solders.transaction import VersionedTransaction

from ksp_pipeline.errors import BadData, CorruptSegment
from ksp_pipeline.raw import wire
from ksp_pipeline.raw.canonical import canonicalize
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.segment import Members, pack
from ksp_pipeline.simulator import Chain, account_keys, accounts, is_vote
from ksp_pipeline_tests.captures import BLOCK_FILES, needs_captures, real_block

ENTRIES = Chain(seed=2, first_slot=10, skipped=(), transactions_per_block=300).block(10)[
    "transactions"
]
WIRES = [b64decode(entry["transaction"][0]) for entry in ENTRIES]


def agrees_with_solders(entries):
    for entry in entries:
        raw = b64decode(entry["transaction"][0])
        parsed = VersionedTransaction.from_bytes(raw)
        assert wire.signature(raw) == bytes(parsed.signatures[0])
        assert wire.account_keys(raw) == list(map(bytes, parsed.message.account_keys))
        assert wire.loads_addresses(raw) == bool(
            getattr(parsed.message, "address_table_lookups", ())
        )
        assert wire.is_vote(raw) == is_vote(entry)
        assert wire.verifies(raw)
    return True


def test_every_format_is_read_as_solders_reads_it():
    assert {entry["version"] for entry in ENTRIES} == {"legacy", 0, 1}
    assert agrees_with_solders(ENTRIES)


@needs_captures
def test_real_transactions_are_read_as_solders_reads_them():
    assert all(agrees_with_solders(real_block(path)[1]["transactions"]) for path in BLOCK_FILES)


@given(st.sampled_from(WIRES), st.integers(0, 1500), st.integers(0, 8), st.binary(max_size=4))
def test_a_damaged_transaction_never_verifies_or_crashes(raw, at, removed, inserted):
    damaged = raw[:at] + inserted + raw[at + removed :] if removed else raw[:at]
    with suppress(BadData):
        wire.signature(damaged)
        wire.is_vote(damaged)
        Scope(True, frozenset([accounts.RARE])).keeps(damaged, None)
    parsed = VersionedTransaction.from_bytes(raw)
    assert damaged == raw or len(parsed.signatures) > 1 or not wire.verifies(damaged)


@pytest.mark.parametrize("account", [accounts.BUSY, accounts.LOADED_ONLY])
def test_an_account_scope_matches_keys_and_not_log_text(account):
    scope = Scope.of(accounts=[account])
    kept = [
        scope.keeps(raw, it["meta"]["loadedAddresses"])
        for raw, it in zip(WIRES, ENTRIES, strict=True)
    ]
    assert kept == [account in account_keys(entry) for entry in ENTRIES]
    assert any(kept)


def test_a_transaction_whose_loaded_addresses_are_unrecorded_is_kept():
    scope = Scope.of(accounts=["1" * 31 + "2"])
    assert [scope.keeps(raw, None) for raw in WIRES] == list(map(wire.loads_addresses, WIRES))


def test_segments_give_back_their_members_and_notice_damage():
    transactions = [canonicalize(entry, index) for index, entry in enumerate(ENTRIES * 3)]
    segments = pack(transactions)
    assert len(segments) > 1
    stored = [(it.signatures, it.compressed(), it.digest) for it in segments]
    assert [it.payload for row in stored for it in Members(*row)] == [
        it.payload for it in transactions
    ]
    signatures, body, digest = stored[0]
    for damaged in [
        (signatures, body[:-9], digest),
        (signatures[::-1], body, digest),
        (signatures[64:], body, None),
    ]:
        with pytest.raises(CorruptSegment):
            list(Members(*damaged))
