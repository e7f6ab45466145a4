"""A second endpoint's copies of stored blocks: identical, then differing in every transaction."""

from dataclasses import replace

from benchmarks.corpus import Corpus
from benchmarks.harness import Row, rate_row
from benchmarks.server import serve


def run(bench):
    corpus = Corpus("mixed", bench.transactions // 2, seed=8)
    with bench.archive() as archive:
        with serve(corpus) as url:
            first, size = archive.backfill(corpus, url), archive.disk_bytes()
            same = archive.backfill(corpus, f"{url}/second", "--refetch")
        yield rate_row("refetch, identical", corpus, same, "first backfill", first, ">= 1")
        added = (archive.disk_bytes() - size) / corpus.transactions
        yield Row(
            "refetch, disk added", str(corpus), f"{added:.1f} B/tx", "20 B/tx", added / 20, "<= 1"
        )
        with serve(replace(corpus, fee_change=1)) as url:
            differing = archive.backfill(corpus, url, "--refetch")
        with archive.store() as store:
            assert store.activity.totals().open_cases == corpus.transactions
        yield rate_row(
            "refetch, all differing", corpus, differing, "first backfill", first, ">= 0.333"
        )
