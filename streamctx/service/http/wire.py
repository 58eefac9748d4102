"""The bodies of HTTP responses, shared by the routes and the client."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from streamctx.core.messages import (
    AnnotatorCard,
    AuditItem,
    ContextCard,
    Label,
    Posterior,
    Rejection,
    Suggestion,
    Tombstone,
)

MAX_PAGE = 10_000
"""The most rows that one response holds."""

HEARTBEAT = 5.0
"""Seconds between signs of life on a quiet event stream."""


class Receipt(msgspec.Struct, omit_defaults=True):
    """What became of the events that were sent: how many are durable, and which were refused and why.

    `outranked` counts the accepted ones that change nothing, because an event that outranks them says otherwise. It is
    null if that could not be found out in time. `outranked_at` has their places in what was sent, from 0.
    """

    accepted: int
    rejected: list[Rejection]
    outranked: int | None = msgspec.field(default_factory=int)  # so that a 0 is not left out
    outranked_at: list[int] = []

    def add(self, later: "Receipt", sent_before: int) -> None:
        """Count in the receipt for further events, which followed so many."""
        for rejection in later.rejected:
            if rejection.index is not None:
                rejection.index += sent_before
        self.accepted += later.accepted
        self.rejected += later.rejected
        self.outranked_at += [sent_before + place for place in later.outranked_at]
        self.outranked = None if self.outranked is None or later.outranked is None else len(self.outranked_at)


class PosteriorPage(msgspec.Struct):
    """Some posteriors; `next` is the cursor of the following page, if there is one."""

    posteriors: list[Posterior]
    next: str | None


class LabelPage(msgspec.Struct):
    """Some messages, as they could be sent again."""

    labels: list[Label]
    next: str | None


class AnnotatorPage(msgspec.Struct):
    """Some annotator scorecards."""

    annotators: list[AnnotatorCard]
    next: str | None


class ContextPage(msgspec.Struct):
    """Some context cards."""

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


class Problem(msgspec.Struct):
    """Why a request failed, or an event stream ended."""

    error: str


def publications(events: Iterable[tuple[str, bytes]]) -> Iterator[Posterior | Tombstone]:
    """Decode server-sent events, passing over kinds that a later release may add."""
    for name, data in events:
        if name == "posterior":
            yield msgspec.json.decode(data, type=Posterior)
        elif name == "tombstone":
            yield msgspec.json.decode(data, type=Tombstone)
