import argparse
import importlib

from benchmarks.harness import Bench

SUITES = [
    "backfill",
    "shapes",
    "refetch",
    "campaigns",
    "startup",
    "growth",
    "reads",
    "verify",
    "dagster_run",
    "desk",
    "live",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of: {', '.join(SUITES)}")
parser.add_argument("--transactions", type=int, default=1_000_000, help="of the large input")
arguments = parser.parse_args()

print("| Path | Input | Figure | Against | Ratio | Target |\n|---|---|---|---|---|---|")
with Bench(arguments.transactions) as bench:
    for suite in arguments.suites or SUITES:
        for row in importlib.import_module(f"benchmarks.{suite}").run(bench):
            target = row.target and f"{row.target}: {'met' if row.met else 'MISSED'}"
            print("|", " | ".join([*row[:4], f"{row.ratio:.2f}", target]), "|", flush=True)
