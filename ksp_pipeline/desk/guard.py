"""Who may ask, and what a browser may do with the answer."""

import base64
import hmac
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

TOKEN_VARIABLE = "KSP_DESK_TOKEN"
SHORTEST_TOKEN = 16

_HOST = re.compile(r"(?:\[([0-9a-f:]+)\]|([a-z0-9.]+))(?::[0-9]+)?")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
        b"frame-ancestors 'none'; base-uri 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    # Under no-referrer, a browser would send our own forms with the origin "null".
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-cache, private"),
]


class Guard:
    """Without a token, the Host header must name loopback, which defeats DNS rebinding."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        return await (self._refusal(scope) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if scope["method"] not in ("GET", "HEAD") and _is_cross_site(headers):
            return PlainTextResponse("The Desk takes no request from another site.\n", 403)
        if not self._token:
            host = _HOST.fullmatch(headers.get("host", "").lower())
            if not (host and is_loopback(host[1] or host[2])):
                advice = f"To serve under another name, set {TOKEN_VARIABLE}."
                return PlainTextResponse(f"The Desk answers only as localhost. {advice}\n", 403)
        elif scope["path"] != "/health" and not hmac.compare_digest(_secret(headers), self._token):
            return PlainTextResponse(
                "Send the Desk's token as a bearer token, or as the password of any user.\n",
                401,
                {"www-authenticate": 'Basic realm="KSP Store Desk", charset="UTF-8"'},
            )
        return None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _is_cross_site(headers: Headers) -> bool:
    """Browsers send at least one of these headers with a post. Other clients send neither."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


def _secret(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    try:
        return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""
