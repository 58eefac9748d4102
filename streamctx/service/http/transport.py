"""Calling a daemon over HTTP, for the client and for other instances. Uses no proxy and follows no redirect."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec

from streamctx.service.http.wire import HEARTBEAT, Problem

T = TypeVar("T")

_SILENCE = 4 * HEARTBEAT


class DaemonError(Exception):
    """A daemon could not be reached, or refused a request. `status` is the HTTP status, if one came back."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Remote:
    """A daemon's address. Each call has its own connection, so threads may share one."""

    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        parts = urlsplit(url)
        if parts.username is not None or parts.query or parts.fragment:
            raise ValueError("a daemon's URL cannot hold a user, a password or a query; give the token apart from it")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(f"a daemon's URL looks like http://127.0.0.1:8470, not {url!r}")
        if token and not (token.isascii() and token.isprintable()):
            raise ValueError("a token must be printable ASCII")
        self.url = url.rstrip("/")
        self._connect = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        self._address = (parts.hostname, parts.port or self._connect.default_port)
        self._root = parts.path.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._timeout = timeout

    def call(
        self, path: str, reply: type[T], query: Mapping[str, object] | None = None, body: bytes | None = None
    ) -> T:
        """GET a route, or POST `body` to it, and decode the reply."""
        with _reaching(self.url), closing(self._connect(*self._address, timeout=self._timeout)) as connection:
            self._send(connection, path, query or {}, body)
            with connection.getresponse() as response:
                data = response.read()
        # A 422 carries a receipt like any other, in which everything was refused.
        if response.status not in (HTTPStatus.OK, HTTPStatus.UNPROCESSABLE_ENTITY):
            raise self._refusal(response, data)
        try:
            return msgspec.json.decode(data, type=reply)
        except msgspec.DecodeError as error:
            raise DaemonError(f"{self.url} does not answer as a streamctx daemon does: {error}") from None

    def stream(self, path: str, query: Mapping[str, object]) -> "EventStream":
        """Open a stream of server-sent events."""
        connection = self._connect(*self._address, timeout=self._timeout)
        try:
            with _reaching(self.url):
                self._send(connection, path, query, None)
                sock = connection.sock
                response = connection.getresponse()
                if response.status != HTTPStatus.OK:
                    raise self._refusal(response, response.read())
                sock.settimeout(_SILENCE)
        except BaseException:
            connection.close()
            raise
        return EventStream(self.url, response, sock)

    def _send(self, connection: HTTPConnection, path: str, query: Mapping[str, object], body: bytes | None) -> None:
        search = urlencode({name: value for name, value in query.items() if value is not None})
        target = self._root + path + (f"?{search}" if search else "")
        if body is None:
            connection.request("GET", target, headers=self._headers)
        else:
            connection.request("POST", target, body, self._headers | {"Content-Type": "application/json"})

    def _refusal(self, response: HTTPResponse, data: bytes) -> DaemonError:
        try:
            reason = msgspec.json.decode(data, type=Problem).error
        except msgspec.DecodeError:
            reason = response.reason
        return DaemonError(f"{self.url} answered {response.status}: {reason}", response.status)


class EventStream:
    """Server-sent events as (name, data). The stream has no end of its own: when it breaks, it raises."""

    def __init__(self, url: str, response: HTTPResponse, sock: socket.socket) -> None:
        self._url, self._response, self._socket = url, response, sock
        self._closed = False

    def __iter__(self) -> Iterator[tuple[str, bytes]]:
        name = ""
        with _reaching(self._url), suppress(_ClosedError):
            while True:
                field, _, value = self._line().rstrip(b"\r\n").partition(b": ")
                if field == b"event":
                    name = value.decode(errors="replace")
                elif field == b"data" and name == "error":
                    reason = msgspec.json.decode(value, type=Problem).error
                    raise DaemonError(f"{self._url} ended the event stream: {reason}")
                elif field == b"data":
                    yield name, value

    def close(self) -> None:
        """Hang up. A thread that is waiting for an event sees the stream end without an error."""
        self._closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        self._response.close()

    def _line(self) -> bytes:
        try:
            line = self._response.readline()
        except Exception:  # http.client fails in several ways when another thread closes its file
            if not self._closed:
                raise
        if self._closed:
            raise _ClosedError
        if not line.endswith(b"\n"):
            raise DaemonError(f"{self._url} broke off the event stream")
        return line


class _ClosedError(Exception):
    pass


@contextmanager
def _reaching(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, HTTPException) as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise DaemonError(f"cannot reach {url}: {reason}") from None
