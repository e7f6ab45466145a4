"""What changes as the archive grows: ten times the data, and 1,000 storage partitions."""

import random
from typing import NamedTuple

from benchmarks.corpus import Corpus
from benchmarks.harness import Bench, Row, median_seconds, rate_row
from benchmarks.server import serve

SHARED_BUFFERS = "64MB"
"""Under half of the locator's index at five million transactions."""


class Costs(NamedTuple):
    lookup_ms: float
    status_ms: float
    backfill_peak_mb: float


def run(outer):
    if outer.small:
        return
    size = outer.transactions // 2
    first = Corpus("mixed", size, seed=9)
    filler = Corpus("mixed", 9 * size, seed=9, first=first.slots.stop)
    last = Corpus("mixed", size, seed=9, first=filler.slots.stop)
    with Bench(size) as bench:
        with bench.archive() as archive:
            archive.sql(f"alter system set shared_buffers = '{SHARED_BUFFERS}'")
        bench.cluster.stop()
        bench.cluster.start()

        with bench.archive() as archive:
            assert archive.sql("show shared_buffers") == [(SHARED_BUFFERS,)]
            empty = fill(archive, first)
            small = costs(archive, first, empty)
            large = costs(archive, filler, fill(archive, filler))
            stored = f"{first.transactions + filler.transactions:,}"
            path = f"backfill onto {stored}, shared_buffers {SHARED_BUFFERS}"
            yield rate_row(path, last, fill(archive, last), "empty store", empty, ">= 0.8")
            yield from compared(f"{stored} mixed", large, small)
            yield locator_row(archive)

        with bench.archive() as archive:
            (archive.home / "ksp.toml").write_text("partition_width = 1")
            earlier = max(1, 1000 - len(first.slots))
            fill(archive, Corpus("tiny", 10 * earlier, seed=9, first=first.first - earlier))
            yield from compared(
                "1,000 partitions", costs(archive, first, fill(archive, first)), small
            )


def fill(archive, corpus):
    with serve(corpus) as url:
        return archive.backfill(corpus, url)


def costs(archive, corpus, backfill):
    archive.sql("vacuum analyze")
    rng = random.Random(1)
    wanted = [
        it
        for slot in rng.choices(corpus.slots, k=100)
        for it in rng.sample(corpus.signatures(slot), 5)
    ]
    rng.shuffle(wanted)
    with archive.store() as store:
        lookup = median_seconds(store.reads.transaction, wanted)
    status = min(archive.ksp("status").seconds for _ in range(5))
    return Costs(1000 * lookup, 1000 * status, backfill.peak_megabytes)


def locator_row(archive):
    ((count, index),) = archive.sql(
        "select transactions, pg_indexes_size('ksp_store.locator') from ksp_store.tally"
    )
    whole = archive.disk_bytes()
    figure, against = f"{index / count:.0f} B/tx", f"the archive's {whole / count:.0f} B/tx"
    return Row("the locator's index", f"{count:,} mixed", figure, against, index / whole)


def compared(label, grown, small):
    paths = [
        ("lookup", "{:.2f} ms"),
        ("ksp status", "{:.0f} ms"),
        ("backfill, largest process", "{:.0f} MB"),
    ]
    for (path, unit), after, before in zip(paths, grown, small, strict=True):
        yield Row(
            path,
            label,
            unit.format(after),
            f"small store {unit.format(before)}",
            after / before,
            "<= 1.5",
        )
