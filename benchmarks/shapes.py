"""The backfill again, on inputs that differ from the headline's."""

from benchmarks.backfill import disk_row
from benchmarks.corpus import Corpus
from benchmarks.harness import rate_row
from benchmarks.server import serve


def run(bench):
    size = bench.transactions // 2
    for label, corpus, serving in [
        ("", Corpus("votes", size, seed=3), {}),
        ("", Corpus("vote-free", size // 2, seed=4), {}),
        ("", Corpus("tiny", size // 4, seed=5), {}),
        (", gzip replies", Corpus("mixed", size, seed=6), {"compressed": True}),
        (", 100 ms latency", Corpus("mixed", size, seed=7), {"latency": 0.1}),
    ]:
        with serve(corpus, **serving) as url, bench.archive() as ours, bench.archive() as baseline:
            timing = ours.backfill(corpus, url)
            yield rate_row(
                f"backfill{label}", corpus, timing, "baseline", baseline.load_baseline(corpus, url)
            )
            if corpus.kind != "mixed":
                yield disk_row(corpus, ours.disk_bytes(), baseline.disk_bytes())
