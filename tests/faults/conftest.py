"""The fault suite's scale, seed and workload, and its verdict.

STREAMCTX_TEST_FAULTS=long runs the long form; STREAMCTX_TEST_SEED chooses the workload and the moments of faults.
"""

import os
import random
from collections.abc import Callable

import pytest

from tests.faults.trial import LONG, SHORT, Posteriors, Scale, Verdict, undisturbed_run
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
def undisturbed(workload: Workload, tmp_path_factory: pytest.TempPathFactory) -> Posteriors:
    return undisturbed_run(workload, data_dir=str(tmp_path_factory.mktemp("undisturbed")))


@pytest.fixture
def verdict(workload: Workload, undisturbed: Posteriors, running: Callable[..., Running]) -> Verdict:
    return Verdict(workload, undisturbed, running)
