"""The listening socket, and the HTTP server on it."""

import errno
import os
import socket

import uvicorn
from starlette.types import ASGIApp

from ksp_pipeline.desk.guard import SHORTEST_TOKEN, TOKEN_VARIABLE, is_loopback
from ksp_pipeline.errors import KspError, UsageError

MAX_CONNECTIONS = 128
_DRAIN_SECONDS = 5
# Longer than clients keep an idle connection, or a post can cross its closing and be lost.
_IDLE_SECONDS = 75


def listen(host: str, port: int, token: str) -> socket.socket:
    if token and len(token) < SHORTEST_TOKEN:
        raise UsageError(f"{TOKEN_VARIABLE} is too short: use {SHORTEST_TOKEN} characters or more")
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise UsageError(f"--host {host[:100]!r} is not an address of this machine") from None
    family, _, _, _, address = min(found, key=lambda it: it[0])
    if not token and not is_loopback(str(address[0])):
        raise UsageError(
            f"other machines could reach {host}: set {TOKEN_VARIABLE} to a secret of "
            f"{SHORTEST_TOKEN} characters or more, or leave --host out"
        )
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise KspError(
                f"port {port} is in use: stop what listens there, or choose another with --port"
            ) from None
        cause = os.strerror(error.errno or 0)
        raise KspError(f"cannot listen on {host}, port {port}: {cause}") from None
    # Accepted sockets inherit it. Without it, a reply sent in two writes waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        limit_concurrency=MAX_CONNECTIONS,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    return uvicorn.Server(config)
