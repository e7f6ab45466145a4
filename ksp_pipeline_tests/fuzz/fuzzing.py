"""Seeded mutation of sound inputs. docs/simulation.md says how to run it for longer."""

import json
import os
from functools import cache
from random import Random

from ksp_pipeline.errors import KspError
from ksp_pipeline.simulator import Chain
from ksp_pipeline_tests.captures import BLOCK_FILES, real_block

_SCALE = int(os.environ.get("KSP_TEST_FUZZ_SCALE", 1))
_EDGE_BYTES = (0, 1, 2, 0x7F, 0x80, 0x81, 0x82, 0xFF)
_EDGE_VALUES = (
    *(None, True, False, "", "legacy", "base64", "AQID", "\0", "é\u2028😀", "\ud800", "1" * 64),
    *(0, 1, -1, 255, 256, 2**31, 2**32, 2**62 + 1, 2**63, 2**64, -(2**63) - 1, 10**400),
    *(0.0, -0.0, 1.0, 1e16, 1e-7, 5e-324, 1.7e308, float("nan"), float("inf")),
    *([], {}, [[]], [None], ["", "base64"], {"": {}}, {"writable": [[]], "readonly": [0]}),
)


def fuzz(rounds):
    """Makes a test of one round. That must end well or in a KspError, and each must be common."""

    def decorate(one_round):
        def test():
            refused, total = 0, rounds * _SCALE
            for number in range(total):
                try:
                    one_round(Random(number))
                except KspError:
                    refused += 1
                except BaseException as error:
                    error.add_note(f"in round {number}")
                    raise
            assert total / 50 < refused < total - total / 50

        return test

    return decorate


@cache
def entries():
    """Transactions as `getBlock` gives them: every format, and real ones where there are any."""
    found = Chain(seed=8, first_slot=9, skipped=(), transactions_per_block=100).block(9)
    found = found["transactions"]
    for path in BLOCK_FILES:
        transactions = real_block(path)[1]["transactions"]
        found += Random(0).sample(transactions, min(60, len(transactions)))
    return found


def mutated(rng, data, tokens=()):
    """Bytes with a few changes, at their start more often than not."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        at = rng.randrange(min(len(data), rng.choice([4, 140, len(data), len(data)])) + 1)
        size = rng.choice([1, 1, 2, 4, 32, 64])
        match rng.randrange(8):
            case 0:
                data[at : at + 1] = [rng.choice(_EDGE_BYTES)]
            case 1 | 2 if at < len(data):
                data[at] ^= 1 << rng.randrange(8)
            case 3:
                del data[at : at + size]
            case 4:
                data[at:at] = data[at : at + size]
            case 5:
                del data[at:]
            case _:
                data[at : at + rng.randrange(2)] = rng.choice([*tokens, rng.randbytes(size)])
    return bytes(data)


def mutated_json(rng, value):
    """The JSON of a value with some of its parts replaced, or with its text damaged."""
    value = json.loads(json.dumps(value))
    if rng.random() < 0.25:
        tokens = (b"-0", b"1E400", b"\\u0000", b"\\udc00", b"9" * 5_000, b"[" * 3_000, b'"', b" ")
        return mutated(rng, json.dumps(value).encode(), tokens)
    for _ in range(rng.randint(1, 3)):
        holder, step = None, None
        child = value
        while child and isinstance(child, list | dict) and (holder is None or rng.random() < 0.75):
            holder = child
            step = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            child = holder[step]
        if holder is None:
            break
        if rng.random() < 0.2:
            del holder[step]
        elif rng.random() < 0.05:
            for _ in range(rng.randint(100, 300)):
                holder[step] = [holder[step]]
        else:
            holder[step] = json.loads(json.dumps(rng.choice(_EDGE_VALUES)))
    return json.dumps(value).encode()
