"""Real chain data, which is kept outside the repository."""

import os
from pathlib import Path

import orjson
import pytest
import zstandard

DATA = Path(os.environ.get("KSP_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
BLOCK_FILES = sorted(DATA.glob("blocks/*.json*"))

needs_captures = pytest.mark.skipif(
    not BLOCK_FILES, reason="the real captures are absent: set KSP_TEST_DATA to their folder"
)


def read(path):
    with (zstandard.open if path.suffix == ".zst" else open)(path, "rb") as file:
        return file.read()


def real_block(path):
    """The slot and the `getBlock` result in a file."""
    reply = orjson.loads(read(path))
    return int(path.name.split("-")[1].split(".")[0]), reply.get("result", reply)
