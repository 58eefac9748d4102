"""Who may call: the bearer tokens, and the defences against web pages from elsewhere."""

import hmac
from collections.abc import Sequence
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamctx.config.service import TOKENS, Settings
from streamctx.service.http.routes import READ_METHODS, Route, problem, tokens_accepted

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    b"img-src 'self' http: https: blob:; "  # the page loads an item's image only when its user asks
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]

TOKEN_LIMITS = {
    "read_token": "this is the `read_token`, which only reads",
    "label_token": "this is the `label_token`, which only takes assignments and posts labels and skips",
}
"""The reason given when a lesser token is used for more than it allows."""

TOKEN_NAME = "streamctx.token"
"""The key in a request's scope for the name of the setting whose token it carries, if it has one."""


class Guard:
    """ASGI middleware that refuses requests without the access that their route needs, and adds security headers."""

    def __init__(self, app: ASGIApp, settings: Settings, routes: Sequence[Route]) -> None:
        self._app = app
        self._public = {route.path for route in routes if route.access == "public"}
        self._access = {(route.method, route.path): route.access for route in routes}
        self._tokens = {name: token.encode() for name in TOKENS if (token := getattr(settings, name)) is not None}
        own = (settings.listen, urlsplit(settings.advertise_url or "").netloc)
        self._hosts = {_host_name(host) for host in ("localhost", *own, *settings.allowed_hosts) if host}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        refusal = None if scope["path"] in self._public else self._refusal(scope)
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        method, headers = scope["method"], Headers(scope=scope)
        if method not in READ_METHODS and _from_another_origin(headers):
            return problem(HTTPStatus.FORBIDDEN, "a page from another origin cannot post to this daemon")
        if self._tokens:
            scheme, _, offered = headers.get("authorization", "").partition(" ")
            for name, token in self._tokens.items():
                if scheme.lower() == "bearer" and hmac.compare_digest(offered.strip().encode(), token):
                    scope[TOKEN_NAME] = name
                    accepted = tokens_accepted(method, self._access.get((method, scope["path"]), "operator"))
                    return None if name in accepted else problem(HTTPStatus.FORBIDDEN, TOKEN_LIMITS[name])
            reason = "the token is wrong" if offered else "this daemon needs a token: `Authorization: Bearer TOKEN`"
            return problem(HTTPStatus.UNAUTHORIZED, reason, {"WWW-Authenticate": "Bearer"})
        # DNS rebinding: a site can point its own name at this address, and so become the same origin. It cannot do
        # that with an IP address, and it never has the token.
        host = _host_name(headers.get("host", "localhost"))
        if host in self._hosts or _is_address(host):
            return None
        reason = f"this daemon does not answer to the name {host!r}; add it to `allowed_hosts`, or set a `token`"
        return problem(HTTPStatus.FORBIDDEN, reason)


def _from_another_origin(headers: Headers) -> bool:
    if (site := headers.get("sec-fetch-site")) is not None:
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers.get("host", "-").lower()


def _host_name(authority: str) -> str:
    name = authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
    return name.lower().removesuffix(".")


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True
