"""Calling a daemon over HTTP, for the client and for other instances. Uses no proxy and follows no redirect."""

import re
import socket
import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http import HTTPStatus
from typing import TypeVar
from urllib.parse import urlsplit

import httpx
import msgspec

from streamctx.core.messages import Posterior, Tombstone
from streamctx.service.http.wire import HEARTBEAT, Problem

T = TypeVar("T")

_SILENCE = 4 * HEARTBEAT
_ERRNO = re.compile(r"^\[Errno -?\d+\] ")


class DaemonError(Exception):
    """A daemon could not be reached, or refused a request. `status` and `reason` are its answer, if one came back."""

    def __init__(self, message: str, status: int | None = None, reason: str | None = None) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason


class Remote:
    """An HTTP client for one daemon. Each call has its own connection, so threads may share the client."""

    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        parts = urlsplit(url)
        if parts.username is not None or parts.query or parts.fragment:
            raise ValueError("a daemon's URL cannot hold a user, a password or a query; give the token apart from it")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError(f"a daemon's URL looks like http://127.0.0.1:8470, not {url!r}")
        if token and not (token.isascii() and token.isprintable()):
            raise ValueError("a token must be printable ASCII")
        self.url = url.rstrip("/")
        # The system's authorities, not httpx's own. They are slow to load, and plain HTTP needs none.
        tls = ssl.create_default_context() if parts.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._client = partial(httpx.Client, headers=headers, timeout=timeout, verify=tls, trust_env=False)

    def call(
        self,
        path: str,
        reply: type[T],
        query: Mapping[str, object] | None = None,
        body: bytes | None = None,
        method: str | None = None,
    ) -> T:
        """Call a route and decode the reply. The default method is GET or, with a `body`, POST."""
        with _reaching(self.url), self._client() as client:
            response = client.request(
                method or ("GET" if body is None else "POST"),
                self.url + path,
                params=_parameters(query or {}),
                content=body,
                headers=None if body is None else {"Content-Type": "application/json"},
            )
        # A 422 carries a receipt like any other, in which everything was refused.
        if response.status_code not in (HTTPStatus.OK, HTTPStatus.UNPROCESSABLE_ENTITY):
            raise self._refusal(response)
        try:
            return msgspec.json.decode(response.content, type=reply)
        except msgspec.DecodeError as error:
            raise DaemonError(f"{self.url} does not answer as a streamctx daemon does: {error}") from None

    def stream(self, path: str, query: Mapping[str, object]) -> "EventStream":
        """Open a stream of server-sent events."""
        with _reaching(self.url), ExitStack() as on_failure:
            client = on_failure.enter_context(self._client())
            request = client.build_request("GET", self.url + path, params=_parameters(query))
            response = client.send(request, stream=True)
            if response.status_code != HTTPStatus.OK:
                raise self._refusal(response)
            request.extensions["timeout"]["read"] = _SILENCE  # from here on, heartbeats set the pace
            on_failure.pop_all()
        return EventStream(self.url, client, response)

    def _refusal(self, response: httpx.Response) -> DaemonError:
        try:
            reason = msgspec.json.decode(response.read(), type=Problem).error
        except msgspec.DecodeError:
            reason = response.reason_phrase
        return DaemonError(f"{self.url} answered {response.status_code}: {reason}", response.status_code, reason)


class EventStream:
    """Server-sent events as (name, data). The stream has no end of its own: when it breaks, it raises."""

    def __init__(self, url: str, client: httpx.Client, response: httpx.Response) -> None:
        self._url, self._client, self._response = url, client, response
        self._socket: socket.socket = response.extensions["network_stream"].get_extra_info("socket")
        self._closed = False

    def __iter__(self) -> Iterator[tuple[str, bytes]]:
        try:
            yield from self._events()
        except DaemonError:
            if not self._closed:
                raise

    def close(self) -> None:
        """Hang up. A thread that is waiting for an event sees the stream end without an error."""
        self._closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # closing alone does not wake a thread that is reading
        self._client.close()

    def _events(self) -> Iterator[tuple[str, bytes]]:
        name = ""
        for line in self._lines():
            if self._closed:
                return
            field, _, value = line.rstrip(b"\r").partition(b": ")
            if field == b"event":
                name = value.decode(errors="replace")
            elif field == b"data" and name == "error":
                reason = msgspec.json.decode(value, type=Problem).error
                raise DaemonError(f"{self._url} ended the event stream: {reason}")
            elif field == b"data":
                yield name, value
        raise DaemonError(f"{self._url} broke off the event stream")

    def _lines(self) -> Iterator[bytes]:
        """Yield whole lines. httpx's `iter_lines` would also cut at a U+2028 inside a name."""
        unfinished = b""
        with _reaching(self._url), suppress(httpx.RemoteProtocolError):
            for data in self._response.iter_bytes():
                *lines, unfinished = (unfinished + data).split(b"\n")
                yield from lines


def _parameters(query: Mapping[str, object]) -> dict[str, str | list[str]]:
    """Spell a query. A list gives its parameter once for each element."""
    return {
        name: value if isinstance(value, list) else str(value) for name, value in query.items() if value is not None
    }


@contextmanager
def _reaching(url: str) -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        reason = _ERRNO.sub("", str(error)) or type(error).__name__
        raise DaemonError(f"cannot reach {url}: {reason}") from None


def publications(events: Iterable[tuple[str, bytes]]) -> Iterator[Posterior | Tombstone]:
    """Decode the posteriors and tombstones among server-sent events, given as (name, data)."""
    for name, data in events:
        if name == "posterior":
            yield msgspec.json.decode(data, type=Posterior)
        elif name == "tombstone":
            yield msgspec.json.decode(data, type=Tombstone)
