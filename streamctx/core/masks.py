"""Moved to `events`."""

from streamctx.core.events import named, only, where

__all__ = ["named", "only", "where"]
