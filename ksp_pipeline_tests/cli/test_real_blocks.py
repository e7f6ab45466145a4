import pytest

from ksp_pipeline.simulator import FileChain, Provider, signature
from ksp_pipeline_tests.building import sql, stored_bytes
from ksp_pipeline_tests.captures import BLOCK_FILES, needs_captures, real_block
from ksp_pipeline_tests.reference import block_bytes

pytestmark = needs_captures


@pytest.mark.parametrize("path", BLOCK_FILES, ids=lambda path: path.name)
def test_a_real_block_comes_back_byte_for_byte(ksp, store, path):
    slot, block = real_block(path)
    expected = block_bytes(block)
    with Provider(FileChain([path])) as provider:
        assert ksp("backfill", slot, "--rpc", provider.url).stdout.startswith("Complete")
    assert stored_bytes(store) == expected
    last = signature(block["transactions"][-1])
    assert ksp("tx", last).stdout.encode() == expected[-1] + b"\n"
    rows = sql(store, "select signature, fee from ksp.transactions order by index")
    assert rows == [(signature(it), it["meta"]["fee"]) for it in block["transactions"]]
    assert sql(store, "select slot, index from ksp.transaction(%s)", last) == [
        (slot, len(rows) - 1)
    ]
