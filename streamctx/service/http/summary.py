"""The totals that `/v1/status` gives."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import msgspec

from streamctx.engine import Engine
from streamctx.service.daemon import Daemon
from streamctx.service.http.query import Query
from streamctx.service.rejections import MOST_REASONS, Reason


class Summary(msgspec.Struct, kw_only=True):
    """Totals over instances.

    `accepted`, `rejected` and `published` count from each instance's start. `n_to_review` counts what is escalated
    in open contexts. `can` is what the request's token allows, and a reviewer's gets little else.
    """

    instances: int
    model: str
    n_labels: int = 0
    n_items: int = 0
    n_contexts: int = 0
    n_annotators: int = 0
    n_flagged: int = 0
    statuses: dict[str, int] = {}
    n_to_review: int
    accepted: int = 0
    rejected: int = 0
    published: int = 0
    lag: int = 0
    rejections: list[Reason] = []
    residual: float = 0
    tolerance: float
    converged: bool
    can: Literal["read", "review", "write"] = "write"
    media_hosts: Sequence[str] = ()


class Totals(Query[Summary]):
    """The summary of one instance. For a reviewer, it tells only of the contexts `within` their patterns."""

    is_brief: bool = False
    within: tuple[str, ...] | None = None

    def run(self, daemon: Daemon, engine: Engine) -> Summary:
        brief = Summary(
            instances=1,
            model=daemon.settings.model,
            n_to_review=engine.cards.pages.n_to_review(self.within),
            tolerance=daemon.settings.tolerance,
            converged=engine.is_at_rest,
            media_hosts=daemon.settings.media_hosts,
        )
        if self.is_brief:
            return brief
        flow, stats = daemon.status(), engine.stats.engine()
        return msgspec.structs.replace(
            brief,
            n_labels=stats.labels,
            n_items=sum(stats.statuses.values()),
            n_contexts=engine.contexts.count,
            n_annotators=stats.annotators,
            n_flagged=stats.with_a_flag,
            statuses=stats.statuses,
            accepted=flow.accepted,
            rejected=flow.rejected,
            published=flow.published,
            lag=flow.lag,
            rejections=flow.reasons,
            residual=stats.largest_residual,
        )


_ADDED = ("instances", "n_labels", "n_items", "n_contexts", "n_to_review", "accepted", "rejected", "published", "lag")
_LARGEST = ("n_annotators", "n_flagged", "residual")  # every instance hears of every annotator


def combine_summaries(parts: Sequence[Summary]) -> Summary:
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
