"""What a worker is given: its sources and its bounds. Settings import this, so it stays light."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, Self

import msgspec
from msgspec.structs import replace

from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.transport.endpoints import Endpoint, Name, check_headers, derive_id, host_of
from ksp_pipeline.transport.reconnect import ReconnectPolicy

Seconds = Annotated[float, msgspec.Meta(gt=0, le=86_400)]
Count = Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]


class Kind(NamedTuple):
    protocol: Literal["http", "ws", "grpc"]
    proves: bool
    """Whether it can prove a slot complete, when the provider filters nothing out."""


POLLED_BLOCKS = "http-blocks"
KINDS = {
    POLLED_BLOCKS: Kind("http", True),
    "ws-blocks": Kind("ws", True),
    "ws-logs": Kind("ws", False),
    "helius-transactions": Kind("ws", False),
    "grpc-blocks": Kind("grpc", True),
    "grpc-transactions": Kind("grpc", True),
    "grpc-status": Kind("grpc", True),
}
POLLED_HISTORY = "address-history"
"""What `http-blocks` turns into for an account scope without proof."""


class Source(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    kind: str
    url: str = ""
    """For `http-blocks` also an endpoint's id, or nothing: the endpoints with the role `live`."""
    id: Name = ""
    provider: Name = ""
    role: Literal["alternative", "complementary", "redundant", "specialized"] = "redundant"
    priority: int = 0
    """Lower goes first."""
    required: bool = False
    token: str = ""
    headers: dict[str, str] = {}

    def __repr__(self) -> str:
        return f"Source({self.id})"

    @classmethod
    def parse(cls, text: str) -> Self:
        """`KIND=URL`."""
        kind, _, url = text.partition("=")
        return cls(kind=kind, url=url.strip())

    @classmethod
    def beside(cls, endpoint: Endpoint) -> Self:
        return cls(kind="ws-logs", url=endpoint.websocket_url, headers=endpoint.headers)

    def known_kind(self) -> str:
        kind = self.kind.strip().lower().replace("_", "-")
        if kind not in KINDS:
            # What stands in the kind's place may be a URL, so it is not repeated.
            raise UsageError(f"a source is KIND=URL, and its kind is one of {', '.join(KINDS)}")
        return kind


@dataclass(frozen=True, repr=False)
class Feed:
    """A source that is checked and named, with its secrets."""

    source: Source
    endpoint_id: str
    """What its observations are credited to. Two streams of one bare URL are one witness."""
    polled: tuple[Endpoint, ...] = ()

    @classmethod
    def stream(cls, source: Source) -> Self:
        grpc = KINDS[source.kind].protocol == "grpc"
        try:
            host = host_of(source.url, ("http", "https") if grpc else ("ws", "wss"))
            check_headers(source.headers | {"x-token": source.token})
            if source.headers if grpc else source.token:
                raise UsageError("gRPC takes a token, and WebSocket takes headers")
        except UsageError as error:
            raise UsageError(f"source {source.id or source.kind}: {error}") from None
        endpoint_id = source.id or derive_id(source.url, host)
        id_ = source.id or f"{source.kind}.{endpoint_id}"
        return cls(replace(source, id=id_, provider=source.provider or host), endpoint_id)

    @classmethod
    def polling(cls, source: Source, endpoints: list[Endpoint], whole_blocks: bool) -> Self:
        source = replace(source, kind=POLLED_BLOCKS if whole_blocks else POLLED_HISTORY)
        id_ = source.id or (f"{source.kind}.{endpoints[0].id}" if source.url else source.kind)
        return cls(replace(source, id=id_), endpoints[0].id, tuple(endpoints))


class StorePolicy(ReconnectPolicy, frozen=True):
    """About an hour of patience. The delay stays short, since the worker's lock waits on it."""

    initial_delay: float = 0.25
    max_delay: float = 2.0
    max_attempts: int | None = 2_000


class Bounds(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The table `[live]` of ksp.toml."""

    proof: bool = False
    """Read whole blocks for an account scope too."""
    poll_interval: Seconds = 0.5
    stall_timeout: Seconds = 20.0
    drain_timeout: Seconds = 10.0
    snapshot_interval: Annotated[float, msgspec.Meta(gt=0, le=20)] = 1.0
    queue_bytes: Annotated[int, msgspec.Meta(ge=1 << 20, le=1 << 34)] = 64 << 20
    """For each source."""
    hydration_concurrency: Annotated[int, msgspec.Meta(ge=1, le=32)] = 4
    """Batches of signatures under way, each with up to eight requests."""
    repair_delay: Seconds = 5.0
    """How long a missing slot is left to replay and to other sources, before HTTP is asked."""
    repair_open_gaps: Count = 64
    repair_width: Count = 2_000
    repair_concurrency: Annotated[int, msgspec.Meta(ge=1, le=16)] = 2
    repair_tries: Annotated[int, msgspec.Meta(ge=1, le=20)] = 3
    reconnect: ReconnectPolicy = ReconnectPolicy()
    store: StorePolicy = StorePolicy()

    def whole_blocks(self, scope: Scope) -> bool:
        """Otherwise streams are filtered by the provider, and address history attests."""
        return self.proof or not scope.accounts


@dataclass(frozen=True, repr=False)
class Plan:
    feeds: list[Feed]
    endpoints: list[Endpoint]
    """They confirm streams, hydrate and repair."""
    scope: Scope
    bounds: Bounds
    processes: int

    def __post_init__(self) -> None:
        ids = [feed.source.id for feed in self.feeds]
        if repeated := {id_ for id_ in ids if ids.count(id_) > 1}:
            raise UsageError(f"two sources have the id {min(repeated)}")

    @property
    def whole_blocks(self) -> bool:
        return self.bounds.whole_blocks(self.scope)

    def proves(self, feed: Feed) -> bool:
        """Whether the source settles slots by itself."""
        return bool(feed.polled) or (self.whole_blocks and KINDS[feed.source.kind].proves)
