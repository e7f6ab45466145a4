import random
from contextlib import suppress

import pytest

from ksp_pipeline.errors import BadData, Unconvertible
from ksp_pipeline.raw.yellowstone.bincode import transaction_error
from ksp_pipeline_tests.peers import needs_peers, run_node

TRANSACTION_PAYLOADS = {8: "00 00000000", 30: "00", 31: "02", 35: "ff"}
EVERY_ERROR = [
    bytes.fromhex(text)
    for text in (
        *(f"{n:02x}000000 {TRANSACTION_PAYLOADS.get(n, '')}" for n in range(39)),
        *(f"08000000 03 {n:02x}000000" for n in range(54) if n != 25),
        *(f"08000000 01 19000000 {code}" for code in ("00000000", "71170000", "ffffffff")),
    )
]


@needs_peers
def test_every_variant_reads_as_triton_reads_it():
    expected = run_node(
        """const { txErrDecode } = require("@triton-one/yellowstone-grpc");
        return given.map((hex) => txErrDecode.decode(Buffer.from(hex, "hex")));""",
        [error.hex() for error in EVERY_ERROR],
    )
    assert [transaction_error(error) for error in EVERY_ERROR] == expected


@pytest.mark.parametrize("text", ["Unknown", ""])
def test_an_old_borsh_error_keeps_its_text(text):
    data = bytes.fromhex("08000000 00 2c000000") + len(text).to_bytes(8, "little") + text.encode()
    assert transaction_error(data) == {"InstructionError": [0, {"BorshIoError": text}]}


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("27000000", Unconvertible),
        ("08000000 00 36000000", Unconvertible),
        ("07000000 00", Unconvertible),
        ("08000000 00 2c000000 0100000000000000 6162", Unconvertible),
        ("", BadData),
        ("1e000000", BadData),
        ("08000000 00 19000000 01", BadData),
        ("08000000 00 2c000000 ffffffffffffffff 61", BadData),
        ("08000000 00 2c000000 0100000000000000 ff", BadData),
    ],
)
def test_a_newer_error_is_told_from_a_malformed_one(text, error):
    with pytest.raises(BadData) as caught:
        transaction_error(bytes.fromhex(text))
    assert caught.type is error


def test_only_bad_data_escapes():
    chance, read = random.Random(1), 0
    for _ in range(20_000):
        data = bytearray(chance.choice(EVERY_ERROR))
        at = chance.randrange(len(data) + 1)
        data[at : at + chance.randrange(3)] = chance.randbytes(chance.choice([0, 1, 1, 9]))
        with suppress(BadData):
            assert isinstance(transaction_error(bytes(data)), str | dict)
            read += 1
    assert read > 1000
