"""What a provider can do in place of answering: `provider.script(target, fault, on=, times=)`.

| Target                                | `on` holds         | Faults                             |
|---------------------------------------|--------------------|------------------------------------|
| an HTTP method, or "http" for all     | first parameters   | RpcError, Result, Http, CutOff,    |
|                                       | (slots, signatures)| Raw, Drop, Stall                   |
| "ws": the handshake                   |                    | Http, Drop, Stall                  |
| a WebSocket method ("blockSubscribe") | first parameters   | RpcError, Result, Drop             |
| a gRPC method, or "grpc" for all      |                    | GrpcError, Drop, Stall             |
| "ws-slot": each slot, as it falls due | slots              | Omit, Twice, Stall, Silence, Drop, |
|                                       |                    | CutOff, Raw, NullBlock,            |
|                                       |                    | ZeroSignature                      |
| "grpc-slot": likewise                 | slots              | Omit, Twice, Stall, Silence, Drop, |
|                                       |                    | CutOff, Raw, GrpcError             |

A slow stream is `Stall(seconds)` on every slot. `Provider.cut`, `down` and `up` act on sockets.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field


class Fault:
    pass


@dataclass
class RpcError(Fault, Exception):
    """Without a message, the code's usual one."""

    code: int
    message: str | None = None
    data: object = None


@dataclass
class Result(Fault):
    value: object


@dataclass
class Http(Fault):
    status: int
    body: bytes | str = b""
    retry_after: int | str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    def all_headers(self) -> dict[str, str]:
        wait = {} if self.retry_after is None else {"Retry-After": str(self.retry_after)}
        return {**wait, **self.headers}


@dataclass
class GrpcError(Fault, Exception):
    """`status` is a name, such as OUT_OF_RANGE."""

    status: str
    message: str = ""


class CutOff(Fault):
    """Half of the true JSON in a sound HTTP reply; on a stream, half of the slot and then a cut."""


@dataclass
class Raw(Fault):
    """These bytes as the whole HTTP reply, status line included, or as a stream's message."""

    data: bytes


class Drop(Fault):
    """Close the connection without a word."""


@dataclass
class Stall(Fault):
    """Hold the answer that long, or until the rule is cancelled. A stream's pings go on."""

    seconds: float = float("inf")


class Silence(Stall):
    """A stall without WebSocket pongs or Yellowstone pings and pongs."""


class Omit(Fault):
    pass


class Twice(Fault):
    pass


@dataclass
class NullBlock(Fault):
    error: object = "BlockStoreError"


class ZeroSignature(Fault):
    """One more log notification, with the all-zero signature."""


NULL = Result(None)
HTML = Http(
    200, "<html><body><h1>Just a moment</h1></body></html>", headers={"Content-Type": "text/html"}
)
