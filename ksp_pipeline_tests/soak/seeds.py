"""Runs seeds one after another, on a Postgres of their own."""

import shutil
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import psycopg

from ksp_pipeline_tests.conftest import OWNER, disposable_cluster, fresh_database
from ksp_pipeline_tests.soak import Violation
from ksp_pipeline_tests.soak.calm import calm
from ksp_pipeline_tests.soak.storm import storm
from ksp_pipeline_tests.soak.system import System


def run_seeds(seeds, plant, fail_fast):
    """Returns counts of what happened, `seeds` and `failed` among them."""
    counts = Counter()
    with (
        tempfile.TemporaryDirectory(prefix="ksp-soak-") as folder,
        disposable_cluster(Path(folder)) as cluster,
    ):
        with psycopg.connect(cluster.start(), autocommit=True) as admin:
            admin.execute(f"CREATE ROLE {OWNER} LOGIN")
        for seed in seeds:
            counts.update(_run(seed, cluster, plant))
            if counts["failed"] and fail_fast:
                break
    return counts


def _run(seed, cluster, plant):
    home, began = Path(tempfile.mkdtemp(prefix=f"ksp-seed-{seed}-")), time.monotonic()
    with fresh_database(cluster) as url, System(seed, cluster, url, home, plant) as system:
        try:
            storm(system, seed)
            calm(system)
        except Exception as error:
            cause = error if isinstance(error, Violation) else traceback.format_exc()
            planted = f" --plant {plant}" if plant else ""
            print(
                f"seed {seed} FAILED: {cause}\n"
                f"  steps and output: {home}\n"
                f"  repeat: make soak ARGS='--first {seed} --count 1{planted}'",
                flush=True,
            )
            system.describe_store()
            return {"seeds": 1, "failed": 1, **system.counts}
    shutil.rmtree(home)
    picture = system.picture
    print(
        f"seed {seed} ok in {time.monotonic() - began:.1f} s: {len(picture.listed)} transactions, "
        f"{len(picture.copies)} variants, {len(picture.cases)} cases, "
        f"{system.counts['partitions pruned']} partitions pruned, "
        f"largest process {system.peak_memory >> 20} MiB",
        flush=True,
    )
    return {"seeds": 1, "failed": 0, **system.counts}
