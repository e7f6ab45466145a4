"""Waits for one transaction with `signatureSubscribe`, then stores it from HTTP."""

import asyncio
import logging
import time
from contextlib import suppress

from ksp_pipeline.errors import EndpointError, NotFound
from ksp_pipeline.ingest.fetcher import Fetcher
from ksp_pipeline.ingest.tasks import TransactionTask
from ksp_pipeline.live.plan import Source
from ksp_pipeline.raw.wire import signature_text
from ksp_pipeline.transport import websocket
from ksp_pipeline.transport.reconnect import Backoff, ReconnectPolicy

log = logging.getLogger(__name__)

_LOOK_EVERY = 10.0
"""A subscription that has gone silent looks like a transaction that has not landed."""
_LOOK_EVERY_ONCE_NOTIFIED = 0.5


def wait_for_transaction(fetcher: Fetcher, source: Source, signature: bytes, seconds: float) -> int:
    """Returns its slot. Only HTTP is believed, so the stream's network needs no check."""
    return asyncio.run(_Watch(fetcher, source, signature).wait(seconds))


class _Watch:
    def __init__(self, fetcher: Fetcher, source: Source, signature: bytes) -> None:
        self._fetcher = fetcher
        self._source = source
        self._signature = signature
        self._look = asyncio.Event()

    async def wait(self, seconds: float) -> int:
        deadline = time.monotonic() + seconds
        listener = asyncio.create_task(self._listen())
        task = TransactionTask(self._signature, "live", tries=1)
        try:
            while True:
                self._look.clear()
                outcome = await asyncio.wrap_future(self._fetcher.submit(task))
                if isinstance(outcome, list):
                    return outcome[0].slot
                if not isinstance(outcome, EndpointError):
                    raise outcome
                if (left := deadline - time.monotonic()) <= 0:
                    cause = "" if outcome.code == "null" else f" ({outcome})"
                    raise NotFound(f"no endpoint had it finalized within {seconds:g} s{cause}")
                pause = _LOOK_EVERY_ONCE_NOTIFIED if listener.done() else _LOOK_EVERY
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._look.wait(), min(left, pause))
        finally:
            listener.cancel()
            await asyncio.gather(listener, return_exceptions=True)

    async def _listen(self) -> None:
        source, backoff = self._source, Backoff(ReconnectPolicy())
        wanted = [websocket.signature(signature_text(self._signature))]
        while True:
            try:
                async with websocket.subscribe(
                    source.url, wanted, headers=source.headers
                ) as frames:
                    # Nodes do not report what landed before the subscription.
                    self._look.set()
                    await anext(frames)
                return
            except EndpointError as error:
                if not backoff.attempts:
                    log.warning("the subscription failed, so HTTP is polled meanwhile: %s", error)
            finally:
                self._look.set()
            await asyncio.sleep(backoff.failed() or 0)
