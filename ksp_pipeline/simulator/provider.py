"""A node on real loopback sockets."""

import socket
import time
from collections.abc import Callable
from functools import partial
from typing import Protocol, Self

from ksp_pipeline.simulator.http_server import HttpSession
from ksp_pipeline.simulator.listener import HOST, Listener
from ksp_pipeline.simulator.node import TICK, Node
from ksp_pipeline.simulator.ws_server import WebSocketSession


class Server(Protocol):
    def cut(self) -> None: ...

    def stop(self) -> None: ...


def _grpc_server(node: Node, port: int) -> Server:
    # Imported on demand: most providers never speak gRPC, and its runtime is slow to load.
    from ksp_pipeline.simulator.grpc_server import GrpcServer

    return GrpcServer(node, port)


SERVERS: dict[str, Callable[[Node, int], Server]] = {
    "http": lambda node, port: Listener(port, partial(HttpSession, node)),
    "ws": lambda node, port: Listener(port, lambda peer: WebSocketSession(node, peer).run()),
    "grpc": _grpc_server,
}


class Provider(Node):
    """A context manager. Each protocol's server starts when its URL is first read.

    `cut`, `down` and `up` take "http", "ws" or "grpc", and without any act on all that are in use.
    A URL may be given any path or query.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._ports: dict[str, socket.socket] = {}
        self._servers: dict[str, Server] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.down()
        for reservation in self._ports.values():
            reservation.close()

    @property
    def url(self) -> str:
        return f"http://{self._address('http')}"

    @property
    def ws_url(self) -> str:
        return f"ws://{self._address('ws')}"

    @property
    def grpc_url(self) -> str:
        return f"http://{self._address('grpc')}"

    def cut(self, *protocols: str) -> None:
        """Break the open connections; new ones are welcome."""
        for protocol in self._servers.keys() & (protocols or self._ports):
            self._servers[protocol].cut()

    def down(self, *protocols: str) -> None:
        """Break the open connections and refuse new ones."""
        for protocol in protocols or list(self._ports):
            self._port(protocol)
            if server := self._servers.pop(protocol, None):
                server.stop()

    def up(self, *protocols: str) -> None:
        """Listen again, at the same URL."""
        for protocol in set(protocols or self._ports) - self._servers.keys():
            self._servers[protocol] = SERVERS[protocol](self, self._port(protocol))

    def wait_for_subscribers(self, count: int = 1, timeout: float = 30) -> None:
        """Return once that many subscriptions, `slotSubscribe` aside, would see the next slot."""
        deadline = time.monotonic() + timeout
        while len(self.subscriptions) < count:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{len(self.subscriptions)} of {count} subscriptions arrived")
            time.sleep(TICK)

    def _address(self, protocol: str) -> str:
        if protocol not in self._ports:
            self.up(protocol)
        return f"{HOST}:{self._port(protocol)}"

    def _port(self, protocol: str) -> int:
        if protocol not in self._ports:
            # Bound but not listening: while the server is down, the port refuses and stays ours.
            reservation = self._ports[protocol] = socket.socket()
            reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            reservation.bind((HOST, 0))
        port: int = self._ports[protocol].getsockname()[1]
        return port
