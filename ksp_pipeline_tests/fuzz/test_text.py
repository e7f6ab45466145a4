"""What people type and save: ranges and lists of signatures."""

import io
import re
from random import Random

from ksp_pipeline.backfill.signatures import read_signatures
from ksp_pipeline.raw.slots import MAX_SLOT, intersect, parse_range, subtract, union
from ksp_pipeline.simulator import signature
from ksp_pipeline_tests.fuzz.fuzzing import entries, fuzz, mutated

RANGES = ("7", "100..200", " 1_000 .. 2_000", "last:50", "EPOCH: 700", f"0..{MAX_SLOT}")
TIP = 1_000
EPOCH = 432_000


@fuzz(20_000)
def test_an_accepted_range_means_what_it_says(rng):
    tokens = [it.encode() for it in (*"0123456789.,_:-+e \n²٣", "..", "last", "9" * 19)]
    text = mutated(rng, rng.choice(RANGES).encode(), tokens).decode(errors="surrogateescape")
    slots = parse_range(text, "mainnet", lambda: TIP)
    word, _, rest = text.lower().rpartition(":")
    numbers = [int(it.replace("_", "")) for it in rest.split("..")]
    first, last = numbers[0], numbers[-1]
    meant = {
        "": (first, last),
        "last": (max(0, TIP - first + 1), TIP),
        "epoch": (first * EPOCH, (first + 1) * EPOCH - 1),
    }
    assert slots == meant[word.strip()]
    assert 0 <= slots.first <= slots.last <= MAX_SLOT


def test_arithmetic_on_ranges_is_that_of_sets():
    def slots(ranges):
        return {slot for first, last in ranges for slot in range(first, last + 1)}

    for seed in range(2_000):
        rng = Random(seed)
        base = rng.choice([0, MAX_SLOT - 40])
        one, other = (
            union(
                (start := base + rng.randrange(32), start + rng.randrange(8))
                for _ in range(rng.randrange(6))
            )
            for _ in range(2)
        )
        for found, meant in (
            (intersect(one, other), slots(one) & slots(other)),
            (subtract(one, other), slots(one) - slots(other)),
        ):
            assert found == union((slot, slot) for slot in meant), seed


@fuzz(3_000)
def test_an_accepted_list_drops_no_signature_and_invents_none(rng):
    signatures = list(map(signature, rng.sample(entries(), 3)))
    row = rng.choice(["{}\n", "{}\r\n", '7,"{}",ok\n', "https://explorer.test/tx/{}?x=1\n"])
    text = rng.choice(["", "slot,signature\n"]) + "".join(map(row.format, signatures))
    data = mutated(rng, text.encode(), [bytes([it]) for it in b'\r\n\t ,;"\0\xff'])
    listed = read_signatures(io.BytesIO(data), "the list").signatures
    assert all(it.encode() in data.replace(b'"', b"") for it in listed)
    uncommented = re.sub(rb"#.*", b"", data, flags=re.S).decode(errors="replace")
    assert set(signatures).intersection(re.findall(r"\w+", uncommented)) <= set(listed)
