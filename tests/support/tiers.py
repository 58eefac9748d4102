"""A pytest plugin that marks each test with what it needs, and selects tests by `--tier`.

A test is `quick` if it has none of the marks in `NEEDS`, and `extended` otherwise. Without `--tier`, both run.
"""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import pytest

NEEDS = {
    "faults": "kill, stall or starve a daemon or a broker",
    "browser": "need Chromium",
    "kafka": "need a broker (Docker, or Java 17 and Maven)",
    "image": "build the container image (buildah, as root)",
    "programs": "need another program, such as Prometheus, Git or OpenSSL",
    "data": "need the public data sets (STREAMCTX_TEST_DATA)",
    "slow": "need only Python, but take seconds each",
}
"""Each mark, and what its tests do. The summary counts a test under the first of its marks."""

_MARK_OF_FIXTURE = {
    "bootstrap": "kafka",
    "broker": "kafka",
    "private_broker": "kafka",
    "cluster": "kafka",
    "browser": "browser",
    "container": "image",
    "datasets": "data",
    "kafka_client": "each_client",
}
# A fixture with one of these parameters asks for a broker only as it runs, where collection cannot see it.
_KAFKA_PARAMETERS = ("kafka", "two instances")
_FAULTS = Path(__file__).parents[1] / "faults"
_TIER_VARIABLE = "STREAMCTX_TEST_TIER"

_left_out: Counter[str] = Counter()


def forbid_in_quick_tier(need: str, mark: str) -> None:
    """Fail the current test if the quick tier is running, telling its author which mark it lacks."""
    __tracebackhide__ = True
    if os.environ.get(_TIER_VARIABLE) == "quick":
        pytest.fail(f"a quick test may need only Python, but this needs {need}: add @pytest.mark.{mark}", pytrace=False)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--tier", choices=["quick", "extended"], help="run only the quick tests, or only the others")


def pytest_configure(config: pytest.Config) -> None:
    for mark, meaning in NEEDS.items():
        config.addinivalue_line("markers", f"{mark}: tests that {meaning}")
    config.addinivalue_line("markers", "each_client: tests that take each Kafka client in turn")
    os.environ[_TIER_VARIABLE] = config.option.tier or ""
    if config.option.tier == "quick":
        # A test that starts another program then fails on every machine, and not only on one that lacks it.
        os.environ["PATH"] = str(Path(sys.executable).parent)


@pytest.hookimpl(tryfirst=True)  # before `-m` reads the marks
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    selected, deselected = [], []
    for item in items:
        for mark in _implied_marks(item):
            item.add_marker(mark)
        need = next(filter(item.get_closest_marker, NEEDS), None)
        if config.option.tier in (None, "extended" if need else "quick"):
            selected.append(item)
        else:
            deselected.append(item)
            if need:
                _left_out[need] += 1
    items[:] = selected
    config.hook.pytest_deselected(items=deselected)
    if hasattr(config, "workeroutput"):  # With xdist, workers collect and the controller reports.
        config.workeroutput["left_out"] = dict(_left_out)


def _implied_marks(item: pytest.Function) -> set[str]:
    """Return the marks that follow from a test's fixtures, parameters and directory."""
    marks = {_MARK_OF_FIXTURE[name] for name in item.fixturenames if name in _MARK_OF_FIXTURE}
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    words = [value for value in parameters.values() if isinstance(value, str)]
    if parameters.get("on_kafka") or any(word in _KAFKA_PARAMETERS for word in words):
        marks.add("kafka")
    if item.path.is_relative_to(_FAULTS):
        marks.add("faults")
    return marks


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    if not _left_out:  # Every worker counts the same tests.
        _left_out.update(getattr(node, "workeroutput", {}).get("left_out", {}))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    if _left_out:
        terminalreporter.section(f"left out: {_left_out.total()} tests")
        for mark, meaning in NEEDS.items():
            if _left_out[mark]:
                terminalreporter.line(f"{_left_out[mark]:5}  {mark:9} {meaning}")
        terminalreporter.line('`make test-all` runs them all, and `make test-extended ARGS="-m kafka"` one kind.')
