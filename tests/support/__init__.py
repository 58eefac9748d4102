"""Helpers shared by the tests."""

from tests.support.programs import MissingProgram, find_program, require_program, unavailable
from tests.support.waiting import free_port, wait_until

__all__ = ["MissingProgram", "find_program", "free_port", "require_program", "unavailable", "wait_until"]
