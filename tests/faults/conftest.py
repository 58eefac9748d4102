"""The fault suite's scale, seed and workload, and its verdict.

STREAMCTX_TEST_FAULTS=long runs the long form; STREAMCTX_TEST_SEED chooses the workload and the moments of faults.
"""

import os
import random
from collections.abc import Callable
from typing import Any

import pytest

from tests.faults.trial import LONG, SHORT, Scale, Verdict
from tests.faults.workload import Workload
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
def undisturbed(workload: Workload, tmp_path_factory: pytest.TempPathFactory) -> dict[tuple[str, str], Any]:
    """Each item's label from a daemon that nothing happened to."""
    daemon = Running(data_dir=str(tmp_path_factory.mktemp("undisturbed")))
    try:
        daemon.await_ready()
        for part in workload.slices(50):
            assert daemon.post(part) == []
        assert daemon.table() == workload.table
        return {key: posterior.label for key, posterior in daemon.await_settled().posteriors().items()}
    finally:
        daemon.stop()


@pytest.fixture
def verdict(workload: Workload, undisturbed: dict[tuple[str, str], Any], running: Callable[..., Running]) -> Verdict:
    return Verdict(workload, undisturbed, running)
