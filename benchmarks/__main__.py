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
AGAIN_ON_A_SMALL_INPUT = ["backfill", "refetch", "reads", "verify", "dagster_run"]
SMALL_SHARE = 40


def report(suites, transactions, *, targets):
    print("\n| Path | Input | Figure | Against | Ratio | Target |\n|---|---|---|---|---|---|")
    with Bench(transactions) as bench:
        for suite in suites:
            for row in importlib.import_module(f"benchmarks.{suite}").run(bench):
                target = (
                    targets and row.target and f"{row.target}: {'met' if row.met else 'MISSED'}"
                )
                print(
                    "|", " | ".join([*row[:4], f"{row.ratio:.2f}", target or ""]), "|", flush=True
                )


parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of: {', '.join(SUITES)}")
parser.add_argument("--transactions", type=int, default=1_000_000, help="of the large input")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(SUITES):
    parser.error(f"there is no suite {min(unknown)}")

report(arguments.suites or SUITES, arguments.transactions, targets=True)
if not arguments.suites:
    report(AGAIN_ON_A_SMALL_INPUT, arguments.transactions // SMALL_SHARE, targets=False)
