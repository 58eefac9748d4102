from contextlib import ExitStack

import pytest

from streamctx.config.service import Settings
from streamctx.service.daemon import Daemon
from streamctx.service.http import server
from tests.support import wait_until


@pytest.fixture
def serve(tmp_path_factory):
    """Start an embedded daemon and its server in this process, and return the URL."""
    with ExitStack() as stack:

        def start(daemon_class=Daemon, **given):
            settings = Settings(listen="127.0.0.1:0", data_dir=str(tmp_path_factory.mktemp("data")), **given)
            listener = stack.enter_context(server.listen(settings))
            daemon, url = daemon_class(settings), server.url_of(listener)
            http = server.Server(daemon, settings, listener)
            stack.callback(daemon.stop)
            stack.callback(http.stop)
            http.start()
            daemon.start(url)
            wait_until(lambda: daemon.ready)
            return url

        yield start
