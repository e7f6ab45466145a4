"""Dagster as a user has it: in this process, or as the whole of `ksp up`."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from dagster import AssetRecordsFilter, RunsFilter, build_schedule_context, build_sensor_context

from ksp_pipeline.defs import SLOT_PARTITIONS, control, keys
from ksp_pipeline.defs.definitions import defs
from ksp_pipeline.defs.partitions import partition_key
from ksp_pipeline.settings import load_settings
from ksp_pipeline_tests.fixtures import NETWORK

WIDTH = 10
GREEN, RED, MISSING = ({it} for it in ("MATERIALIZED", "FAILED", None))

slow = pytest.mark.skipif(not os.environ.get("KSP_TEST_SLOW"), reason="set KSP_TEST_SLOW=1")

_TERMINATE = "mutation ($it: String!) { terminateRun(runId: $it) { __typename } }"


def key(slot):
    return partition_key(slot // WIDTH, WIDTH)


def write_settings(home, *urls, **settings):
    """The endpoints are named a, b, c, in order of priority."""
    settings = {"network": NETWORK, "partition_width": WIDTH, "processes": 1} | settings
    lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
    for rank, url in enumerate(urls):
        lines += ["[[endpoints]]", f'id = "{"abc"[rank]}"', f'url = "{url}"', f"priority = {rank}"]
    (home / "ksp.toml").write_text("\n".join(lines))


def wait_until(condition, explain=lambda: "", seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"it never happened\n{explain()}"
        time.sleep(0.3)
    return found


def free_ports(count):
    with ExitStack() as exits:
        servers = [
            exits.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [it.getsockname()[1] for it in servers]


def processes_in(home):
    """Every process that was given this KSP_HOME, or a folder in it."""
    return [
        it
        for it in psutil.process_iter(["environ"])
        if it.pid != os.getpid()
        and f"{(it.info['environ'] or {}).get('KSP_HOME')}/".startswith(f"{home}/")
    ]


class Events:
    """What the UI would show."""

    def status(self, partition, assets=keys.PROVEN):
        found = (
            self.instance.get_status_by_partition(it, [partition], SLOT_PARTITIONS) for it in assets
        )
        return {it and it[partition] and it[partition].name for it in found}

    def shown(self, asset, partition=None):
        """The metadata of the latest materialization, if any."""
        wanted = AssetRecordsFilter(asset, asset_partitions=partition and [partition])
        records = self.instance.fetch_materializations(wanted, limit=1).records
        return plain(records[0].asset_materialization.metadata) if records else None

    def observed(self, asset):
        records = self.instance.fetch_observations(asset, limit=1000, ascending=True).records
        return [plain(it.asset_observation.metadata) for it in records]

    def check(self, check):
        """Its latest evaluation."""
        return self.instance.get_latest_asset_check_evaluation_record(check.key).evaluation

    def runs(self, job=None):
        return self.instance.get_runs(RunsFilter(job_name=job), ascending=True)


def plain(metadata):
    return {
        name: [row.data for row in it.records] if hasattr(it, "records") else it.value
        for name, it in metadata.items()
    }


class InProcess(Events):
    """Real runs on the real instance. The test takes the daemon's place."""

    def __init__(self, instance):
        self.instance = instance
        self._cursors = {}

    def run(self, job, partition=None, only=None, tags=None, **ops):
        """Each keyword is an op, with its config."""
        return defs.resolve_job_def(job).execute_in_process(
            {"ops": {name: {"config": it} for name, it in ops.items()}},
            self.instance,
            partition,
            raise_on_error=False,
            asset_selection=only,
            tags=tags,
        )

    def materialize(self, asset, partition=None, **ops):
        return self.run("__ASSET_JOB", partition, [asset], **ops)

    def tick(self, name):
        sensor = defs.resolve_sensor_def(name)
        cursor, ref = self._cursors.get(name), self.instance.get_ref()
        with build_sensor_context(self.instance, cursor, definitions=defs, instance_ref=ref) as it:
            tick = sensor.evaluate_tick(it)
        self._cursors[name] = tick.cursor
        return tick

    def tick_schedule(self, name):
        with build_schedule_context(self.instance, repository_def=defs.get_repository_def()) as it:
            return defs.resolve_schedule_def(name).evaluate_tick(it)


def failure_of(result):
    assert not result.success
    return result.get_step_failure_events()[0].step_failure_data.user_failure_data.description


def output_of(result):
    assert result.success, failure_of(result)
    (event,) = result.filter_events(lambda it: it.is_successful_output)
    return plain(event.step_output_data.metadata)


class Up(Events):
    """A real `ksp up`, driven through the API that the UI uses."""

    def __init__(self, home, *arguments, **environment):
        self.home = home
        self.environment = {"KSP_HOME": str(home), **environment}
        self.port, self.desk_port = free_ports(2)
        self.url = f"http://127.0.0.1:{self.port}"
        self._arguments = ["up", "--port", self.port, "--desk-port", self.desk_port, *arguments]

    def command(self, *arguments, **options):
        return subprocess.Popen(
            [sys.executable, "-m", "ksp_pipeline", *map(str, arguments)],
            env=os.environ | self.environment,
            start_new_session=True,
            **options,
        )

    def start(self):
        with (self.home / "up.txt").open("w") as file:
            self.process = self.command(*self._arguments, stdout=file, stderr=file)
        wait_until(lambda: "Ready" in self.output() or self.process.poll() is not None, self.output)
        assert self.process.poll() is None, self.output()

    @contextmanager
    def running(self, folder=""):
        """`folder` is where the demo has its own home."""
        try:
            self.start()
            with ExitStack() as exits:
                with self.settings_of(self.home / folder) as settings:
                    self.store = exits.enter_context(settings.open_store())
                    dagster_home = settings.home_path / "dagster"
                    self.instance = exits.enter_context(control.open_instance(dagster_home))
                yield self
        finally:
            self.command("down", stderr=subprocess.DEVNULL).wait()
            self.process.wait()

    @contextmanager
    def settings_of(self, home):
        with pytest.MonkeyPatch.context() as patch:
            shared = self.environment if home == self.home else {}
            for name, value in (shared | {"KSP_HOME": str(home)}).items():
                patch.setenv(name, value)
            yield load_settings()

    def interrupt(self):
        """Ctrl-C. Returns the exit status."""
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(240)

    def output(self):
        return (self.home / "up.txt").read_text()

    def until(self, condition):
        def explain():
            runs = [f"{it.job_name} {it.status.name} {it.tags}" for it in self.runs()]
            logs = [it.read_text()[-3000:] for it in self.home.glob("**/logs/daemon.log")]
            return "\n".join([*runs, *logs, self.output()])

        return wait_until(condition, explain)

    def launch(self, job, **ops):
        config = {"ops": {name: {"config": it} for name, it in ops.items()}}
        return control.launch(self.port, job, config)

    def terminate(self, run_id):
        answer = control.graphql(self.port, _TERMINATE, it=run_id)
        assert answer["terminateRun"]["__typename"] == "TerminateRunSuccess"

    def state(self, run_id):
        return self.instance.get_run_by_id(run_id).status.name

    def ended(self, run_id):
        self.until(lambda: self.instance.get_run_by_id(run_id).is_finished)
        return self.state(run_id)

    def process_of(self, run_id):
        def pids():
            events = (it.dagster_event for it in self.instance.all_logs(run_id))
            return [it.pid for it in events if it and it.is_step_start]

        return psutil.Process(self.until(pids)[0])

    def backfill(self, partitions, assets=keys.PROVEN):
        query = """mutation ($it: LaunchBackfillParams!) {
            launchPartitionBackfill(backfillParams: $it) { __typename } }"""
        selection = [{"path": list(it.path)} for it in assets]
        answer = control.graphql(
            self.port, query, it={"assetSelection": selection, "partitionNames": partitions}
        )
        assert answer["launchPartitionBackfill"]["__typename"] == "LaunchBackfillSuccess"
