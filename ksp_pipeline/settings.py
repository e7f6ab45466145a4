"""Settings: `ksp.toml` in KSP_HOME, then KSP_* variables, then the command's own options."""

import os
import re
import tomllib
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from ksp_pipeline.backfill.policy import RepairPolicy
from ksp_pipeline.errors import UsageError
from ksp_pipeline.live.plan import KINDS, POLLED_BLOCKS, Bounds, Feed, Plan, Source
from ksp_pipeline.raw.networks import NETWORKS, network_name
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.store.cluster import Cluster
from ksp_pipeline.store.facade import Store
from ksp_pipeline.transport.endpoints import Endpoint, Role, host_of

FILE_NAME = "ksp.toml"
_LARGEST_FILE = 4 << 20
_Remote = TypeVar("_Remote", Endpoint, Source)
_VARIABLE = re.compile(r"\$\{(\w+)\}")


class Settings(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A plain setting can also be given as a variable: `network` as KSP_NETWORK."""

    home: str = "~/.ksp"
    database_url: str | None = None
    network: str | None = None
    """Without it: the archive's own, or mainnet for a new one."""
    commitment: Literal["finalized"] = "finalized"
    partition_width: Annotated[int, msgspec.Meta(ge=1, le=10**9)] | None = None
    processes: Annotated[int, msgspec.Meta(ge=1, le=256)] = min(8, os.cpu_count() or 1)
    archive_folder: str = "pruned"
    """Where pruned partitions go. A relative path starts at `home`."""
    keep_last_slots: Annotated[int, msgspec.Meta(ge=1)] | None = None
    no_votes: bool = False
    accounts: list[str] = []
    rpc: list[str] = []
    """Bare URLs, or ids of `endpoints`, in order of priority. With any, only these are used."""
    endpoints: list[Endpoint] = []
    sources: list[Source | str] = []
    """Tables, or `KIND=URL`."""
    x_token: str = ""
    """For the gRPC sources that have no token of their own."""
    live: Bounds = Bounds()
    repair: RepairPolicy = RepairPolicy()
    concurrent_runs: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 2
    code_locations: list[str] = []
    """Python files or modules with Dagster definitions, which `ksp up` loads beside its own."""
    broker_url: str | None = None
    max_lag_seconds: Annotated[float, msgspec.Meta(gt=0)] = 120
    """/health fails once the live worker is further behind."""
    desk_url: str = "http://127.0.0.1:3001"

    def __repr__(self) -> str:
        return f"Settings({self.home})"

    @property
    def home_path(self) -> Path:
        return Path(self.home).expanduser().absolute()

    @property
    def archive_path(self) -> Path:
        return self.home_path / Path(self.archive_folder).expanduser()

    def scope(self, no_votes: bool | None = None, accounts: Sequence[str] = ()) -> Scope:
        return Scope.of(self.no_votes if no_votes is None else no_votes, accounts or self.accounts)

    def store_url(self) -> str:
        """Starts the private cluster if that is where the archive is."""
        return self.database_url or Cluster(self.home_path).start()

    def open_store(self) -> Store:
        network = network_name(self.network) if self.network else None
        return Store(self.store_url(), network, self.partition_width)

    def http_endpoints(self, network: str, *roles: Role) -> list[Endpoint]:
        """Those that have one of the roles; or all, if none is given."""
        configured = [_with_secrets(endpoint).resolved() for endpoint in self.endpoints]
        ids = [endpoint.id for endpoint in configured]
        if repeated := {id_ for id_ in ids if ids.count(id_) > 1}:
            raise UsageError(f"{FILE_NAME} has two endpoints with the id {min(repeated)}")
        if self.rpc:
            named = {it.id: it for it in (_named(text, configured) for text in self.rpc)}
            return [replace(it, priority=rank) for rank, it in enumerate(named.values())]
        if configured:
            if able := [it for it in configured if not roles or it.roles.intersection(roles)]:
                return able
            raise UsageError(f"no endpoint in {FILE_NAME} has the role {' or '.join(roles)}")
        if network not in NETWORKS:
            raise UsageError(f"{network} has no public endpoint: give one with --rpc")
        return [Endpoint(url=NETWORKS[network].public_url).resolved()]

    def live_plan(self, network: str, scope: Scope | None = None, proof: bool = False) -> Plan:
        """Without a source, the endpoints are polled: for blocks, or for an account's history."""
        scope = scope or self.scope()
        bounds = replace(self.live, proof=proof or self.live.proof)
        sources = self._sources() or [Source(kind=POLLED_BLOCKS, role="complementary")]
        feeds = [self._feed(network, it, bounds.whole_blocks(scope)) for it in sources]
        # An endpoint that was given only as a source still goes before the public one.
        polled = {it.id: it for feed in feeds for it in feed.polled}
        if polled and not (self.rpc or self.endpoints):
            endpoints = list(polled.values())
        else:
            endpoints = self.hydration_endpoints(network)
        return Plan(feeds, endpoints, scope, bounds, self.processes)

    def remotes(self, network: str) -> tuple[list[Endpoint], list[Source]]:
        """Every endpoint, whatever its roles, and every stream: what the doctor examines."""
        feeds = [self._feed(network, it, True) for it in self._sources()]
        endpoints = [it for feed in feeds for it in feed.polled]
        if self.rpc or self.endpoints or not endpoints:
            endpoints += self.http_endpoints(network)
        streams = [feed.source for feed in feeds if not feed.polled]
        return list({it.id: it for it in endpoints}.values()), streams

    def hydration_endpoints(self, network: str) -> list[Endpoint]:
        """Where no endpoint has that role, those with the role `live` stand in."""
        able = self.http_endpoints(network, "hydration", "live")
        return able if self.rpc else [it for it in able if "hydration" in it.roles] or able

    def websocket(self, url: str | None, endpoint: Endpoint) -> Source:
        """For `ksp watch`: that URL, a WebSocket source, or the endpoint's own WebSocket."""
        if url:
            host_of(url := expand(url), ("ws", "wss"))
            return Source(kind="ws-logs", url=url)
        able = [] if self.rpc else [it for it in self._sources() if KINDS[it.kind].protocol == "ws"]
        return min(able, key=lambda it: it.priority, default=Source.beside(endpoint))

    def _sources(self) -> list[Source]:
        given = (Source.parse(it) if isinstance(it, str) else it for it in self.sources)
        sources = [
            replace(_with_secrets(it), kind=it.known_kind(), token=expand(it.token)) for it in given
        ]
        bare = [it for it in sources if KINDS[it.kind].protocol == "grpc" and not it.token]
        if self.x_token and len({host_of(it.url, ("http", "https")) for it in bare}) > 1:
            raise UsageError(
                "KSP_X_TOKEN would go to more than one host: "
                f"give each gRPC source its own token in {FILE_NAME}"
            )
        return [replace(it, token=expand(self.x_token)) if it in bare else it for it in sources]

    def _feed(self, network: str, source: Source, whole_blocks: bool) -> Feed:
        if source.kind != POLLED_BLOCKS:
            return Feed.stream(source)
        if source.token or source.headers or source.provider:
            raise UsageError(
                f"an {POLLED_BLOCKS} source takes its headers and its provider from an endpoint: "
                "give the endpoint's id as its url"
            )
        asked = replace(self, rpc=[source.url]) if source.url else self
        return Feed.polling(source, asked.http_endpoints(network, "live"), whole_blocks)


def load_settings(**options: Any) -> Settings:
    """An option that is None or empty leaves the setting as it is."""
    given = {name: value for name, value in options.items() if value not in (None, [], ())}
    overrides = _from_environment() | given
    home = overrides.setdefault("home", Settings().home)
    path = Path(home).expanduser() / FILE_NAME
    from_file = _from_file(path)
    if "home" in from_file:
        raise UsageError(f"{path} cannot move its own folder: set KSP_HOME")
    if (url := _convert(from_file, str(path)).database_url) and "database_url" not in overrides:
        from_file["database_url"] = expand(url)
    return _convert(from_file | overrides, "a KSP_* variable or an option")


def expand(text: str) -> str:
    """Secrets stay out of the file: `${NAME}` stands for an environment variable."""

    def value(found: re.Match[str]) -> str:
        if not os.environ.get(found[1], "").strip():
            raise UsageError(f"{FILE_NAME} uses the variable {found[1]}, which is not set")
        return os.environ[found[1]].strip()

    return _VARIABLE.sub(value, text).strip()


def _with_secrets(endpoint: _Remote) -> _Remote:
    headers = {name: expand(value) for name, value in endpoint.headers.items()}
    return replace(endpoint, url=expand(endpoint.url), headers=headers)


def _named(text: str, configured: list[Endpoint]) -> Endpoint:
    text = expand(text)
    for endpoint in configured:
        if text in (endpoint.id, endpoint.url):
            return endpoint
    if "://" not in text:
        ids = ", ".join(endpoint.id for endpoint in configured) or "it has none"
        raise UsageError(f"an endpoint is an http or https URL, or an id in {FILE_NAME} ({ids})")
    return Endpoint(url=text).resolved()


def _from_environment() -> dict[str, Any]:
    defaults = msgspec.structs.asdict(Settings())
    known = {f"KSP_{name.upper()}": name for name in defaults}
    values: dict[str, Any] = {}
    for variable, text in os.environ.items():
        if name := known.get(variable):
            if text.strip():
                is_list = isinstance(defaults[name], list)
                values[name] = re.findall(r"[^\s,]+", text) if is_list else text.strip()
        # Users may keep their secrets in KSP_* variables too, so only a near miss is a mistake.
        elif variable.upper().startswith("KSP_") and (
            near := get_close_matches(variable.upper(), known, 1, 0.87)
        ):
            raise UsageError(f"{variable} is not a setting: did you mean {near[0]}?")
    return values


def _from_file(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise UsageError(f"{path} is over {_LARGEST_FILE >> 20} MiB")
        return dict(_plain_keys(tomllib.loads(path.read_text("utf-8-sig"))))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8: save it again as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None


def _plain_keys(value: Any) -> Any:
    """`No-Votes` is `no_votes`. The names of headers stay as they are."""
    if isinstance(value, list):
        return [_plain_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    plain = {key.lower().replace("-", "_"): item for key, item in value.items()}
    if len(plain) < len(value):
        raise UsageError(f"{FILE_NAME} spells one setting in two ways")
    return {key: item if key == "headers" else _plain_keys(item) for key, item in plain.items()}


def _convert(values: dict[str, Any], source: str) -> Settings:
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`")
    if unknown := re.search(r"unknown field `(.*?)`", problem):
        near = get_close_matches(unknown[1], _setting_names(), 1)
        problem = f"{unknown[1]!r} is not a setting"
        if near:
            problem += " in that place" if near[0] == unknown[1] else f": did you mean {near[0]}?"
    elif problem.endswith("`commitment`"):
        problem = "only the commitment `finalized` is archived"
    raise UsageError(f"{source}: {problem}")


def _setting_names() -> set[str]:
    schemas = msgspec.json.schema_components([Settings])[1]
    return {name for schema in schemas.values() for name in schema.get("properties", ())}
