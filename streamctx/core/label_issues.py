"""The message for a label that may be a mistake."""

from streamctx.core.messages import Label


class LabelIssue(Label, kw_only=True):
    """A label message. Listed by doubt, it also has its item's result as `suggested`, and its chance of being wrong."""

    suggested: str | None = None
    p_wrong: float | None = None
