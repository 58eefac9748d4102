"""The bodies of HTTP responses, shared by the routes and the client."""

from typing import Any

import msgspec

from streamctx.core.label_issues import LabelIssue
from streamctx.core.messages import AnnotatorCard, AuditItem, ContextCard, Label, Posterior, Rejection, Suggestion
from streamctx.core.people import Change, Grant, Work

MAX_PAGE = 10_000
"""The most rows that one response holds."""

HEARTBEAT = 5.0
"""Seconds between signs of life on a quiet event stream."""

SSE = "text/event-stream"


class Receipt(msgspec.Struct, omit_defaults=True):
    """The outcome of sending events: how many are durable, and which were rejected and why.

    `outranked` counts the accepted events that change nothing, because a conflicting event takes precedence. It is
    null if that could not be found out in time. `outranked_at` has their indexes in what was sent, from 0.
    """

    accepted: int
    rejected: list[Rejection]
    outranked: int | None = msgspec.field(default_factory=int)  # so that a 0 is not left out
    outranked_at: list[int] = []

    def add(self, later: "Receipt", sent_before: int) -> None:
        """Merge in the receipt of a later request, whose first event has the index `sent_before` in the whole."""
        for rejection in later.rejected:
            if rejection.index is not None:
                rejection.index += sent_before
        self.accepted += later.accepted
        self.rejected += later.rejected
        self.outranked_at += [sent_before + place for place in later.outranked_at]
        self.outranked = None if self.outranked is None or later.outranked is None else len(self.outranked_at)


class PosteriorPage(msgspec.Struct):
    """A page of posteriors. `next` is the cursor of the following page, or null on the last."""

    posteriors: list[Posterior]
    next: str | None


class LabelPage(msgspec.Struct):
    """A page of input messages, in a form that can be sent again."""

    labels: list[Label]
    next: str | None


class LabelIssuePage(msgspec.Struct):
    """A page of input messages, in a form that can be sent again. Listed by doubt, they have two more fields."""

    labels: list[LabelIssue]
    next: str | None


class AnnotatorPage(msgspec.Struct):
    """A page of annotator scorecards."""

    annotators: list[AnnotatorCard]
    next: str | None


class ContextPage(msgspec.Struct):
    """A page of context cards."""

    contexts: list[ContextCard]
    next: str | None


class Suggestions(msgspec.Struct):
    """What an annotator should label next, best first."""

    items: list[Suggestion]


class AuditItems(msgspec.Struct):
    """A random sample of a context's items."""

    items: list[AuditItem]


class DaemonSettings(msgspec.Struct):
    """The settings of contexts that a daemon was started with: for all, and by pattern."""

    settings: dict[str, Any]
    contexts: dict[str, dict[str, Any]]


class Erased(msgspec.Struct):
    """How many labels the erased annotator or context had, if that could be told."""

    n_labels: int | None


class Grants(msgspec.Struct):
    """The personal tokens in force, without their secrets."""

    tokens: list[Grant]


class Revoked(msgspec.Struct):
    """How many tokens were revoked."""

    n_tokens: int


class ChangePage(msgspec.Struct):
    """A page of history."""

    changes: list[Change]
    next: str | None


class WorkReport(msgspec.Struct):
    """The work of each annotator who did any."""

    annotators: list[Work]


class Reserved(msgspec.Struct):
    """Whether the caller now holds the item."""

    reserved: bool


class GoldGiven(msgspec.Struct):
    """The `time` of the item's gold, or null if it has none now."""

    time: str | None


class Probe(msgspec.Struct):
    """The answer of a probe that passes."""

    status: str


class Problem(msgspec.Struct):
    """Why a request failed, or an event stream ended."""

    error: str
