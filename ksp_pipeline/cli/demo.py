"""`ksp up --demo`: the simulator's chain, in a home that starts empty each time."""

import json
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ksp_pipeline.cli.homes import DEMO_MARKER, demo_folder, given_home
from ksp_pipeline.cli.processes import LOCK_FILE, Processes
from ksp_pipeline.cli.stack import Stack
from ksp_pipeline.defs import demo
from ksp_pipeline.errors import KspError, UsageError
from ksp_pipeline.settings import FILE_NAME, Settings
from ksp_pipeline.store.cluster import Cluster

_WIDTH = 50
_SETTINGS = """\
# The demo writes this file, and empties this folder, at each start.
network = "demo"
partition_width = {width}
processes = 1

[[endpoints]]
id = "truncating"
url = "{truncating[url]}"
priority = 0

[[endpoints]]
id = "faithful"
url = "{faithful[url]}"
priority = 1

[[endpoints]]
id = "flaky"
url = "{flaky[url]}"
priority = 2

[[sources]]
id = "truncating-poll"
kind = "http-blocks"
url = "truncating"

[[sources]]
id = "faithful-ws"
kind = "ws-blocks"
url = "{faithful[ws_url]}"

[[sources]]
id = "flaky-grpc"
kind = "grpc-blocks"
url = "{flaky[grpc_url]}"
"""


def demo_home() -> Path:
    if home := demo_folder():
        return home
    home = given_home() / "demo"
    home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.mkdir(mode=0o700, exist_ok=True)
    if any(home.iterdir()):
        raise UsageError(f"{home} was not made by the demo, which would empty it: move it away")
    (home / DEMO_MARKER).touch()
    return home


@contextmanager
def simulated(home: Path, processes: Processes) -> Iterator[str]:
    """Makes the demo's settings this process's own. Yields what a shell needs to share them."""
    variables = (f"KSP_{name.upper()}" for name in Settings.__struct_fields__ if name != "home")
    hidden = [name for name in variables if os.environ.pop(name, None)]
    os.environ["KSP_HOME"] = str(home)
    cluster = Cluster(home)
    cluster.stop()
    for path in home.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.name not in (LOCK_FILE, DEMO_MARKER):
            path.unlink()
    with processes.start("simulator", "ksp_pipeline.simulator", "demo", piped=True) as simulator:
        assert simulator.stdout
        if not (line := simulator.stdout.readline()):
            raise KspError(f"the simulator did not start: see {processes.log('simulator')}")
        providers = {it["id"]: it for it in json.loads(line)["providers"]}
        (home / FILE_NAME).write_text(_SETTINGS.format(width=_WIDTH, **providers))
        try:
            yield " ".join([f"KSP_HOME={shlex.quote(str(home))}", *(f"{it}=" for it in hidden)])
        finally:
            cluster.stop()


def start(stack: Stack) -> None:
    # The daemon looks for backfills as it starts, so this one need not wait for its next look.
    demo.submit_backfill(stack.instance)
    stack.start()
    demo.turn_on(stack.port)
    stack.wait_until(lambda: demo.is_backfilling(stack.instance))
    demo.examine(stack.port)
