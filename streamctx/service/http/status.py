"""The totals of one instance, and of all of them."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import msgspec

from streamctx.engine import Engine
from streamctx.service.daemon import Daemon
from streamctx.service.http.queries import Query
from streamctx.service.rejections import MOST_REASONS, Reason


class Summary(msgspec.Struct, kw_only=True):
    """Totals over instances.

    `accepted`, `rejected` and `published` count from each instance's start. `can` is what the request's token allows.
    """

    instances: int
    model: str
    n_labels: int
    n_items: int
    n_contexts: int
    n_annotators: int
    n_flagged: int
    statuses: dict[str, int]
    accepted: int
    rejected: int
    published: int
    lag: int
    rejections: list[Reason]
    residual: float
    tolerance: float
    converged: bool
    can: Literal["read", "write"] = "write"


class Totals(Query[Summary]):
    """The summary of one instance."""

    def run(self, daemon: Daemon, engine: Engine) -> Summary:
        flow, stats = daemon.status(), engine.stats.engine()
        return Summary(
            instances=1,
            model=daemon.settings.model,
            n_labels=stats.labels,
            n_items=sum(stats.statuses.values()),
            n_contexts=engine.fit.graph.contexts.size - 1,
            n_annotators=stats.annotators,
            n_flagged=stats.with_a_flag,
            statuses=stats.statuses,
            accepted=flow.accepted,
            rejected=flow.rejected,
            published=flow.published,
            lag=flow.lag,
            rejections=flow.reasons,
            residual=stats.largest_residual,
            tolerance=daemon.settings.tolerance,
            converged=engine.converged and not engine.publisher.waits_to_freeze,
        )


_ADDED = ("instances", "n_labels", "n_items", "n_contexts", "accepted", "rejected", "published", "lag")
_LARGEST = ("n_annotators", "n_flagged", "residual")  # every instance hears of every annotator


def combine(parts: Sequence[Summary]) -> Summary:
    """Merge the summaries of all instances."""
    statuses: Counter[str] = Counter()
    for part in parts:
        statuses.update(part.statuses)
    reasons = sorted((reason for part in parts for reason in part.rejections), key=lambda reason: reason.time)
    return msgspec.structs.replace(
        parts[0],
        **{name: sum(getattr(part, name) for part in parts) for name in _ADDED},
        **{name: max(getattr(part, name) for part in parts) for name in _LARGEST},
        statuses=dict(statuses),
        rejections=reasons[::-1][:MOST_REASONS],
        converged=all(part.converged for part in parts),
    )
