import json
import subprocess
import sys

import pytest

import ksp_pipeline
from ksp_pipeline import Incomplete, NotFound, UsageError, api, open_archive
from ksp_pipeline.simulator import accounts, is_vote, signature
from ksp_pipeline.simulator.shapes import decode
from ksp_pipeline_tests.building import loose_delivery, sql, true_bytes
from ksp_pipeline_tests.reading import SLOTS, entries, fill, mentioning, promote, snippet

PUBLIC = {
    "Archive": {"changes", "close", "coverage", "network", "scan", "transaction"},
    "Scan": {"frames", "holes", "to_arrow", "to_pandas"},
    "Transaction": {"to_dict", "to_solders"},
}
OTHERS = "Change Holes Incomplete KspError NotFound SlotRange UsageError Verdict open_archive"


@pytest.fixture
def archive(store, monkeypatch):
    monkeypatch.setenv("KSP_DATABASE_URL", store.url)
    with open_archive() as archive:
        yield archive


def test_the_public_names():
    assert dir(ksp_pipeline) == api.__all__ == sorted([*PUBLIC, *OTHERS.split()])
    for name, members in PUBLIC.items():
        assert {it for it in dir(getattr(ksp_pipeline, name)) if it[0] != "_"} == members


def test_importing_the_package_imports_nothing():
    code = "import sys; had = {*sys.modules}; import ksp_pipeline; print({*sys.modules} - had)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'ksp_pipeline'}\n"


def test_the_documented_example(archive, store, chain):
    fill(store, chain)
    names = {}
    exec(snippet("python", "open_archive"), names)
    assert names["fee"] == chain.block(131)["transactions"][0]["meta"]["fee"]
    assert names["mentions"] == len(mentioning(chain, str(names["payer"])))


def test_a_transaction_in_each_form(archive, store, chain):
    fill(store, chain)
    entry = entries(chain)[0]
    key = decode(entry).signatures[0]
    for given in (key, str(key), bytes(key)):
        found = archive.transaction(given)
        assert (found.signature, found.slot) == (signature(entry), 100)
    assert found.block_time == chain.block(100)["blockTime"]
    assert found.payload == true_bytes(chain, 100, 100)[0]
    assert (found.to_dict(), found.to_solders()) == (json.loads(found.payload), decode(entry))
    with pytest.raises(NotFound):
        archive.transaction(bytes(64))
    with pytest.raises(UsageError):
        archive.transaction("nonsense")


def test_nul_and_large_integers_come_back_exactly(archive, store, chain, ksp):
    awkward = {"logMessages": ["a\0b"], "fee": 2**64 - 1, "preBalances": [2**53 + 1]}
    chain.edit(100, lambda block: block["transactions"][0]["meta"].update(awkward))
    fill(store, chain)
    name, true = signature(entries(chain)[0]), true_bytes(chain, 100, 100)[0]
    assert archive.transaction(name).to_dict()["meta"].items() >= awkward.items()
    row = archive.scan(100).to_pandas().iloc[0]
    assert [row.logs, row.fee, row.pre_balances] == list(awkward.values())
    assert ksp("tx", name).stdout.encode() == true + b"\n"
    assert ksp("export", 100).stdout.encode().startswith(true + b"\n")


def test_scans(archive, store, chain):
    fill(store, chain)
    for slots in ("100..110", (100, 110), range(100, 111)):
        assert archive.scan(slots).to_arrow()["payload"].to_pylist() == true_bytes(chain, 100, 110)
    frame = archive.scan(address=accounts.LOADED_ONLY).to_pandas()
    assert list(frame.signature) == mentioning(chain, accounts.LOADED_ONLY)
    frames = archive.scan(no_votes=True, columns=["slot"]).frames()
    assert sum(map(len, frames)) == sum(not is_vote(it) for it in entries(chain))
    assert archive.scan(105, columns=["fee"]).to_pandas().shape == (0, 1)
    for bad in ({"slots": (9, 1)}, {"columns": ["fees"]}, {"address": "x"}, {"address": []}):
        with pytest.raises(UsageError):
            archive.scan(**bad)


def test_a_scan_is_never_silently_partial(archive, store, chain):
    fill(store, chain, without={130})
    with pytest.raises(Incomplete, match="Gaps: 130"):
        archive.scan(SLOTS)
    scan = archive.scan(SLOTS, partial=True)
    assert (len(scan.to_arrow()), scan.holes.gaps) == (len(entries(chain)) - 6, [(130, 130)])
    assert archive.coverage(SLOTS).gaps == [(130, 130)]
    begun = archive.scan("100..120")
    sql(store, "delete from ksp_store.segment where slot = 110")
    with pytest.raises(Incomplete) as raised:
        begun.to_arrow()
    assert raised.value.holes.short == [(110, 110)]


def test_loose_transactions_are_scanned_but_prove_nothing(archive, store, chain):
    store.commit([loose_delivery(7, entries(chain)[0])])
    with pytest.raises(Incomplete):
        archive.scan()
    assert archive.scan(partial=True).to_arrow()["slot"].to_pylist() == [7]


def test_the_change_feed_resumes(archive, store, chain):
    fill(store, chain)
    *_, last = archive.changes()
    promote(store, chain, 101, 0, fee=1)
    changes = [(it.kind, it.slots) for it in archive.changes(last.sequence)]
    assert changes == [("delivery", [(101, 101)]), ("decision", [(101, 101)])]
