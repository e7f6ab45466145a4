"""Supervises Dagster's web server, its daemon and the Desk, over one Store."""

import errno
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from ksp_pipeline.cli.output import count, note
from ksp_pipeline.cli.processes import Processes
from ksp_pipeline.defs import control, tags
from ksp_pipeline.errors import KspError, UsageError
from ksp_pipeline.settings import Settings
from ksp_pipeline.store.cluster import Cluster

HOST = "127.0.0.1"
_START_SECONDS = 240
_DRAIN_SECONDS = 45
_MOST_RESTARTS = 5
_STABLE_SECONDS = 300


@dataclass
class Service:
    arguments: tuple[object, ...]
    process: subprocess.Popen[bytes]
    restarts: int = 0
    started: float = field(default_factory=time.monotonic)


class Stack:
    """Leaving it stops the daemon, then the runs, then every other process. Postgres stays."""

    def __init__(self, settings: Settings, processes: Processes, port: int, desk_port: int) -> None:
        self.port = port
        self.url = f"http://{HOST}:{port}"
        self.desk_url = f"http://{HOST}:{desk_port}"
        self._desk_port = desk_port
        self._settings = settings
        self._processes = processes
        self._folder = settings.home_path / "dagster"
        self._services: dict[str, Service] = {}

    @contextmanager
    def opened(self) -> Iterator[None]:
        control.write_workspace(self._folder, self._settings)
        control.write_instance(self._folder, self._settings)
        if self._settings.desk_url == Settings().desk_url:
            os.environ["KSP_DESK_URL"] = self.desk_url
        os.environ.update(
            KSP_HOME=str(self._settings.home_path),
            DAGSTER_HOME=str(self._folder),
            DAGSTER_DISABLE_TELEMETRY="1",
            # gRPC's own log lines name the address of a stream.
            GRPC_VERBOSITY="NONE",
        )
        with ExitStack() as exits:
            store = exits.enter_context(self._settings.open_store())
            exits.enter_context(store.runs.coordinating())
            # A mistake in these would otherwise show only in a sensor's ticks.
            self._settings.remotes(store.network)
            self._settings.scope()
            store.ensure_partitions([])  # Fixes the width.
            self.instance = exits.enter_context(control.open_instance(self._folder))
            control.fail_unstarted(self.instance)
            exits.callback(self._processes.end_all)
            exits.callback(self._stop_runs)
            exits.callback(ignore_signals)
            yield

    def start(self) -> None:
        """Returns when the pages answer, with the definitions loaded."""
        workspace = ("--workspace", self._folder / "workspace.yaml")
        quiet = ("--code-server-log-level", "warning")
        address = ("--host", HOST, "--port", self.port)
        self._start("webserver", "dagster_webserver", *workspace, *quiet, *address)
        self._start(
            "daemon", "ksp_pipeline.defs.daemon", "run", *workspace, "--log-level", "warning"
        )
        self._start("desk", "ksp_pipeline", "serve", "--port", self._desk_port)
        self.wait_until(lambda: _answers(self.port) and _answers(self._desk_port))
        for name, cause in control.load_errors(self.port).items():
            problem = f"the code location {name} failed to load: {cause}"
            if name == tags.LOCATION:
                raise KspError(problem)
            note(f"ksp: {problem}", f"Mend it, then reload it at {self.url}/deployment/locations")

    def wait_until(self, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            for name, service in self._services.items():
                if service.process.poll() is not None:
                    raise KspError(f"the {name} did not start: {self._last_words(name)}")
            if time.monotonic() > deadline:
                logs = self._processes.log("daemon").parent
                raise KspError(f"Dagster was not ready in {_START_SECONDS} s: see {logs}")
            time.sleep(0.1)

    def supervise(self) -> None:
        """Until a signal comes, or a service keeps failing."""
        while True:
            time.sleep(1)
            for name, service in self._services.items():
                if service.process.poll() is None:
                    continue
                stable = time.monotonic() - service.started > _STABLE_SECONDS
                restarts = 1 if stable else service.restarts + 1
                if restarts > _MOST_RESTARTS:
                    raise KspError(f"the {name} keeps stopping: {self._last_words(name)}")
                note(f"The {name} stopped, and starts again.")
                # An outage of Postgres is the usual cause: the waits add up to two minutes.
                time.sleep(3 ** (restarts - 1))
                self._start(name, *service.arguments).restarts = restarts

    def _start(self, name: str, *arguments: object) -> Service:
        self._services[name] = Service(arguments, self._processes.start(name, *arguments))
        return self._services[name]

    def _last_words(self, name: str) -> str:
        log = self._processes.log(name)
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - 4096))
            lines = file.read().decode(errors="replace").strip().splitlines()
        return f"{lines[-1] if lines else 'it gave no reason'} (see {log})"

    def _stop_runs(self) -> None:
        # First, or it would launch new runs in place of those that are stopped.
        if daemon := self._services.get("daemon"):
            daemon.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                daemon.process.wait(10)
            daemon.process.kill()
            control.terminate_runs(self.instance, _DRAIN_SECONDS)


def require_free(port: int, advice: str) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            problem = "is in use: stop the program that holds it, or"
        else:
            problem = f"cannot be used ({os.strerror(error.errno or 0).lower()}):"
        raise UsageError(f"port {port} {problem} choose another, {advice}") from None


def release_postgres(settings: Settings) -> None:
    """Stops the private cluster, unless a command in another terminal is writing to it."""
    cluster = Cluster(settings.home_path)
    if settings.database_url or not cluster.running():
        return
    others = 0
    with suppress(KspError), settings.open_store() as store:
        # The server takes a moment to notice the processes that have just ended.
        for _ in range(20):
            if not (others := store.runs.other_clients()):
                break
            time.sleep(0.1)
    if others:
        note(f"Postgres stays up for {count(others, 'other connection')}: `ksp down` stops it.")
    else:
        cluster.stop()


def stop_on_signals() -> None:
    """The first one raises KeyboardInterrupt. No later one interrupts the cleaning up."""

    def interrupt(*_: object) -> None:
        ignore_signals()
        with suppress(OSError, RuntimeError):
            note("Stopping...")
        raise KeyboardInterrupt

    _handle(interrupt)


def ignore_signals() -> None:
    _handle(lambda *_: None)


def _handle(handler: Callable[..., None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, a closed terminal must not stop anything.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
