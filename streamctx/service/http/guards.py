"""Who may call: the bearer tokens, and the defences against web pages from elsewhere."""

import hmac
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from ipaddress import ip_address
from typing import cast
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamctx.backends.errors import UnavailableError
from streamctx.config.service import TOKENS, Settings
from streamctx.service.http.callers import (
    CALLER,
    MAIN_AUTHOR,
    READ_METHODS,
    TOKEN_LIMITS,
    Caller,
    TokenKind,
    tokens_accepted,
)
from streamctx.service.http.routes import Route, problem
from streamctx.store.tokens import PREFIX, Tokens

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    b"img-src 'self' http: https: blob:; media-src http: https:; "  # the page loads only from hosts that are allowed
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]


class Guard:
    """ASGI middleware that refuses requests without the access that their route needs, and adds security headers."""

    def __init__(
        self, app: ASGIApp, settings: Settings, routes: Sequence[Route], personal: Callable[[], Tokens]
    ) -> None:
        self._app, self._personal = app, personal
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
            return self._refusal_by_token(scope, headers)
        scope[CALLER] = Caller()
        # DNS rebinding: a site can point its own name at this address, and so become the same origin. It cannot do
        # that with an IP address, and it never has the token.
        host = _host_name(headers.get("host", "localhost"))
        if host in self._hosts or _is_address(host):
            return None
        reason = f"this daemon does not answer to the name {host!r}; add it to `allowed_hosts`, or set a `token`"
        return problem(HTTPStatus.FORBIDDEN, reason)

    def _refusal_by_token(self, scope: Scope, headers: Headers) -> Response | None:
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        try:
            caller = self._caller(offered.strip()) if scheme.lower() == "bearer" else None
        except UnavailableError as error:
            return problem(HTTPStatus.SERVICE_UNAVAILABLE, str(error), {"Retry-After": "1"})
        if caller is None:
            reason = "the token is wrong" if offered else "this daemon needs a token: `Authorization: Bearer TOKEN`"
            reason += ", has expired or was revoked" * offered.startswith(PREFIX)
            return problem(HTTPStatus.UNAUTHORIZED, reason, {"WWW-Authenticate": "Bearer"})
        scope[CALLER] = caller
        accepted = tokens_accepted(scope["method"], self._access.get((scope["method"], scope["path"]), ()))
        return None if caller.kind in accepted else problem(HTTPStatus.FORBIDDEN, TOKEN_LIMITS[caller.kind])

    def _caller(self, offered: str) -> Caller | None:
        for kind, token in self._tokens.items():
            if hmac.compare_digest(offered.encode(), token):
                return Caller(cast("TokenKind", kind), MAIN_AUTHOR * (kind == "token"))
        if offered.startswith(PREFIX) and (grant := self._personal().grant_of(offered, time.time_ns() // 1000)):
            return Caller(grant.role, grant.annotator, None if "*" in grant.contexts else grant.contexts)
        return None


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
