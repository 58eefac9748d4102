"""A seeded crowd with known truth, for the demo, tests and benchmarks."""

from streamctx.labeltypes.base.design import STANDARD_LOAD, Design, Role
from streamctx.simulation.crowd import Assignments, Crowd

__all__ = ["STANDARD_LOAD", "Assignments", "Crowd", "Design", "Role"]
