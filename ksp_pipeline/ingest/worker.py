"""A pipeline in a process of its own.

It is a plain subprocess, since Celery refuses `multiprocessing` children. Its set-up, secrets
included, goes through a socket, and it exits when that closes: it cannot outlive its parent.
"""

import os
import socket
import subprocess
import sys
import threading
import traceback
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from ksp_pipeline.errors import KspError, StoreUnavailable
from ksp_pipeline.ingest.pipeline import Pipeline
from ksp_pipeline.ingest.tasks import Context, Outcome, Task
from ksp_pipeline.store.facade import Store
from ksp_pipeline.transport.endpoints import Endpoint
from ksp_pipeline.transport.pool import Pool


@dataclass(frozen=True, repr=False)
class Setup:
    database_url: str
    endpoints: list[Endpoint]
    floors: dict[str, int]
    run: str
    live: bool
    threads: int


class WorkerLost(StoreUnavailable):
    """Its tasks may or may not be committed; running them again is safe."""


class Worker:
    def __init__(self, setup: Setup) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            # A session of its own keeps the terminal's Ctrl-C for the parent to handle.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        self.ready = False
        self.alive = True
        self._channel = Connection(ours.detach())
        self._outbox: SimpleQueue[Any] = SimpleQueue()
        self._outbox.put(setup)
        self._futures: dict[int, Future[Outcome]] = {}
        self._numbers = count()
        self._lock = threading.Lock()
        self._threads = [
            threading.Thread(target=work, name="ksp-worker", daemon=True)
            for work in (self._send_all, self._receive_all)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, task: Task) -> Future[Outcome]:
        """Never blocks."""
        future: Future[Outcome] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self.alive:
                self._futures[number := next(self._numbers)] = future
                self._outbox.put((number, task))
            else:
                future.set_result(WorkerLost("a worker process ended unexpectedly"))
        return future

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._outbox.put(None)
        for thread in self._threads:
            thread.join()
        self._channel.close()

    def _send_all(self) -> None:
        with suppress(OSError):
            while (message := self._outbox.get()) is not None:
                self._channel.send(message)

    def _receive_all(self) -> None:
        cause: KspError = WorkerLost("a worker process ended unexpectedly")
        with suppress(EOFError, OSError):
            cause = (refusal := self._channel.recv()) or cause
            self.ready = not refusal
            while self.ready:
                number, outcome = self._channel.recv()
                future = self._futures.pop(number)
                if isinstance(outcome, RuntimeError):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)
        with self._lock:
            self.alive = False
        while self._futures:
            self._futures.popitem()[1].set_result(cause)


def serve() -> None:
    channel, sending = Connection(0), threading.Lock()

    def reply(number: int, future: Future[Outcome]) -> None:
        error = future.exception()
        outcome = (
            RuntimeError("".join(traceback.format_exception(error))) if error else future.result()
        )
        with sending, suppress(OSError):
            channel.send((number, outcome))

    with suppress(EOFError, OSError):
        setup: Setup = channel.recv()
        try:
            store = Store(setup.database_url)
        except KspError as error:
            channel.send(error)
            return
        throttle = store.throttle(live=setup.live)
        pool = Pool(setup.endpoints, throttle, store.network, store.genesis_hash, setup.floors)
        pipeline = Pipeline(store, Context(pool, setup.run), setup.threads)
        channel.send(None)
        while True:
            number, task = channel.recv()
            pipeline.submit(task).add_done_callback(partial(reply, number))
    os._exit(0)
