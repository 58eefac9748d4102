"""Moved to `fields`."""

from streamctx.core.fields import Problems

__all__ = ["Problems"]
