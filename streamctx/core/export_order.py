"""Moved to `messages`."""

from streamctx.core.messages import ListedOp, in_sending_order

__all__ = ["ListedOp", "in_sending_order"]
