"""`ksp heal`, `ksp prune` and `ksp restore`, and a damaged segment on every read path."""

import pytest

from ksp_pipeline import open_archive
from ksp_pipeline.archive.address_index import build_address_index, mentions
from ksp_pipeline.errors import CorruptSegment
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.simulator import FileChain, Provider, account_keys, rewrites, signature
from ksp_pipeline_tests.building import acquire, block_delivery, sql, stored_bytes, true_bytes
from ksp_pipeline_tests.captures import BLOCK_FILES, needs_captures, real_block
from ksp_pipeline_tests.desk.serving import WHOLE, serving
from ksp_pipeline_tests.reading import SLOTS, fill, narrow
from ksp_pipeline_tests.reference import block_bytes
from ksp_pipeline_tests.upkeep import CORRUPT, rewritten

REMEDY = "run `ksp verify 110`, then `ksp repair`"


def test_heal_reports_and_exits_3_while_an_endpoint_is_still_to_ask(ksp, store, chain, provider):
    provider.rewrite(rewrites.log_limit(100), on=[101])
    acquire(store, [provider], 100, 104)
    with Provider(chain) as other:
        command = "heal", "100..104", "--rpc", other.url
        other.down()
        text = ksp(*command, status=3).stdout
        assert "INCOMPLETE" in text and other.url not in text
        other.up()
        assert ksp.json(*command)["healed"] > 0
        assert "nothing is left to ask" in ksp(*command).stdout
    assert stored_bytes(store) == true_bytes(chain, 100, 104)


def test_prune_and_restore(ksp, database_url, chain, ksp_home):
    with narrow(database_url) as store:
        fill(store, chain)
        store.commit([block_delivery(122, rewritten(chain, 122, rewrites.changed_fee()), "b")])
        before = stored_bytes(store)
        assert "RANGE or --keep-last" in ksp("prune", status=2).stderr
        assert "no whole partition (10 slots)" in ksp("prune", "101..118").stdout
        assert ksp("prune", "100..119", "--dry-run").stdout.count("Would prune") == 2
        (ksp_home / "file").touch()
        failed = ksp("prune", "100..119", "--folder", ksp_home / "file", status=1)
        assert "cannot be written" in failed.stderr
        assert stored_bytes(store) == before

        (ksp_home / "ksp.toml").write_text("keep_last_slots = 11")
        lines = ksp("prune", status=1).stdout.splitlines()
        assert [it.split(":")[0] for it in lines] == [
            "Pruned 100..109",
            "Pruned 110..119",
            "KEPT 120..129",
        ]
        assert len(list((ksp_home / "pruned").iterdir())) == 2
        assert ksp.json("verify", "100..140")["pruned"] == [[100, 118]]
        assert ksp("restore", "109..110").stdout.count("Restored") == 2
        assert stored_bytes(store) == before
        assert "Nothing to restore" in ksp("restore", "100..140").stdout
        assert "no bundle" in ksp("restore", 135, status=1).stderr


def test_every_read_path_says_what_to_do_about_a_damaged_segment(
    ksp, store, chain, provider, tmp_path
):
    fill(store, chain)
    build_address_index(store)
    entry = chain.block(110)["transactions"][0]
    name, address = signature(entry), account_keys(entry)[0]
    sql(store, f"{CORRUPT} where slot = 110")
    for command in (
        ("tx", name),
        ("tx", name, "--variants"),
        ("conflicts", "show", name),
        ("export", "100..140"),
        ("export", "100..140", "--format", "parquet", "-o", tmp_path),
        ("index", "build", "tables"),
        ("heal", "100..140", "--rpc", provider.url),
    ):
        assert REMEDY in ksp(*command, status=1).stderr
    with open_archive(database_url=store.url) as archive:
        for read in (
            lambda: archive.transaction(name),
            lambda: archive.scan("100..140").to_arrow(),
            lambda: list(mentions(store, address, SLOTS)),
        ):
            with pytest.raises(CorruptSegment, match=REMEDY):
                read()
    with serving(store) as desk:
        for method, subject in (("getTransaction", name), ("getBlock", 110)):
            assert REMEDY in desk.call(method, subject, WHOLE)["error"]["message"]
        assert "ksp verify 110" in desk.get(f"/tx/{name}").text

    report = ksp.json("verify", "100..140", status=1)
    assert ([it["slot"] for it in report["damage"]], report["digest"]) == ([110], None)
    assert ksp.json("status")["gaps"] == [[110, 110]]
    assert "Mended: 1 damaged slot" in ksp("repair", "--rpc", provider.url).stdout
    assert stored_bytes(store) == true_bytes(chain, *SLOTS)


def test_a_damaged_signature_is_never_read_as_a_good_one(store, chain):
    fill(store, chain)
    sql(
        store, "update ksp_store.segment set signatures = overlay(signatures placing 'abc' from 70)"
    )
    with pytest.raises(CorruptSegment):
        stored_bytes(store)


@needs_captures
def test_real_blocks_are_mended_pruned_and_restored_byte_for_byte(ksp, store):
    path = max(BLOCK_FILES, key=lambda it: it.name if "mainnet" in it.name else "")
    slot, block = real_block(path)
    with Provider(FileChain([path])) as provider:
        acquire(store, [provider], slot, slot, ALL)
        sql(store, f"{CORRUPT} where first_number > 0")
        ksp("verify", slot, status=1)
        assert "Given up" not in ksp("repair", "--rpc", provider.url).stdout
    ksp("prune", "0..999999999")
    assert stored_bytes(store) == []
    ksp("restore", slot)
    assert stored_bytes(store) == block_bytes(block)
