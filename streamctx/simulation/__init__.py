"""A seeded crowd with known truth, for the demo, tests and benchmarks."""

from streamctx.simulation.crowd import Assignments, Crowd
from streamctx.simulation.design import STANDARD_LOAD, Design, Role

__all__ = ["STANDARD_LOAD", "Assignments", "Crowd", "Design", "Role"]
