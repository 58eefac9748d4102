"""The listening socket, and the thread that serves HTTP on it."""

import asyncio
import errno
import os
import socket
import threading
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address

import uvicorn
from starlette.types import Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from streamctx.backends.errors import StartupError
from streamctx.config.loading import SettingsError
from streamctx.config.service import Settings
from streamctx.service.daemon import Daemon
from streamctx.service.http.app import App
from streamctx.service.http.routes import problem

_GRACE_SECONDS = 1.0  # at a stop, for requests in flight
_HANG_UP_SECONDS = 2  # at a stop, for replies that nobody reads
_JOIN_SECONDS = 3.0
_UNSENT_BYTES = 2**17  # that the system keeps for a connection, in place of megabytes; a container is charged for them
_HANG_UP = "streamctx.hang_up"  # the key in a request's state for the function that drops its connection


class AddressInUseError(StartupError):
    """Another program listens on the address."""


def listen(settings: Settings) -> socket.socket:
    """Open the HTTP socket. Beyond loopback that takes a token, or `allow_anonymous`."""
    try:
        found = socket.getaddrinfo(*settings.address, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
    except (OSError, UnicodeError) as error:
        raise StartupError(f"cannot listen on {settings.listen}: {error}") from None
    family, kind, protocol, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not (ip_address(address[0]).is_loopback or settings.token or settings.allow_anonymous):
        raise SettingsError(
            f"listening on {settings.listen} would let anyone who reaches it read and change the labels; "
            "set a token (STREAMCTX_TOKEN), or pass --allow-anonymous"
        )
    listener = socket.socket(family, kind, protocol)  # asyncio turns off Nagle's delay only if the protocol is named
    try:
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with suppress(AttributeError, OSError):  # not every system has it
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
        listener.bind(address)
        listener.listen()
    except OSError as error:
        listener.close()
        failure = AddressInUseError if error.errno == errno.EADDRINUSE else StartupError
        raise failure(f"cannot listen on {settings.listen}: {error.strerror}; choose another with --listen") from None
    return listener


def url_of(listener: socket.socket, *, for_peers: bool = False) -> str:
    """Return the URL of a socket. One on every interface is named by loopback, or for peers by the host's address."""
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = "::1" if ":" in host else "127.0.0.1"
        if for_peers:
            with suppress(OSError):
                host = socket.getaddrinfo(socket.gethostname(), None, listener.family)[0][4][0]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Connection(H11Protocol):
    """A connection on which a send waits until the system has taken the one before, and which a request can drop."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)
        self.app_state = self.app_state | {_HANG_UP: transport.abort}


class Server:
    """Serves a daemon's routes from a thread of its own."""

    def __init__(self, daemon: Daemon, settings: Settings, listener: socket.socket) -> None:
        self._app, self._listener = App(daemon, settings), listener
        config = uvicorn.Config(
            self._answer,
            interface="asgi3",
            http=_Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_HANG_UP_SECONDS,
        )
        self._uvicorn = uvicorn.Server(config)
        self._deadlines: set[asyncio.Timeout] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="http", daemon=True)

    @property
    def running(self) -> bool:
        """Whether requests are being served."""
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """End the event streams, let requests in flight finish, and close the socket."""
        if self.running:
            self._loop.call_soon_threadsafe(self._wind_down)
            self._uvicorn.should_exit = True
            self._thread.join(_JOIN_SECONDS)

    def _wind_down(self) -> None:
        self._app.streams.close()
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(self._loop.time() + _GRACE_SECONDS)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve a request. One that is still running when the grace period of a stop ends gets a 503."""
        begun = False

        async def send_and_note(message: Message) -> None:
            nonlocal begun
            begun = True
            await self._app.outbox.send(message, send, scope["state"][_HANG_UP])

        try:
            async with asyncio.timeout(_GRACE_SECONDS if self._uvicorn.should_exit else None) as deadline:
                self._deadlines.add(deadline)
                await self._app.asgi(scope, receive, send_and_note)
        except TimeoutError:
            if not deadline.expired():
                raise
            if not begun:
                await problem(HTTPStatus.SERVICE_UNAVAILABLE, "the daemon is stopping")(scope, receive, send)
        finally:
            self._deadlines.discard(deadline)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._uvicorn.serve([self._listener]))
            runner.run(self._app.writes.close())
