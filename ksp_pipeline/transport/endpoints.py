"""An HTTP endpoint. Its URL and headers may be secret, so everywhere else it appears as its id."""

import hashlib
import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec

from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.limits import Limits
from ksp_pipeline.raw.networks import NETWORKS

Role = Literal["backfill", "hydration", "live"]
Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}\Z")]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e12)]

_PUBLIC_HOSTS = {"api.mainnet-beta.solana.com"} | {
    urlsplit(network.public_url).hostname for network in NETWORKS.values()
}
# Published: 40 calls of one method in 10 s, and 100 MB in 30 s, counting replies under way.
_PUBLIC_LIMITS = Limits(requests_per_second=3.5, bytes_per_second=2.5e6, concurrency=2)
_DEFAULT_LIMITS = Limits(requests_per_second=None, bytes_per_second=None, concurrency=32)
_MOST_BY_DEFAULT = 128


class Endpoint(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    url: str
    id: Name = ""
    provider: Name = ""
    headers: dict[str, str] = {}
    priority: int = 0
    """Lower goes first. Endpoints of equal priority share the work."""
    roles: frozenset[Role] = frozenset({"backfill", "hydration", "live"})
    requests_per_second: Positive | None = None
    bytes_per_second: Positive | None = None
    concurrency: Annotated[int, msgspec.Meta(ge=1, le=1024)] | None = None
    timeout: Positive = 30.0
    """Seconds of silence before a request is given up."""

    def __repr__(self) -> str:
        return f"Endpoint({self.id})"

    def resolved(self) -> "Endpoint":
        """Checked, with a name and limits where it had none."""
        host = host_of(self.url, ("http", "https"))
        check_headers(self.headers)
        limits = _PUBLIC_LIMITS if host in _PUBLIC_HOSTS else _DEFAULT_LIMITS
        defaults = {"id": derive_id(self.url, host), "provider": host, **limits._asdict()}
        if self.requests_per_second and limits is _DEFAULT_LIMITS:
            # Enough to reach the rate, when a reply takes a quarter of a second.
            enough = min(_MOST_BY_DEFAULT, round(self.requests_per_second / 4))
            defaults["concurrency"] = max(limits.concurrency, enough)
        missing = {name: value for name, value in defaults.items() if not getattr(self, name)}
        return msgspec.structs.replace(self, **missing)

    @property
    def websocket_url(self) -> str:
        """Where its WebSocket usually is. A bare validator's is one port up."""
        url = "ws" + self.url[4:]
        return url.replace(":8899", ":8900", 1) if urlsplit(url).port == 8899 else url

    @property
    def limits(self) -> Limits:
        assert self.concurrency
        return Limits(self.requests_per_second, self.bytes_per_second, self.concurrency)


def host_of(url: str, schemes: tuple[str, ...]) -> str:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in schemes and parts.port != 0 and re.fullmatch(r"[!-~]+", url)
    except ValueError:
        sound = False
    if not sound or not parts.hostname:
        raise UsageError(
            f"an endpoint's URL is malformed, or its scheme is not {' or '.join(schemes)}"
        )
    return re.sub(r"[^a-z0-9.-]", "-", parts.hostname)


def derive_id(url: str, host: str) -> str:
    return f"{host}-{hashlib.sha256(url.encode()).hexdigest()[:6]}"


def check_headers(headers: dict[str, str]) -> None:
    """Here, because the HTTP libraries' own complaints quote the value."""
    for name, value in headers.items():
        if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value)):
            raise UsageError("a header holds a line break or a character outside ASCII")
