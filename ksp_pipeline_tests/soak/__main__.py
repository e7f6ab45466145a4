"""`make soak`."""

import argparse
import multiprocessing
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from ksp_pipeline_tests.soak.plants import PLANTS
from ksp_pipeline_tests.soak.seeds import run_seeds


def positive(text):
    if int(text) < 1:
        raise ValueError
    return int(text)


parser = argparse.ArgumentParser("make soak", description="Run KSP under seeded faults.")
parser.add_argument("--count", type=positive, default=200, help="how many seeds (200)")
parser.add_argument("--first", type=int, default=1, help="the first seed (1)")
parser.add_argument("--jobs", type=positive, default=1, help="seeds at a time (1)")
parser.add_argument("--plant", choices=PLANTS, help="put this fault in the product")
parser.add_argument("--fail-fast", action="store_true", help="end a job at its first failure")
options = parser.parse_args()

# The providers' gRPC would log each fork that starts Postgres.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
seeds = range(options.first, options.first + options.count)
jobs = min(options.jobs, options.count)
run = partial(run_seeds, plant=options.plant, fail_fast=options.fail_fast)
if jobs == 1:
    counts = run(seeds)
else:
    counts = Counter()
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        for part in pool.map(run, [seeds[job::jobs] for job in range(jobs)]):
            counts.update(part)
print(", ".join(f"{name}: {count:,}" for name, count in counts.items()))
sys.exit(1 if counts["failed"] else 0)
