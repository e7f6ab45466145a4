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
SMALL_SHARE = 40


def report(suites, transactions, *, small):
    """Targets are for the large input."""
    columns = ["Path", "Input", "Figure", "Against", "Ratio", *([] if small else ["Target"])]
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    with Bench(transactions, small) as bench:
        for suite in suites:
            for row in importlib.import_module(f"benchmarks.{suite}").run(bench):
                target = row.target and f"{row.target}: {'met' if row.met else 'MISSED'}"
                cells = [*row[:4], f"{row.ratio:.2f}", target][: len(columns)]
                print("|", " | ".join(cells), "|", flush=True)


parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of: {', '.join(SUITES)}")
parser.add_argument("--transactions", type=int, default=1_000_000, help="of the large input")
parser.add_argument("--only", choices=["large", "small"], help="one of the two inputs")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(SUITES):
    parser.error(f"there is no suite {min(unknown)}")

wanted = arguments.suites or SUITES
if arguments.only != "small":
    report(wanted, arguments.transactions, small=False)
if arguments.only != "large":
    report(wanted, arguments.transactions // SMALL_SHARE, small=True)
