"""Labels in, posteriors and cards out, behind one `Engine`. It knows label types only by their protocols."""

from streamctx.engine.core import Engine

__all__ = ["Engine"]
