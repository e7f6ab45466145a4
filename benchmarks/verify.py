"""Verifying, pruning and restoring, each beside the backfill that filled the archive."""

from benchmarks.corpus import Corpus
from benchmarks.harness import Row, rate_row
from benchmarks.server import serve
from ksp_pipeline.raw.slots import EVERY_SLOT


def run(bench):
    corpus = Corpus("mixed", bench.transactions // 3, seed=9)
    with bench.archive() as archive:
        with serve(corpus) as url:
            backfill = archive.backfill(corpus, url)

        def row(path, timing):
            return rate_row(path, corpus, timing, "backfill", backfill)

        verified = archive.ksp("verify", corpus.range)
        yield row("verify", verified)
        # The corpus's fresh signatures do not verify, which takes as long to find out.
        yield row(
            "verify --signatures", archive.ksp("verify", corpus.range, "--signatures", status=1)
        )
        pruned = archive.ksp("prune", EVERY_SLOT)
        yield row("prune", pruned)
        restored = archive.ksp("restore", corpus.range)
        yield row("restore", restored)
        with archive.store() as store:
            assert store.activity.totals().transactions == corpus.transactions
        peak = max(it.peak_megabytes for it in (verified, pruned, restored))
        figure, against = f"{peak:.0f} MB", "500 MB"
        yield Row(
            "verify, prune and restore, memory", str(corpus), figure, against, peak / 500, "<= 1"
        )
