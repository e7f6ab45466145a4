import threading

import pytest

from ksp_pipeline.archive.export import export_raw
from ksp_pipeline.archive.files import replacing
from ksp_pipeline.raw.scope import ALL, Scope
from ksp_pipeline.raw.slots import EVERY_SLOT, SlotRange
from ksp_pipeline.simulator import account_keys, accounts, is_vote
from ksp_pipeline.store import pages
from ksp_pipeline_tests.building import sql, true_bytes
from ksp_pipeline_tests.reading import SLOTS, entries, fill, promote


def exported(store, slots=SLOTS, scope=ALL):
    chunks = []
    transactions, holes = export_raw(store, slots, scope, chunks.append)
    lines = b"".join(chunks).split(b"\n")[:-1]
    assert len(lines) == transactions
    return lines, holes


def test_the_command_writes_lines_and_names_gaps(ksp, store, chain, tmp_path):
    fill(store, chain, without={130})
    done = ksp("export", "100..129", "--format", "raw")
    assert done.stdout.encode().split(b"\n")[:-1] == true_bytes(chain, 100, 129)
    done = ksp("export", SLOTS, "-o", tmp_path / "out", status=3)
    assert (done.stdout, "Gaps: 130." in done.stderr) == ("", True)
    expected = true_bytes(chain, 100, 129) + true_bytes(chain, 131, 140)
    assert (tmp_path / "out").read_bytes() == b"\n".join(expected) + b"\n"
    assert [it.name for it in tmp_path.iterdir()] == ["out"]
    assert "is a folder" in ksp("export", SLOTS, "-o", tmp_path, status=2).stderr


def test_pages_tile_a_range_and_give_only_the_canonical(store, chain, monkeypatch):
    monkeypatch.setattr(pages, "_PAGE_MEMBERS", 10)
    fill(store, chain)
    expected = true_bytes(chain, *SLOTS)
    expected[2] = promote(store, chain, 100, 2, fee=1).payload
    assert exported(store) == (expected, pages.Holes())
    lines, holes = exported(store, EVERY_SLOT)
    assert (lines, holes.gaps[-1]) == (expected, (141, EVERY_SLOT.last))


@pytest.mark.parametrize("stored_whole", [True, False])
def test_a_scope_filters_and_is_judged_by_its_own_coverage(store, chain, stored_whole):
    scope = Scope.of(True, [accounts.LOADED_ONLY])
    fill(store, chain, scope=ALL if stored_whole else Scope(no_votes=True))
    expected = [
        payload
        for entry, payload in zip(entries(chain), true_bytes(chain, *SLOTS), strict=True)
        if accounts.LOADED_ONLY in account_keys(entry) and not is_vote(entry)
    ]
    assert expected
    assert exported(store, scope=scope) == (expected, pages.Holes())
    assert exported(store)[1].gaps == ([] if stored_whole else [SLOTS])


@pytest.mark.parametrize("scope", [ALL, Scope(no_votes=True)])
def test_a_block_that_lost_transactions_is_reported(store, chain, scope):
    fill(store, chain, scope=scope)
    assert sql(store, "delete from ksp_store.segment where slot = 110 returning slot")
    assert exported(store, scope=scope)[1] == pages.Holes(short=[SlotRange(110, 110)])


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    (tmp_path / ".out.partial").write_bytes(b"left by a killed export")
    with pytest.raises(OSError, match="full"), replacing(path) as file:
        file.write(b"new")
        raise OSError("full")
    assert [(it.name, it.read_bytes()) for it in tmp_path.iterdir()] == [("out", b"old")]


def test_writers_of_one_file_take_turns(tmp_path):
    path = tmp_path / "count"
    path.write_text("0")

    def add():
        for _ in range(10):
            with replacing(path) as file:
                file.write(b"%d" % (int(path.read_text()) + 1))

    threads = [threading.Thread(target=add) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert path.read_text() == "40"
