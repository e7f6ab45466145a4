"""One JSON-RPC exchange over HTTP. No error raised here holds a URL or a provider's words."""

import logging
import threading
import time
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any, Generic, TypeVar
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import msgspec
import urllib3
from urllib3 import exceptions

from ksp_pipeline.errors import BadData, EndpointError, UsageError
from ksp_pipeline.raw.jsontext import decode
from ksp_pipeline.transport.endpoints import Endpoint, host_of

T = TypeVar("T")

MAX_REPLY_BYTES = 256 << 20
"""After decompression."""
_CHUNK_BYTES = 2 << 20
_SHARED_BYTES = 128 << 20
"""Once a process's unfinished replies hold this much, those past one chunk go on one at a time."""
_TIMEOUTS_PER_REPLY = 10
_LONGEST_RETRY_AFTER = 3600
_ONE_LARGE_REPLY = threading.Lock()
_unfinished: dict[int, int] = {}
"""The bytes read so far, by thread."""

_RPC_MEANINGS = {
    -32001: "the slot is below its history",
    -32004: "it has no block for the slot yet",
    -32005: "the node is unhealthy",
    -32007: "it calls the slot skipped or missing",
    -32009: "it calls the slot skipped or missing from long-term storage",
    -32011: "it keeps no transaction history",
    -32014: "it has not written the block's statuses yet",
    -32015: "a transaction's version is newer than this KSP reads",
    -32016: "the node is behind",
    -32019: "its long-term storage failed",
    -32020: "it does not know the signature to page from",
    -32601: "it does not offer the method",
    -32602: "it refuses the parameters",
    -32603: "it failed internally",
}
_RPC_THROTTLED = (429, -32429)

# Its messages name the URL.
logging.getLogger("urllib3").setLevel(logging.CRITICAL)


class Throttled(EndpointError):
    retry_after: float | None = None


class _Failure(msgspec.Struct):
    code: int


class _Reply(msgspec.Struct, Generic[T]):
    result: T | msgspec.UnsetType | None = msgspec.UNSET
    error: _Failure | str | None = None


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        parts = urlsplit(endpoint.url)
        options: dict[str, Any] = {
            "maxsize": endpoint.concurrency,
            "retries": False,
            "timeout": urllib3.Timeout(connect=min(10, endpoint.timeout), read=endpoint.timeout),
        }
        headers = urllib3.make_headers(
            accept_encoding=True, user_agent="ksp", basic_auth=_credentials(endpoint.url)
        )
        self._headers = urllib3.HTTPHeaderDict(headers | {"content-type": "application/json"})
        self._headers.update(endpoint.headers)
        proxy = getproxies().get(parts.scheme)
        if proxy and not proxy_bypass(parts.hostname or ""):
            proxy = proxy if "://" in proxy else f"http://{proxy}"
            try:
                host_of(proxy, ("http", "https"))
            except UsageError:
                variable = f"{parts.scheme.upper()}_PROXY"
                raise UsageError(f"{variable} is not the URL of an http or https proxy") from None
            login = urllib3.make_headers(proxy_basic_auth=_credentials(proxy))
            self._manager: urllib3.PoolManager = urllib3.ProxyManager(
                proxy, proxy_headers=login, **options
            )
        else:
            self._manager = urllib3.PoolManager(**options)

    def close(self) -> None:
        for key in self._manager.pools.keys():  # noqa: SIM118 (it refuses plain iteration)
            self._manager.pools[key].close()

    def post(self, method: str, params: list[Any]) -> bytes:
        body = msgspec.json.encode({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        try:
            # A redirect would carry the secret headers elsewhere.
            response = self._manager.urlopen(
                "POST",
                self._endpoint.url,
                redirect=False,
                body=body,
                headers=self._headers,
                preload_content=False,
            )
            try:
                _check_status(response)
                return self._read(response)
            except BaseException:
                response.close()
                raise
            finally:
                response.release_conn()
        except (exceptions.HTTPError, OSError) as error:
            message, code = _describe(error)
        raise EndpointError(message, code)

    def _read(self, response: Any) -> bytes:
        deadline = time.monotonic() + _TIMEOUTS_PER_REPLY * self._endpoint.timeout
        compressed = "content-encoding" in response.headers
        chunks, size, alone, thread = [], 0, False, threading.get_ident()
        with ExitStack() as exits:
            exits.callback(_unfinished.pop, thread, None)
            while chunk := response.read1(_CHUNK_BYTES, decode_content=compressed):
                chunks.append(chunk)
                _unfinished[thread] = size = size + len(chunk)
                if size + (response.length_remaining or 0) > MAX_REPLY_BYTES:
                    chunks.clear()
                    raise EndpointError(f"a reply is over {MAX_REPLY_BYTES >> 20} MiB", "too_large")
                crowded = size >= _CHUNK_BYTES and sum(_unfinished.copy().values()) > _SHARED_BYTES
                if crowded and not alone:
                    alone = exits.enter_context(_ONE_LARGE_REPLY)
                if time.monotonic() > deadline:
                    raise EndpointError("a reply came too slowly", "timeout")
            return b"".join(chunks)


def result_of(reply: bytes, kind: Any) -> Any:
    """The result, as a `kind`."""
    envelope = decode(reply, _decoder(kind))
    if isinstance(envelope.error, _Failure):
        code = envelope.error.code
        if code in _RPC_THROTTLED:
            raise Throttled("it is throttling requests", "throttled")
        meaning = _RPC_MEANINGS.get(code, "it answered with an error")
        raise EndpointError(f"{meaning} (error {code})", f"rpc_{code}")
    if envelope.result is None:
        raise EndpointError("it answered null", "null")
    if envelope.result is msgspec.UNSET:
        raise BadData("the reply is not a JSON-RPC result")
    return envelope.result


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[_Reply[Any]]:
    return msgspec.json.Decoder(_Reply[kind])


def _check_status(response: Any) -> None:
    status, retry_after = response.status, response.headers.get("retry-after")
    if status == 429 or (status == 503 and retry_after):
        error = Throttled(f"it is throttling requests (HTTP {status})", "throttled")
        with suppress(exceptions.InvalidHeader, ValueError, OverflowError):
            seconds = urllib3.Retry().parse_retry_after(retry_after or "")
            error.retry_after = min(seconds, _LONGEST_RETRY_AFTER)
        raise error
    if status in (401, 402, 403):
        raise EndpointError(f"it refuses access (HTTP {status}): check its key", "unauthorized")
    if status != 200:
        raise EndpointError(f"it answered HTTP {status}", f"http_{status}")


def _describe(error: Exception) -> tuple[str, str]:
    match error:
        case exceptions.NameResolutionError():
            return "it is unreachable: its host name is unknown", "unreachable"
        case exceptions.ConnectTimeoutError() | exceptions.ProxyError():
            return "it is unreachable", "unreachable"
        case exceptions.SSLError():
            return "its TLS handshake or certificate failed", "tls"
        case exceptions.TimeoutError():
            return "it timed out", "timeout"
        case exceptions.DecodeError():
            return "its compressed reply is malformed", "bad_reply"
    return "it closed the connection, and the reply is cut off", "closed"


def _credentials(url: str) -> str | None:
    parts = urlsplit(url)
    return unquote(f"{parts.username}:{parts.password or ''}") if parts.username else None
