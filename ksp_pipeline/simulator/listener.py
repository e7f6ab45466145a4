"""A loopback TCP server with a thread for each connection, all of which it can cut."""

import selectors
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

HOST = "127.0.0.1"


def readable(*sockets: socket.socket, timeout: float | None = None) -> list[object]:
    with selectors.DefaultSelector() as selector:
        for each in sockets:
            selector.register(each, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select(timeout)]


class Connection:
    def __init__(self, peer: socket.socket) -> None:
        self.socket = peer
        self.closed = threading.Event()

    def cut(self) -> None:
        self.closed.set()
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


class Listener:
    def __init__(self, port: int, serve: Callable[[Connection], object]) -> None:
        self._serve = serve
        self._socket = socket.create_server((HOST, port), backlog=512, reuse_port=True)
        self._stop_signal, self._stop_wait = socket.socketpair()
        self._connections: dict[Connection, threading.Thread] = {}
        self._lock = threading.Lock()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def cut(self) -> None:
        with self._lock:
            connections = self._connections.copy()
        for connection in connections:
            connection.cut()
        for thread in connections.values():
            thread.join()

    def stop(self) -> None:
        with self._socket, self._stop_signal, self._stop_wait:
            self._stop_signal.send(b"\0")
            self._acceptor.join()
        self.cut()

    def _accept(self) -> None:
        while self._stop_wait not in readable(self._socket, self._stop_wait):
            with suppress(ConnectionError):
                connection = Connection(self._socket.accept()[0])
                thread = threading.Thread(target=self._run, args=[connection], daemon=True)
                with self._lock:
                    self._connections[connection] = thread
                    thread.start()

    def _run(self, connection: Connection) -> None:
        try:
            with connection.socket, suppress(OSError):
                connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._serve(connection)
        finally:
            with self._lock:
                del self._connections[connection]
