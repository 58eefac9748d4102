"""Labels in, posteriors and cards out, behind one `Engine`. It knows families only by their protocols."""

from streamctx.engine.core import Engine
from streamctx.engine.fit.fit import SweepReport
from streamctx.engine.state.stats import ContextStats, EngineStats

__all__ = ["ContextStats", "Engine", "EngineStats", "SweepReport"]
