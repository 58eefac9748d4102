"""Programs that some tests need and a machine may lack."""

import os
import shutil
from typing import NoReturn

import pytest


class MissingProgram(RuntimeError):
    """A program cannot be run here. The message says what to install."""


def find_program(*names: str, install: str) -> str:
    """Return the path of the first of `names` on PATH, or raise `MissingProgram`."""
    for name in names:
        if path := shutil.which(name):
            return path
    raise MissingProgram(f"{names[0]} is not on PATH: install {install}")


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
