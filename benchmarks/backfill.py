"""`ksp backfill` against the baseline: speed, disk and memory."""

from benchmarks.harness import Row, rate_row


def run(bench):
    ours, baseline = bench.filled, bench.baseline
    corpus = ours.corpus
    yield rate_row("backfill", corpus, ours.timing, "baseline", baseline.timing, ">= 3")
    yield disk_row(corpus, ours.disk_bytes(), baseline.disk_bytes(), "<= 0.25")
    peak = ours.timing.peak_megabytes
    yield Row(
        "backfill, largest process", str(corpus), f"{peak:.0f} MB", "500 MB", peak / 500, "<= 1"
    )


def disk_row(corpus, ours, baseline, target=""):
    figure, base = (f"{size / corpus.transactions:,.0f} B/tx" for size in (ours, baseline))
    return Row(
        "disk with indexes", str(corpus), figure, f"baseline {base}", ours / baseline, target
    )
