"""Templates. Whatever they print is escaped, and its control characters are spelled out."""

from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from ksp_pipeline.errors import DecisionRefused, NotFound, StoreUnavailable, UsageError
from ksp_pipeline.raw import text
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.subjects import Target, target_text

_STATUSES = {UsageError: 400, NotFound: 404, DecisionRefused: 409, StoreUnavailable: 503}


def store_of(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


def path_of(target: Target) -> str:
    return f"/{'block' if isinstance(target, int) else 'tx'}/{target_text(target)}"


def status_of(error: Exception) -> int:
    return next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)


def render(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    store = store_of(request)
    page = _TEMPLATES.get_template(template).render(
        path=request.url.path,
        network=store.overview.identity()[0],
        totals=store.activity.totals(),
        **values,
    )
    return HTMLResponse(page, status)


def error_page(request: Request, error: Exception) -> Response:
    """It asks nothing of the Store, which may be what failed."""
    status, message, headers = status_of(error), str(error), None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    title = HTTPStatus(status).phrase
    page = _TEMPLATES.get_template("error.html").render(
        path="", network=None, totals=None, title=title, message=message != title and message
    )
    return HTMLResponse(page, status, headers)


def _link(path: str, query: dict[str, Any], **changes: Any) -> str:
    kept = {name: value for name, value in (query | changes).items() if value}
    return f"{path}?{urlencode(kept)}" if kept else path


def _moment(value: datetime | int) -> str:
    if isinstance(value, int):
        value = datetime.fromtimestamp(value, UTC)
    return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def _printed(value: object) -> object:
    if value is None:
        return "\N{EN DASH}"
    return value if isinstance(value, Markup) else text.printable(str(value))


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_printed,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals["link"] = _link
_TEMPLATES.filters |= {
    "number": lambda value: None if value is None else f"{value:,}",
    "moment": lambda value: None if value is None else _moment(value),
    "sentence": lambda words: f"{words[:1].upper()}{words[1:]}.",
    "short": lambda hash_: hash_.hex()[:12],
    "counted": text.count,
    "size": text.size,
    "duration": text.duration,
    "target": target_text,
    "path": path_of,
}
