"""The tiers divide the tests between them, and the quick one cannot come to need a program unnoticed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = """
import subprocess, pytest
from tests.support import require_program

@pytest.fixture
def bootstrap(): ...

@pytest.fixture
def topics(bootstrap): ...

def test_plain(): ...
def test_through_a_fixture(topics): ...
def test_asks_for_a_program(): require_program("sh", install="a shell")
def test_starts_a_program(): subprocess.run(["sh", "-c", ""])

@pytest.mark.slow
def test_marked(): ...

@pytest.mark.parametrize("on_kafka", [False, True])
def test_either(on_kafka): ...
"""


@pytest.fixture
def run_tier(tmp_path):
    """Run the examples of one tier, and return each one's outcome and all that was printed."""
    (path := tmp_path / "test_examples.py").write_text(EXAMPLES)

    def run(tier):
        command = [sys.executable, "-m", "pytest", "-p", "tests.support.tiers", "--tier", tier, "-v", path]
        printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
        return dict(re.findall(r"::test_(\S+) ([A-Z]+)", printed)), printed

    return run


def test_the_quick_tier_fails_a_test_that_needs_a_program_and_counts_what_it_left_out(run_tier):
    outcomes, printed = run_tier("quick")
    assert outcomes == {
        "plain": "PASSED",
        "either[False]": "PASSED",
        "asks_for_a_program": "FAILED",
        "starts_a_program": "FAILED",
    }
    assert "this needs sh: add @pytest.mark.programs" in printed
    assert re.search(r"left out: 3 tests.*\n +2 +kafka .*\n +1 +slow .*\n`make test-all`", printed)


def test_the_extended_tier_is_the_rest(run_tier):
    outcomes, printed = run_tier("extended")
    assert outcomes.keys() == {"through_a_fixture", "marked", "either[True]"}
    assert "left out" not in printed
