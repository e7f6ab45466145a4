import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(1_200)


@pytest.fixture
def soak(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")  # Short, since sockets are made in it.

    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "ksp_pipeline_tests.soak", *map(str, arguments)],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"TMPDIR": str(folder)},
            capture_output=True,
            text=True,
        )

    return run


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_nothing_is_lost(soak, seed):
    done = soak("--first", seed, "--count", 1)
    assert done.returncode == 0 and f"seed {seed} ok" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("plant", "seed", "invariants"),
    [
        ("trust-32007", 2, "complete|progress"),
        ("coverage-before-data", 1, "complete"),
        ("overwrite-a-variant", 1, "lost|provenance"),
        ("first-copy-wins", 1, "best"),
    ],
)
def test_a_planted_fault_is_caught(soak, plant, seed, invariants):
    # The first seed is enough as a rule, but timing decides what a seed reaches.
    done = soak("--plant", plant, "--first", seed, "--count", 12, "--fail-fast")
    failure = re.search(rf"seed (\d+) FAILED: ({invariants}): ", done.stdout)
    assert done.returncode == 1 and failure, done.stdout + done.stderr
    assert f"make soak ARGS='--first {failure[1]} --count 1 --plant {plant}'" in done.stdout
