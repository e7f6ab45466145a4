from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from ksp_pipeline.errors import StoreUnavailable
from ksp_pipeline.store import disk
from ksp_pipeline.store.database import Database
from ksp_pipeline_tests.building import stored_bytes, true_bytes
from ksp_pipeline_tests.campaigning import campaign, until


@pytest.fixture
def space(monkeypatch):
    """The disk of the tests' private cluster, as the guard sees it."""
    space = SimpleNamespace(free=100 << 20)
    usage = SimpleNamespace(disk_usage=lambda _: (100 << 30, 0, space.free))
    monkeypatch.setattr(disk, "shutil", usage)
    return space


@pytest.mark.parametrize("ending", ["complete", "cancelled"])
def test_writers_pause_before_the_disk_fills(store, chain, provider, space, ending):
    said = []
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(
            campaign, store, [provider], "100..140", watch=lambda it: said.append(it.describe())
        )
        try:
            until(lambda: any("nearly full (100 MiB free)" in it for it in said))
            assert stored_bytes(store) == []
            if ending == "cancelled":
                store.campaigns.cancel(1)
                until(running.done)
        finally:
            space.free = 2 << 30
        assert running.result().state == ending
    assert stored_bytes(store) == (true_bytes(chain, 100, 140) if ending == "complete" else [])


def test_the_disk_of_another_server_is_not_judged(space):
    guard = disk.Disk("db.example.com")
    assert (guard.pause(), guard.free_bytes()) == (None, None)


def test_a_full_disk_is_named_when_postgres_is_down(space, tmp_path):
    (tmp_path / "PG_VERSION").touch()
    with pytest.raises(StoreUnavailable, match="its disk is full: free some space"):
        Database(f"host={tmp_path}").connect()
