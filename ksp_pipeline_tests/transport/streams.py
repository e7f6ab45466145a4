"""What the WebSocket and Yellowstone tests share."""

import asyncio
import functools
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from ksp_pipeline.errors import EndpointError

SECRET = "s3cr3t-planted"


def in_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 60))

    return run


@contextmanager
def fails_with(code):
    with pytest.raises(EndpointError) as caught:
        yield
    error = caught.value
    assert error.code == code
    assert SECRET not in str(error) and "127.0.0.1" not in str(error)
    assert error.__cause__ is None and error.__context__ is None


@contextmanager
def refusing_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


async def settled(count):
    """The value at which a growing count comes to rest."""
    last = None
    while last != count():
        last = count()
        await asyncio.sleep(0.3)
    return last


def certificate(folder):
    """The files of a self-signed certificate for 127.0.0.1, and of its key."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=ksp"
        " -addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"
