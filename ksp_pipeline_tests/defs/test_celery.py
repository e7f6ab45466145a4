"""Scale-out: a coordinator and two workers, each with a home of its own, over Redis and TCP."""

import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import psutil
import psycopg
import pytest

from ksp_pipeline.defs.launcher import is_on_celery
from ksp_pipeline.simulator import Chain, Provider, faults
from ksp_pipeline.store.cluster.programs import find_programs
from ksp_pipeline_tests.building import sql, stored_bytes, true_bytes
from ksp_pipeline_tests.defs.running import (
    GREEN,
    Up,
    free_ports,
    key,
    processes_in,
    slow,
    wait_until,
    write_settings,
)

pytest.importorskip("dagster_celery")
pytestmark = pytest.mark.timeout(1200)

PASSWORD = "hunter2secret"


@pytest.fixture
def tcp_url(own_cluster, tmp_path):
    """The cluster, started again on a port, for a role with a password and no special rights."""
    with psycopg.connect(own_cluster.url(), autocommit=True) as admin:
        admin.execute(f"create role remote login password '{PASSWORD}'")
        admin.execute("create database shared owner remote")
    own_cluster.stop()
    data, (port,) = own_cluster.data_directory, free_ports(1)
    (data / "pg_hba.conf").write_text("host shared remote 127.0.0.1/32 scram-sha-256\n")
    with (tmp_path / "postgres.log").open("wb") as log:
        options = ("-h", "127.0.0.1", "-p", str(port))
        find_programs().run("postgres", *options, data=data, lock=log, log=log, detach=True)
    pid_file = data / "postmaster.pid"
    wait_until(lambda: pid_file.exists() and "ready" in pid_file.read_text())
    yield f"postgresql://remote:{PASSWORD}@127.0.0.1:{port}/shared"
    psutil.Process(int(pid_file.read_text().split()[0])).send_signal(signal.SIGINT)
    wait_until(lambda: not pid_file.exists())


@pytest.fixture
def broker_url(tmp_path):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not on PATH")
    (port,) = free_ports(1)
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", PASSWORD]
    with subprocess.Popen(["redis-server", *options], cwd=tmp_path, stdout=subprocess.PIPE) as it:
        assert any(b"Ready to accept" in line for line in it.stdout)
        yield f"redis://:{PASSWORD}@127.0.0.1:{port}/0"
        it.terminate()


def kill(home):
    """As when its machine loses power."""
    for process in processes_in(home):
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def worker(machine):
    with (
        (machine.home / "up.txt").open("w") as log,
        machine.command("celery-worker", stdout=log, stderr=log),
    ):
        try:
            yield
        finally:
            kill(machine.home)


@slow
def test_a_backfill_spreads_and_outlives_a_worker(tmp_path_factory, tcp_url, broker_url):
    chain = Chain(seed=2, first_slot=100, tip=190, skipped={119, 120}, transactions_per_block=4)
    shared = {"KSP_DATABASE_URL": tcp_url, "KSP_BROKER_URL": broker_url}
    up, *machines = (Up(tmp_path_factory.mktemp("machine"), **shared) for _ in range(3))
    partitions = [key(it) for it in range(100, 180, 10)]
    with ExitStack() as exits:
        provider = exits.enter_context(Provider(chain))
        for it in (up, *machines):
            write_settings(it.home, provider.url)
        for it in machines:
            exits.enter_context(worker(it))
        exits.enter_context(up.running())
        stalls = [provider.script("getBlock", faults.Stall(), on=[it]) for it in (105, 115)]
        up.until(lambda: up.instance.has_dynamic_partition("slots", partitions[-1]))
        up.backfill(partitions)

        up.until(lambda: all(it.hits for it in stalls))
        busy = [it for it in up.runs() if it.status.name == "STARTED"]
        homes = {up.process_of(it.run_id).environ()["KSP_HOME"]: it.run_id for it in busy}
        assert homes.keys() == {str(it.home) for it in machines}
        kill(machines[0].home)
        provider.heal()

        up.until(lambda: all(up.status(it) == GREEN for it in partitions))
        assert stored_bytes(up.store) == true_bytes(chain, 100, 179)
        failed = [it.run_id for it in up.runs("__ASSET_JOB") if up.ended(it.run_id) != "SUCCESS"]
        assert failed == [homes[str(machines[0].home)]]
        assert all(map(is_on_celery, up.runs("__ASSET_JOB")))

        stall = provider.script("getBlock", faults.Stall(), on=[185])
        run = up.launch("campaign", fetch={"range": "182..188"})
        up.until(lambda: stall.hits)
        up.terminate(run)
        assert up.ended(run) == "CANCELED"

        said = [row for (row,) in sql(up.store, "select event from ksp_dagster.event_logs")]
        said += [it.output() for it in (up, *machines)]
        said += [it.read_text() for it in up.home.glob("logs/*")]
        assert not [it for it in said if PASSWORD in it]


def test_a_worker_says_what_it_lacks(ksp):
    assert "set KSP_BROKER_URL" in ksp("celery-worker", status=2).stderr
