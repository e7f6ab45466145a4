"""Commands that should feel instant, against importing Dagster."""

import sys

from benchmarks.harness import Row, timed


def run(bench):
    archive = bench.filled
    dagster = min(timed([sys.executable, "-c", "import dagster"]).seconds for _ in range(5))
    for command in ("--help", "status"):
        seconds = min(archive.ksp(command).seconds for _ in range(5))
        figure, against = f"{1000 * seconds:.0f} ms", f"import dagster {1000 * dagster:.0f} ms"
        yield Row(f"ksp {command}", str(archive.corpus), figure, against, seconds / dagster, "<= 1")
