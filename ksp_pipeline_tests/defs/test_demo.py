import json
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from ksp_pipeline.defs import control, keys
from ksp_pipeline.errors import KspError
from ksp_pipeline.store.facade import Store
from ksp_pipeline_tests.defs.running import (
    Up,
    free_ports,
    processes_in,
    slow,
    wait_until,
    write_settings,
)

pytestmark = [slow, pytest.mark.timeout(900)]

CHECKOUT = Path(__file__).parents[2]


def test_the_demo_shows_everything_and_leaves_real_data_alone(ksp_home, database_url):
    with Up(ksp_home, "--demo", KSP_DATABASE_URL=database_url).running("demo") as up:
        assert any(it.status.name in ("STARTED", "SUCCESS") for it in up.runs("__ASSET_JOB"))
        up.until(lambda: (up.shown(keys.CONFLICT_CASES) or {}).get("first_open_cases"))
        up.until(lambda: (up.shown(keys.RESOLUTION_HISTORY) or {}).get("canonical_promotion_count"))

        def repaired():
            sources = getattr(up.store.workers.latest(), "sources", [])
            proven = [it for it in sources if it.continuity == "proven"]
            return len(proven) == 3 and any(it.counters.reconnects for it in proven)

        up.until(repaired)
        assert len(up.until(lambda: up.shown(keys.ENDPOINT_INVENTORY))["inventory"]) == 5
        assert not [it for it in up.runs() if it.is_failure]
        assert up.interrupt() == 0
        assert not processes_in(ksp_home)
    with Store(database_url) as real:
        assert real.activity.totals().transactions == 0
    assert {it.name for it in ksp_home.iterdir()} == {"demo", "up.txt"}


def test_dagster_dev_works_with_the_checkouts_files(ksp_home, tmp_path, provider, ksp, monkeypatch):
    # A copy, since `dagster dev` makes a folder where it runs.
    for name in ("dagster.yaml", "workspace.yaml"):
        shutil.copy(CHECKOUT / name, tmp_path)
    write_settings(ksp_home, provider.url)
    monkeypatch.setenv("KSP_DATABASE_URL", ksp.environment["KSP_DATABASE_URL"])
    (port,) = free_ports(1)
    command = [sys.executable, "-m", "dagster", "dev", "--port", str(port)]

    def loaded():
        with suppress(KspError):
            return control.load_errors(port) == {}

    # It handles SIGTERM as it does SIGINT, which a shell's background job ignores.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=tmp_path, preexec_fn=heed) as dev:
        try:
            wait_until(loaded)
            config = {"ops": {"fetch": {"config": {"range": "100..109"}}}}
            run = json.dumps(control.launch(port, "campaign", config))
            query = f"{{ runOrError(runId: {run}) {{ ... on Run {{ status }} }} }}"
            wait_until(lambda: control.graphql(port, query)["runOrError"]["status"] == "SUCCESS")
        finally:
            dev.terminate()
    assert ksp.json("status")["transactions"] == 48
    wait_until(lambda: not processes_in(ksp_home))
