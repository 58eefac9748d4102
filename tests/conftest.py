"""Fixtures for every test: real Kafka brokers and public data sets."""

import itertools
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from tests.support import MissingProgram, unavailable, wait_until
from tests.support.broker import Broker, any_broker
from tests.support.daemons import DaemonProcess
from tests.support.tiers import forbid_in_quick_tier
from tests.support.topics import Topics, await_group_coordinator


@pytest.fixture(scope="session")
def bootstrap() -> Iterator[str]:
    """The address of the broker that tests share. Keep to topics and groups under `prefix`."""
    forbid_in_quick_tier("a broker", "kafka")
    with ExitStack() as stack:
        try:
            address = os.environ.get("STREAMCTX_TEST_BOOTSTRAP") or stack.enter_context(any_broker())
        except MissingProgram as missing:
            unavailable(f"{missing}; or start Docker, or set STREAMCTX_TEST_BOOTSTRAP to a broker's address")
        await_group_coordinator(address)
        yield address


@pytest.fixture(params=["kafka-python", "confluent"])
def kafka_client(request: pytest.FixtureRequest) -> str:
    """Each client in turn. Other tests use the one that STREAMCTX_TEST_CLIENT names, or else kafka-python."""
    return request.param


@pytest.fixture
def prefix() -> str:
    """A topic prefix that no other test or run has used."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def private_broker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Broker]]:
    """Start a `Broker`, with any of its options, that this test alone may stop or kill."""
    with ExitStack() as stack:

        def start(kind: type[Broker] = Broker, **options: Any) -> Broker:
            broker = kind(tmp_path_factory.mktemp("kafka"), **options)
            stack.callback(broker.kill)
            try:
                broker.start()
            except MissingProgram as missing:
                unavailable(str(missing))
            return broker

        yield start


@pytest.fixture(scope="session")
def datasets() -> Path:
    """The directory of public data sets, which are not part of the repository."""
    forbid_in_quick_tier("the public data sets", "data")
    if not (directory := os.environ.get("STREAMCTX_TEST_DATA")):
        pytest.skip("set STREAMCTX_TEST_DATA to the directory of the public data sets")
    if not Path(directory).is_dir():
        pytest.fail(f"STREAMCTX_TEST_DATA is not a directory: {directory}", pytrace=False)
    return Path(directory).resolve()


@pytest.fixture
def topics(bootstrap: str, prefix: str) -> Iterator[Topics]:
    """The topics under `prefix` on the shared broker, deleted afterwards."""
    topics = Topics(bootstrap, prefix)
    yield topics
    topics.clean_up()


@pytest.fixture
def _after_topics(request: pytest.FixtureRequest) -> None:
    """Have a test's daemons end before its topics are deleted."""
    if "topics" in request.fixturenames:
        request.getfixturevalue("topics")


@pytest.fixture
def daemon_process(tmp_path: Path, _after_topics: None) -> Iterator[Callable[..., DaemonProcess]]:
    """Make a `DaemonProcess`, with these settings and an empty directory, that ends with the test."""
    with ExitStack() as stack:
        numbers = itertools.count()

        def make(**settings: object) -> DaemonProcess:
            process = DaemonProcess(tmp_path / f"daemon-{next(numbers)}", **settings)
            stack.callback(process.kill)
            return process

        yield make


@pytest.fixture
def running(tmp_path: Path, _after_topics: None) -> Iterator[Callable[..., Any]]:
    """Start a daemon in this process, with these settings. Embedded ones share the test's `data` directory."""
    from tests.support.running import Running

    with ExitStack() as stack:

        def start(**settings: Any) -> Running:
            daemon = Running(**{"data_dir": str(tmp_path / "data")} | settings)
            stack.callback(daemon.stop)
            return daemon

        yield start


@pytest.fixture
def ungrouped_copies(monkeypatch):
    """Let copies mislead the fit, as those of a large crowd can, so that only gold shows who is right."""
    from streamctx.labeltypes.categorical import copy_groups

    monkeypatch.setattr(copy_groups, "DUPLICATES", replace(copy_groups.DUPLICATES, panel_share=2))


@pytest.fixture
def serve(tmp_path_factory, _after_topics):
    """Start a daemon and its server in this process, and return the URL."""
    from streamctx.config.service import Settings
    from streamctx.service.daemon import Daemon
    from streamctx.service.http import server

    with ExitStack() as stack:

        def start(daemon_class=Daemon, **given):
            settings = Settings(**{"listen": "127.0.0.1:0", "data_dir": str(tmp_path_factory.mktemp("data"))} | given)
            listener = stack.enter_context(server.listen(settings))
            daemon, url = daemon_class(settings), server.url_of(listener)
            http = server.Server(daemon, settings, listener)
            stack.callback(daemon.stop)
            stack.callback(http.stop)
            http.start()
            daemon.start(url)
            wait_until(lambda: daemon.ready, timeout=60)
            return url

        yield start
