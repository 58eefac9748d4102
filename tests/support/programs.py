"""Programs that some tests need and a machine may lack."""

import os
import shutil
from pathlib import Path
from typing import NoReturn

import pytest

from tests.support.tiers import forbid_in_quick_tier


class MissingProgram(RuntimeError):
    """A program cannot be run here. The message says what to install."""


def find_program(*names: str, install: str) -> str:
    """Return the path of the first of `names` on PATH, or raise `MissingProgram`."""
    forbid_in_quick_tier(names[0], "programs")
    for name in names:
        if path := shutil.which(name):
            return path
    raise MissingProgram(f"{names[0]} is not on PATH: install {install}")


def cache_directory() -> Path:
    """Return the directory in which tests keep what they download."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamctx"
    cache.mkdir(parents=True, exist_ok=True)
    return cache


def unavailable(reason: str) -> NoReturn:
    """Skip the test; with CI=true fail it, so that a green build means that it ran."""
    __tracebackhide__ = True
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require_program(*names: str, install: str) -> str:
    """Return the path of the first of `names` on PATH. Without one, the test is `unavailable`."""
    __tracebackhide__ = True
    try:
        return find_program(*names, install=install)
    except MissingProgram as missing:
        unavailable(str(missing))
