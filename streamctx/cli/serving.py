"""A daemon and its HTTP server in this process, from start to a stop on a signal."""

import logging
import os
import signal
import socket
import threading
import time
from typing import Self

from streamctx.cli.terminal import CommandError, UsageError
from streamctx.config.loading import SettingsError
from streamctx.config.service import Settings
from streamctx.service.daemon import Daemon
from streamctx.service.http import server

log = logging.getLogger(__name__)

_STOP_DEADLINE = 9.0
_POLL = 0.1


class Serving:
    """Runs a daemon for the length of a `with` block, which should end once `wait` returns false."""

    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self.daemon = Daemon(settings)
        self.url = server.url_of(listener)
        self._peer_url = server.url_of(listener, for_peers=bool(settings.servers and not settings.advertise_url))
        self._http = server.Server(self.daemon, settings, listener)
        self._signalled = False

    def __enter__(self) -> Self:
        self._handlers = {number: signal.signal(number, self._on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            self._http.start()
            self.daemon.start(self._peer_url)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        overdue = threading.Timer(_STOP_DEADLINE, _exit_at_once)
        overdue.start()
        try:
            self._http.stop()
            self.daemon.stop()
        finally:
            overdue.cancel()
            for number, handler in self._handlers.items():
                signal.signal(number, handler)

    def wait(self, seconds: float = _POLL) -> bool:
        """Sleep briefly, and return false once a signal has asked for a stop. Raises if the daemon has failed."""
        time.sleep(seconds)
        if self.daemon.failure is not None:
            raise CommandError(str(self.daemon.failure) or repr(self.daemon.failure))
        if not self._http.running:
            raise CommandError("the HTTP server has failed")
        return not self._signalled

    def _on_signal(self, *arguments: object) -> None:
        self._signalled = True


def open_listener(settings: Settings) -> socket.socket:
    """Open the HTTP socket. Raises `UsageError` if the settings do not allow it."""
    try:
        return server.listen(settings)
    except SettingsError as error:
        raise UsageError(str(error)) from None


def _exit_at_once() -> None:
    log.error("not stopped after %g s, so exiting now; every acknowledged label is in the journal", _STOP_DEADLINE)
    os._exit(CommandError.exit_code)
