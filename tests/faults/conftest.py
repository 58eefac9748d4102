"""The fault suite's scale, seed and workload, and its verdict.

STREAMCTX_TEST_FAULTS=long runs the long form; STREAMCTX_TEST_SEED chooses the workload and the moments of faults.
STREAMCTX_TEST_HOT_SET=small gives every daemon process room for few items.
"""

import os
import random
from collections.abc import Callable

import pytest

from tests.faults.trial import LONG, SHORT, SMALL_HOT_SET, Posteriors, Scale, Verdict, undisturbed_run
from tests.faults.workload import Workload
from tests.support.daemons import DaemonProcess
from tests.support.running import Running


@pytest.fixture(scope="session")
def scale() -> Scale:
    return {"short": SHORT, "long": LONG}[os.environ.get("STREAMCTX_TEST_FAULTS", "short")]


@pytest.fixture(scope="session")
def workload(scale: Scale) -> Workload:
    return Workload(scale.labels, int(os.environ.get("STREAMCTX_TEST_SEED", "0")))


@pytest.fixture
def rng(workload: Workload, request: pytest.FixtureRequest) -> random.Random:
    return random.Random(f"{workload.seed} {request.node.name}")


@pytest.fixture(scope="session")
def undisturbed(workload: Workload, tmp_path_factory: pytest.TempPathFactory) -> Posteriors:
    return undisturbed_run(workload, data_dir=str(tmp_path_factory.mktemp("undisturbed")))


@pytest.fixture
def hot_bytes() -> int | None:
    return SMALL_HOT_SET if os.environ.get("STREAMCTX_TEST_HOT_SET") == "small" else None


@pytest.fixture
def daemon_process(daemon_process: Callable[..., DaemonProcess], hot_bytes: int | None) -> Callable[..., DaemonProcess]:
    def make(**settings: object) -> DaemonProcess:
        daemon = daemon_process(**settings)
        daemon.hot_bytes = hot_bytes
        return daemon

    return make


@pytest.fixture
def verdict(
    workload: Workload, undisturbed: Posteriors, running: Callable[..., Running], hot_bytes: int | None
) -> Verdict:
    return Verdict(workload, undisturbed, running, has_cold_items=hot_bytes is not None)
