"""Reading: lookups beside the baseline's, exports beside the backfill, and the address index."""

import shutil
import sys
from random import Random

import psycopg

from benchmarks.harness import Row, median_seconds, rate_row, timed
from ksp_pipeline import open_archive
from ksp_pipeline.raw.wire import signature_text

_LOOKUPS = 1000
_RANGE_SLOTS = 10
_SCAN = """
from ksp_pipeline import open_archive
for batch in open_archive().scan("{}", columns={}):
    pass
"""


def run(bench):
    archive, corpus = bench.filled, bench.filled.corpus
    yield from _queries(bench, archive, corpus)

    def beside_backfill(path, *arguments, target=""):
        return rate_row(path, corpus, archive.ksp(*arguments), "backfill", archive.timing, target)

    for path, columns in (
        ("scan, Python", None),
        ("scan, Python, 2 columns", ["signature", "fee"]),
    ):
        scan = [sys.executable, "-c", _SCAN.format(corpus.range, columns)]
        yield rate_row(path, corpus, timed(scan, archive.environment), "backfill", archive.timing)
    yield beside_backfill("export, raw", "export", corpus.range, target=">= 2")
    folder = bench.folder / "parquet"
    parquet = "export", corpus.range, "--format", "parquet", "-o", folder
    yield beside_backfill("export, Parquet", *parquet, target=">= 1")
    shutil.rmtree(folder)

    yield beside_backfill("address index, build", "index", "build", "addresses")
    with archive.store() as store:
        size = store.derived.disk_bytes("addresses") / corpus.transactions
        store.derived.drop("addresses")
    yield Row(
        "address index, disk", str(corpus), f"{size:.0f} B/tx", "150 B/tx", size / 150, "<= 1"
    )


def _queries(bench, archive, corpus):
    def row(path, seconds, base, target=""):
        figure, against = f"{seconds * 1e3:.2f} ms", f"baseline {base * 1e3:.2f} ms"
        return Row(path, str(corpus), figure, against, seconds / base, target)

    def query_seconds(database, query, arguments):
        with psycopg.connect(database.url, autocommit=True) as connection:
            return median_seconds(lambda it: connection.execute(query, it).fetchall(), arguments)

    sample = "select signature from transactions order by md5(signature) limit %s"
    signatures = bench.baseline.sql(sample, _LOOKUPS)
    texts = [(signature_text(it),) for (it,) in signatures]
    by_key = "select * from transactions where signature = %s"
    base = query_seconds(bench.baseline, by_key, signatures)
    with open_archive(archive.home, database_url=archive.url) as opened:
        seconds = median_seconds(lambda it: opened.transaction(*it).to_dict(), texts)
    yield row("lookup, Python", seconds, base, "<= 10")
    seconds = query_seconds(archive, "select * from ksp.transaction(%s)", texts)
    yield row("lookup, ksp.transaction()", seconds, base, "<= 10")

    starts = Random(1).choices(corpus.slots, k=20)
    ranges = [(start, start + _RANGE_SLOTS - 1) for start in starts]
    fees = "select slot, sum({}) from {} where slot between %s and %s group by slot".format
    base = query_seconds(
        bench.baseline, fees("(payload #>> '{meta,fee}')::numeric", "transactions"), ranges
    )
    seconds = query_seconds(archive, fees("fee", "ksp.transactions"), ranges)
    yield row(f"SQL view, fees of {_RANGE_SLOTS} slots", seconds, base)
