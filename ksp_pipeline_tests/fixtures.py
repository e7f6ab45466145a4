"""A Store, a chain with its provider, and the `ksp` command."""

import json
import os
import subprocess
import sys

import pytest

from ksp_pipeline.simulator import Chain, Provider
from ksp_pipeline.store.facade import Store

NETWORK = "simnet"


class Command:
    """Runs the real `ksp` in a subprocess, on one database."""

    def __init__(self, database_url):
        self.environment = {"KSP_DATABASE_URL": database_url, "KSP_NETWORK": NETWORK}

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen(
            [sys.executable, "-m", "ksp_pipeline", *map(str, arguments)],
            env=os.environ | self.environment,
            **pipes | options,
        )

    def __call__(self, *arguments, status=0, input=None):
        with self.start(*arguments, stdin=subprocess.PIPE) as process:
            out, err = process.communicate(input)
        assert "Traceback" not in err, err
        assert process.returncode == status, out + err
        return subprocess.CompletedProcess(arguments, status, out, err)

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)


@pytest.fixture
def store(database_url):
    with Store(database_url, NETWORK) as store:
        yield store


@pytest.fixture
def chain():
    return Chain(
        seed=1, first_slot=100, tip=140, skipped={105, 106, 119, 120}, transactions_per_block=6
    )


@pytest.fixture
def provider(chain):
    with Provider(chain) as provider:
        yield provider


@pytest.fixture
def ksp(database_url):
    return Command(database_url)
