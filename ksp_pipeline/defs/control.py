"""What `ksp up` and `ksp down` ask of Dagster."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import urllib3
import yaml
from dagster import DagsterError, DagsterInstance, DagsterRun, DagsterRunStatus, RunsFilter

from ksp_pipeline.defs import tags
from ksp_pipeline.defs.launcher import is_on_celery
from ksp_pipeline.errors import KspError, UsageError
from ksp_pipeline.settings import Settings

UNDER_WAY = [DagsterRunStatus.STARTING, DagsterRunStatus.STARTED, DagsterRunStatus.CANCELING]

_LOCATIONS = """{ workspaceOrError { ... on Workspace { locationEntries { name
    locationOrLoadError { ... on PythonError { message errorChain { error { message } } } }
} } } }"""
_START_SENSOR = """mutation ($it: SensorSelector!) { startSensor(sensorSelector: $it) {
    __typename ... on Error { message } } }"""
_LAUNCH = """mutation ($it: ExecutionParams!) { launchRun(executionParams: $it) {
    __typename ... on LaunchRunSuccess { run { id } } ... on Error { message }
    ... on RunConfigValidationInvalid { errors { message } } } }"""
_REPOSITORY = {"repositoryLocationName": tags.LOCATION, "repositoryName": "__repository__"}


def write_instance(folder: Path, settings: Settings) -> None:
    config = yaml.safe_load(Path(__file__).with_name("dagster.yaml").read_text())
    for limit in config["concurrency"]["runs"]["tag_concurrency_limits"]:
        limit["limit"] = settings.concurrent_runs
    if settings.broker_url:
        # With a worker down, a launched run waits for another to finish a whole partition.
        config["run_monitoring"]["start_timeout_seconds"] = 3600
    _write(folder / "dagster.yaml", config)


def write_workspace(folder: Path, settings: Settings) -> None:
    ours = {"module_name": "ksp_pipeline.defs.definitions", "working_directory": str(folder)}
    locations = {tags.LOCATION: ("python_module", ours)}
    for text in settings.code_locations:
        if text.endswith(".py") or "/" in text:
            path = Path(text).expanduser().absolute()
            if not path.is_file():
                raise UsageError(f"the code location {path} is not a file")
            name = f"{path.parent.name}/{path.name}" if path.name in locations else path.name
            target = {"relative_path": str(path), "working_directory": str(path.parent)}
            locations[name] = "python_file", target
        elif text != tags.LOCATION:
            target = {"module_name": text, "working_directory": str(Path.cwd())}
            locations[text] = "python_module", target
        else:
            raise UsageError(f"the code location name {text} is KSP's own")
    entries = [{kind: {**it, "location_name": name}} for name, (kind, it) in locations.items()]
    _write(folder / "workspace.yaml", {"load_from": entries})


def graphql(port: int, query: str, **variables: Any) -> Any:
    try:
        with urllib3.HTTPConnectionPool("127.0.0.1", port, timeout=120, retries=False) as server:
            reply = server.request(
                "POST", "/graphql", json={"query": query, "variables": variables}
            )
            answer = reply.json()
    except (urllib3.exceptions.HTTPError, ValueError):
        raise KspError("Dagster's web server does not answer") from None
    if answer.get("errors"):
        raise KspError(f"Dagster refused a request: {answer['errors'][0]['message']}")
    return answer["data"]


def load_errors(port: int) -> dict[str, str]:
    """The web server stays up when a code location fails to load, so it has to be asked."""
    errors = {}
    for entry in graphql(port, _LOCATIONS)["workspaceOrError"]["locationEntries"]:
        if error := entry["locationOrLoadError"]:
            cause = error["errorChain"][-1]["error"] if error["errorChain"] else error
            errors[entry["name"]] = cause["message"].strip()
    return errors


def start_sensor(port: int, name: str) -> None:
    answer = graphql(port, _START_SENSOR, it=_REPOSITORY | {"sensorName": name})["startSensor"]
    if answer["__typename"] != "Sensor":
        raise KspError(f"Dagster did not start the sensor {name}: {answer}")


def launch(port: int, job: str, config: dict[str, Any]) -> str:
    """As the Launchpad does. Returns the run's id."""
    request = {"selector": _REPOSITORY | {"jobName": job}, "runConfigData": config}
    answer = graphql(port, _LAUNCH, it=request)["launchRun"]
    if "run" not in answer:
        raise KspError(f"Dagster did not launch {job}: {answer}")
    return str(answer["run"]["id"])


def terminate_runs(instance: DagsterInstance, patience: float) -> None:
    """Those on this machine, as the Terminate button does. Queued runs wait for the next start."""
    asked: set[str] = set()
    deadline = time.monotonic() + patience
    while (runs := _local_runs(instance)) and time.monotonic() < deadline:
        for run in runs:
            if run.run_id not in asked:
                asked.add(run.run_id)
                reached = False
                with suppress(DagsterError):
                    reached = instance.run_launcher.terminate(run.run_id)
                if not reached:
                    _cancel(instance, run)
        time.sleep(0.2)
    for run in runs:
        _cancel(instance, run)


def fail_unstarted(instance: DagsterInstance) -> None:
    """A run that was killed before its first heartbeat would keep its place until it times out."""
    for run in _local_runs(instance):
        if run.status == DagsterRunStatus.STARTING:
            instance.report_run_failed(run, "KSP was killed while this run was starting.")


def _cancel(instance: DagsterInstance, run: DagsterRun) -> None:
    if (now := instance.get_run_by_id(run.run_id)) and not now.is_finished:
        instance.report_run_canceled(now, "KSP was stopped.")


def _local_runs(instance: DagsterInstance) -> list[DagsterRun]:
    return [it for it in instance.get_runs(RunsFilter(statuses=UNDER_WAY)) if not is_on_celery(it)]


def open_instance(folder: Path) -> DagsterInstance:
    return DagsterInstance.from_config(str(folder))


def _write(path: Path, content: Any) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.write_text("# KSP rewrites this file at each start.\n" + yaml.safe_dump(content))
