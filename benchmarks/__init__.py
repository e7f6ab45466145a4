"""Every path that a user calls, timed beside its baseline in one run: `make bench`.

`python -m benchmarks [SUITE...] [--transactions N]` runs the suites listed in `__main__`, on a
large input and then on a small one. A suite is a module with `run(bench)`, which yields `Row`s.
`harness.Bench` lends it what it needs:

    corpus = Corpus("mixed", bench.transactions)     # blocks made from the real ones
    with serve(corpus) as url, bench.archive() as archive:
        timing = archive.ksp("backfill", corpus.range, "--rpc", url)
    bench.filled      # a shared archive holding that corpus, with its backfill's timing
    bench.baseline    # the same corpus in the baseline's jsonb table, with its timing
"""
