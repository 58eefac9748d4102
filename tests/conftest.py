"""Fixtures for every test: real Kafka brokers and public data sets."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from tests.support import MissingProgram, unavailable
from tests.support.broker import Broker, any_broker


@pytest.fixture(scope="session")
def bootstrap() -> Iterator[str]:
    """The address of the broker that tests share. Keep to topics and groups under `prefix`."""
    with ExitStack() as stack:
        try:
            address = os.environ.get("STREAMCTX_TEST_BOOTSTRAP") or stack.enter_context(any_broker())
        except MissingProgram as missing:
            unavailable(f"{missing}; or start Docker, or set STREAMCTX_TEST_BOOTSTRAP to a broker's address")
        yield address


@pytest.fixture
def prefix() -> str:
    """A topic prefix that no other test or run has used."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def private_broker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Broker]]:
    """Start a `Broker`, with any of its options, that this test alone may stop or kill."""
    with ExitStack() as stack:

        def start(**options: Any) -> Broker:
            broker = Broker(tmp_path_factory.mktemp("kafka"), **options)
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
    if not (directory := os.environ.get("STREAMCTX_TEST_DATA")):
        pytest.skip("set STREAMCTX_TEST_DATA to the directory of the public data sets")
    if not Path(directory).is_dir():
        pytest.fail(f"STREAMCTX_TEST_DATA is not a directory: {directory}", pytrace=False)
    return Path(directory).resolve()
