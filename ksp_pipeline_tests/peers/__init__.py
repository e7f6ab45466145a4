"""Other people's JavaScript clients and encoders, as independent witnesses in tests.

Install them with `npm install --ignore-scripts --no-package-lock` in this folder.
"""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent

needs_peers = pytest.mark.skipif(
    not (shutil.which("node") and (FOLDER / "node_modules").is_dir()),
    reason="the JavaScript peers are absent: run `npm install --ignore-scripts "
    "--no-package-lock` in ksp_pipeline_tests/peers",
)


def run_node(script, given=None):
    """Run the body of an async function, with `require` and `given`; what it returns, as JSON."""
    program = f"""
        const given = JSON.parse(require("fs").readFileSync(0, "utf8"));
        (async () => {{ {script} }})().then((result) =>
            // An open stream would keep Node alive.
            process.stdout.write(JSON.stringify(result ?? null), () => process.exit(0)));
    """
    done = subprocess.run(
        ["node", "--eval", program],
        input=json.dumps(given).encode(),
        cwd=FOLDER,
        capture_output=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)
