"""`streamctx run`: the daemon."""

import argparse
import ctypes
import logging
import platform
import signal
import sys

from streamctx import __version__
from streamctx.backends.errors import StartupError
from streamctx.cli import options
from streamctx.cli.logs import start_logging
from streamctx.cli.terminal import CommandError
from streamctx.config.service import Settings

log = logging.getLogger(__name__)

_SWITCH_SECONDS = 0.0005
"""The interpreter's switch interval. A label passes through several threads, which wait after each socket call."""

_M_ARENA_MAX = -8  # see mallopt(3)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_daemon(parser)


def main(args: argparse.Namespace) -> None:
    """Run until SIGTERM or SIGINT."""
    settings = options.settings_from(args, Settings)
    start_logging(settings)
    sys.setswitchinterval(_SWITCH_SECONDS)
    _share_one_heap()
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, _ignore_hangup)
    store = f"Kafka at {settings.bootstrap_servers}" if settings.servers else f"SQLite in {settings.data_dir}"
    try:
        from streamctx.cli.serving import Serving, open_listener  # slow, and not needed for --help

        with open_listener(settings) as listener, Serving(settings, listener) as serving:
            log.info("streamctx %s, model %s, on %s, listening on %s", __version__, settings.model, store, serving.url)
            while serving.wait():
                pass
            log.info("stopping")
    except KeyboardInterrupt:
        log.info("interrupted while starting")
    except (StartupError, CommandError) as error:
        log.error("%s", error)
        raise SystemExit(getattr(error, "exit_code", CommandError.exit_code)) from None
    log.info("stopped")


def _share_one_heap() -> None:
    """Stop glibc from giving each thread a heap, where it would keep tens of megabytes that the thread has freed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _ignore_hangup(*arguments: object) -> None:
    log.warning("SIGHUP is ignored: settings are read only at start, and SIGTERM stops the daemon")
