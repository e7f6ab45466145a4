"""One real `ksp up` on the private cluster, which the first tests share."""

import socket
import subprocess
import textwrap

import pytest
import urllib3
from dagster import AssetKey

from ksp_pipeline.defs import control, keys
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.simulator import Chain, Provider, faults
from ksp_pipeline.store.cluster import Cluster
from ksp_pipeline_tests.building import stored_bytes, true_bytes
from ksp_pipeline_tests.defs.running import (
    GREEN,
    Up,
    free_ports,
    key,
    processes_in,
    slow,
    write_settings,
)

pytestmark = pytest.mark.timeout(900)

SECRET = "hunter2secret"
OUTSIDE = """
    from dagster import AssetExecutionContext, Definitions, MaterializeResult, asset

    from ksp_pipeline.defs import SLOT_PARTITIONS, ArchiveResource, keys, slots_of


    @asset(deps=[keys.CANONICAL_TRANSACTIONS], partitions_def=SLOT_PARTITIONS)
    def fees(context: AssetExecutionContext, archive: ArchiveResource) -> MaterializeResult:
        with archive.open() as opened:
            frame = opened.scan(slots_of(context.partition_key), columns=["fee"]).to_pandas()
        return MaterializeResult(metadata={"lamports": int(frame["fee"].sum())})


    defs = Definitions(assets=[fees], resources={"archive": ArchiveResource()})
"""


@pytest.fixture(scope="module")
def provider():
    with Provider(Chain(seed=1, first_slot=100, tip=140, transactions_per_block=4)) as provider:
        yield provider


@pytest.fixture(scope="module")
def up(tmp_path_factory, provider):
    home, outside = tmp_path_factory.mktemp("up"), tmp_path_factory.mktemp("outside")
    (outside / "fees.py").write_text(textwrap.dedent(OUTSIDE))
    write_settings(
        home,
        f"{provider.url}/${{PROVIDER_KEY}}",
        concurrent_runs=1,
        code_locations=[str(outside / "fees.py")],
    )
    with Up(home, PROVIDER_KEY=SECRET).running() as up:
        yield up


def next_worker(up, earlier=None):
    """The snapshot of a worker that is running in another run."""

    def found():
        worker = up.store.workers.latest()
        return worker and worker.state == "Running" and worker.run != earlier and worker

    return up.until(found)


def test_it_serves_the_desk_and_refuses_a_second_start(up):
    assert urllib3.request("GET", f"http://127.0.0.1:{up.desk_port}/health").status == 200
    with up.command("up", stderr=subprocess.PIPE, text=True) as second:
        assert "already running" in second.stderr.read()
    assert second.returncode == 2 and not control.load_errors(up.port)


def test_an_outside_asset_builds_on_a_backfill(up, provider):
    fees = AssetKey("fees")
    up.until(lambda: up.instance.has_dynamic_partition("slots", key(100)))
    up.backfill([key(100)], [*keys.PROVEN, fees])
    blocks = provider.chain.blocks(100, 109)
    paid = sum(it["meta"]["fee"] for _, block in blocks for it in block["transactions"])
    assert up.until(lambda: up.shown(fees, key(100))) == {"lamports": paid}
    assert up.status(key(100)) == GREEN


def test_a_dead_run_frees_its_slot_and_starts_again(up, provider):
    stall = provider.script("getBlock", faults.Stall(), on=[115])
    stuck = up.launch("campaign", fetch={"range": "110..119"})
    queued = up.launch("campaign", fetch={"range": "120..129"})
    up.until(lambda: stall.hits)
    assert up.state(queued) == "QUEUED"
    up.process_of(stuck).kill()
    stall.cancel()
    assert (up.ended(stuck), up.ended(queued)) == ("FAILURE", "SUCCESS")
    retry = up.until(lambda: [it for it in up.runs() if it.parent_run_id == stuck])[0]
    assert up.ended(retry.run_id) == "SUCCESS"
    assert [it.state for it in up.store.campaigns.latest() if stuck in it.runs] == ["complete"]
    up.until(lambda: up.status(key(110)) == up.status(key(120)) == GREEN)


def test_one_worker_runs_beside_a_full_queue_and_terminate_drains_it(up, provider):
    stall = provider.script("getBlock", faults.Stall(), on=[135])
    bulk = up.launch("campaign", fetch={"range": "130..139"})
    control.start_sensor(up.port, "live_worker")
    worker = next_worker(up)
    environment = up.process_of(worker.run).environ()
    assert (environment["GRPC_VERBOSITY"], environment["PYTHONSAFEPATH"]) == ("NONE", "1")
    provider.chain.advance_to(165)
    up.until(lambda: up.status(key(150)) == GREEN)
    assert len(up.runs("live")) == 1
    assert up.observed(keys.LIVE_TRANSACTIONS)[0]["health"] == "Healthy"
    stall.cancel()
    up.ended(bulk)

    up.terminate(worker.run)
    assert up.ended(worker.run) == "CANCELED"
    assert "Stopped" in [it["state"] for it in up.observed(keys.LIVE_TRANSACTIONS)]
    next_worker(up, worker.run)


@slow
def test_the_worker_comes_back_after_a_kill_and_the_time_between_is_repaired(up, provider):
    control.start_sensor(up.port, "live_worker")
    for everything in (False, True):
        worker = next_worker(up)
        victims = processes_in(up.home) if everything else [up.process_of(worker.run)]
        for process in victims:
            process.kill()
        first = provider.chain.tip + 1
        provider.chain.advance(40)
        if everything:
            up.process.wait()
            up.start()
        next_worker(up, worker.run)
        assert up.state(worker.run) == "FAILURE"
        provider.chain.advance(5)
        up.until(lambda first=first: up.status(key(first + 15)) == GREEN)
        up.until(lambda: not up.store.coverage.gaps())
        assert stored_bytes(up.store, SlotRange(first, first + 39)) == true_bytes(
            provider.chain, first, first + 39
        )
    assert any(it.is_success for it in up.runs("repair_gaps"))


def test_ctrl_c_leaves_no_process_and_no_secret(up):
    control.start_sensor(up.port, "live_worker")
    worker = next_worker(up)
    events = [str(event) for run in up.runs() for event in up.instance.all_logs(run.run_id)]
    up.store.close()  # Postgres would stay up for it.
    assert up.interrupt() == 0
    assert not processes_in(up.home) and not Cluster(up.home).running()
    logs = [*up.home.glob("logs/*"), *up.home.glob("dagster/**/*.*"), up.home / "up.txt"]
    texts = [*events, *(it.read_text(errors="replace") for it in logs if it.is_file())]
    assert not [it for it in texts if SECRET in it]

    Cluster(up.home).start()
    assert up.store.workers.latest().state == "Stopped"
    assert up.state(worker.run) == "CANCELED"


def test_a_port_in_use_says_what_to_do(ksp):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = ksp("up", "--port", port, status=2).stderr
    assert f"port {port} is in use" in said and "choose another, as with --port" in said


@pytest.mark.parametrize(
    ("url", "locations", "words"),
    [
        ("http://127.0.0.1/${UNSET_KEY}", [], "UNSET_KEY, which is not set"),
        ("${UNSET_KEY}", ["absent.py"], "absent.py is not a file"),
    ],
)
def test_bad_settings_stop_it_at_once(ksp, ksp_home, url, locations, words):
    write_settings(ksp_home, url, code_locations=locations)
    port, desk_port = free_ports(2)
    assert words in ksp("up", "--port", port, "--desk-port", desk_port, status=2).stderr
