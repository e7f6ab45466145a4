"""A second endpoint's copies of stored blocks: identical, then differing in every transaction."""

from dataclasses import replace

from benchmarks.corpus import DIFFERENCES, Corpus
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
    for difference in DIFFERENCES:
        yield _differing(bench, corpus, difference)


def _differing(bench, corpus, difference):
    with bench.archive() as archive:
        with serve(corpus) as url:
            first = archive.backfill(corpus, url)
        with serve(replace(corpus, difference=difference)) as url:
            second = archive.backfill(corpus, url, "--refetch")
        with archive.store() as store:
            totals = store.activity.totals()
    assert (totals.open_cases or totals.auto_resolved) == corpus.transactions
    path = f"refetch, all differing in {difference}"
    return rate_row(path, corpus, second, "first backfill", first, ">= 0.333")
