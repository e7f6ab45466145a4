"""The real blocks, through a backfill that is launched by clicking."""

import json
import re

import pytest

from ksp_pipeline.defs.partitions import NAME, partition_key
from ksp_pipeline.simulator import FileChain, Provider
from ksp_pipeline.simulator.accounts import named
from ksp_pipeline.store.facade import DEFAULT_PARTITION_WIDTH as WIDTH
from ksp_pipeline_tests.browser import browser, page  # noqa: F401
from ksp_pipeline_tests.building import stored_bytes
from ksp_pipeline_tests.captures import BLOCK_FILES, needs_captures, real_block
from ksp_pipeline_tests.defs.running import GREEN, Up, write_settings
from ksp_pipeline_tests.reference import block_bytes

pytestmark = [needs_captures, pytest.mark.timeout(900)]


def neighbours(folder, slot, block):
    """Files of empty blocks, whose links prove the rest of the block's partition skipped."""
    first, parent = slot - slot % WIDTH, block["parentSlot"]
    for at, blockhash, parent_slot, previous in [
        (first, named(str(first)), max(first - 1, 0), named("earlier")),
        (parent, block["previousBlockhash"], first, named(str(first))),
        (first + WIDTH, named("later"), slot, block["blockhash"]),
    ]:
        links = {"blockhash": blockhash, "parentSlot": parent_slot, "previousBlockhash": previous}
        (folder / f"{at}.json").write_text(json.dumps(block | links | {"transactions": []}))
        yield folder / f"{at}.json"


def test_every_real_block_comes_back_byte_for_byte(page, ksp_home, tmp_path):  # noqa: F811
    blocks = dict(sorted(map(real_block, BLOCK_FILES)))
    empty = [path for slot, block in blocks.items() for path in neighbours(tmp_path, slot, block)]
    partitions = [partition_key(slot // WIDTH, WIDTH) for slot in blocks]
    with Provider(FileChain([*BLOCK_FILES, *empty])) as provider:
        write_settings(ksp_home, provider.url, partition_width=WIDTH)
        with Up(ksp_home).running() as up:
            up.until(lambda: up.instance.has_dynamic_partition(NAME, partitions[-1]))
            page.goto(f"{up.url}/locations/ksp/jobs/archive_partition")
            page.get_by_role("button", name="Materialize all").click()
            dialog = page.get_by_role("dialog")
            dialog.get_by_text("Select a partition or create one").click()
            for partition in partitions:
                page.get_by_placeholder("Filter partitions").fill(partition)
                page.locator(f'label [data-tooltip="{partition}"]').click()
            dialog.get_by_text("Launch runs to materialize").click()
            dialog.get_by_role("button", name=re.compile("Launch.*backfill")).click()
            up.until(lambda: len(up.runs()) >= len(partitions))
            assert {up.ended(it.run_id) for it in up.runs("archive_partition")} == {"SUCCESS"}
            assert all(up.status(it) == GREEN for it in partitions)
            expected = [payload for block in blocks.values() for payload in block_bytes(block)]
            assert stored_bytes(up.store) == expected

            page.goto(f"{up.url}/assets/raw_transactions?view=partitions&partition={partitions[3]}")
            page.get_by_text(f"Materialized ({len(blocks)})").wait_for()
            page.get_by_text("transactions_per_second").first.wait_for()

            slot = max(blocks)
            asked = len(provider.calls("getBlock"))
            page.goto(f"{up.url}/locations/ksp/jobs/campaign/playground")
            page.locator(".CodeMirror").first.click()
            page.keyboard.press("ControlOrMeta+A")
            page.keyboard.insert_text(
                f"ops: {{fetch: {{config: {{range: {slot}..{slot}, refetch: true}}}}}}"
            )
            page.get_by_role("button", name="Launch run").click()
            page.get_by_text(re.compile(r"Campaign \d+: complete, with 0 new")).wait_for(
                timeout=240_000
            )
            assert slot in [it.params[0] for it in provider.calls("getBlock")[asked:]]
            assert stored_bytes(up.store) == expected
