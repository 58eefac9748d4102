"""The scheduler, the publishing rule, decisions and cards, behind one `Engine`."""

from streamctx.engine.core import Engine
from streamctx.engine.scheduler import SweepReport
from streamctx.engine.stats import ContextStats, EngineStats

__all__ = ["ContextStats", "Engine", "EngineStats", "SweepReport"]
