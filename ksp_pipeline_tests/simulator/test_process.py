import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest
from websockets.sync.client import connect

from ksp_pipeline.simulator.demo import CYCLE_SECONDS, Demo
from ksp_pipeline_tests.simulator.calls import FULL, error_code, post

COMMAND = [sys.executable, "-m", "ksp_pipeline.simulator"]


@contextmanager
def simulator(*arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *arguments], **pipes) as process:
        yield json.loads(process.stdout.readline())
    assert process.returncode == 0


def test_the_demo_announces_itself_and_ends_with_its_input():
    with simulator("demo") as ready:
        assert [each["id"] for each in ready["providers"]] == ["truncating", "faithful", "flaky"]
        assert ready["tip"] - ready["first_slot"] > 300
        for provider in ready["providers"]:
            assert post(provider["url"], "getSlot").json()["result"] >= ready["tip"]


def test_a_folder_is_served(tmp_path, chain):
    (tmp_path / "100.json").write_text(json.dumps({"result": chain.block(100)}))
    with simulator("files", tmp_path) as ready:
        reply = post(ready["providers"][0]["url"], "getBlock", 100, FULL)
        assert reply.json()["result"] == chain.block(100)


def test_a_folder_without_blocks_is_refused(tmp_path):
    done = subprocess.run([*COMMAND, "files", tmp_path], capture_output=True, text=True)
    assert done.returncode == 2 and "found no block file" in done.stderr


def test_the_demos_providers_have_their_faults(monkeypatch):
    demo = Demo(int(time.time()))
    with ExitStack() as stack:
        truncating, faithful, flaky = map(stack.enter_context, demo.providers.values())
        slots = list(demo.chain.slots(last=200))
        assert any(truncating.block(slot) != faithful.block(slot) for slot in slots)
        assert any(flaky.block(slot) != faithful.block(slot) for slot in slots)
        assert demo.chain.has_block(37) and error_code(flaky, "getBlock", 37, FULL) == -32007

        url, in_the_outage = flaky.ws_url, demo._began + CYCLE_SECONDS - 1
        with monkeypatch.context() as patch:
            patch.setattr("time.monotonic", lambda: in_the_outage)
            demo.tick()
        with pytest.raises(ConnectionRefusedError), connect(url, proxy=None):
            pass
