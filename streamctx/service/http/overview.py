"""What the status page shows, from one instance and from all of them."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec

from streamctx.engine import Engine
from streamctx.messages import AnnotatorCard, ContextCard, Posterior
from streamctx.service.daemon import Daemon
from streamctx.service.http.queries import Query, best_informed

_CONTEXTS = 100
_ANNOTATORS = 100  # from each end of the ranking
_ITEMS = 20
_VOTES = 30


class Doubt(msgspec.Struct):
    """An uncertain item, and the first of the labels behind it as (annotator, label)."""

    posterior: Posterior
    labels: list[tuple[str, str | float | list[float]]]


class Summary(msgspec.Struct, kw_only=True):
    """The state of one instance or several. `counts` add up over instances."""

    counts: dict[str, int]
    n_annotators: int
    residual: float
    tolerance: float
    converged: bool
    model: str
    contexts: list[ContextCard]
    annotators: list[AnnotatorCard]
    annotators_left_out: bool
    uncertain: list[Doubt]


class Overview(Query[Summary]):
    """Totals and the largest contexts; and annotators and uncertain items, of the context in `focus` if any."""

    focus: str | None = None

    def run(self, daemon: Daemon, engine: Engine) -> Summary:
        flow, stats = daemon.status(), engine.stats()
        counts = {"accepted": flow.accepted, "rejected": flow.rejected, "published": flow.published, "lag": flow.lag}
        counts |= {"instances": 1, "labels": stats.labels, "items": stats.items, "contexts": stats.contexts}
        counts |= {"flips": stats.flips, "dirty": sum(stats.dirty.values()), **stats.statuses}
        annotators = engine.annotator_cards(context=self.focus, exact=False)
        return Summary(
            counts=counts,
            n_annotators=stats.annotators,
            residual=stats.largest_residual,
            tolerance=daemon.settings.tolerance,
            converged=engine.converged,
            model=daemon.settings.model,
            contexts=engine.largest_context_cards(_CONTEXTS),
            annotators=_both_ends(annotators),
            annotators_left_out=len(annotators) > 2 * _ANNOTATORS,
            uncertain=[
                Doubt(posterior, sorted(engine.labels_of(posterior.context, posterior.item).items())[:_VOTES])
                for posterior in engine.uncertain(_ITEMS, self.focus)
            ],
        )


def combine(parts: Sequence[Summary]) -> Summary:
    """Merge the summaries of all instances."""
    counts: Counter[str] = Counter()
    for part in parts:
        counts.update(part.counts)
    doubts = heapq.merge(*(part.uncertain for part in parts), key=lambda doubt: doubt.posterior.confidence or 1.0)
    annotators = best_informed(card for part in parts for card in part.annotators)
    return Summary(
        counts=dict(counts),
        n_annotators=max(part.n_annotators for part in parts),
        residual=max(part.residual for part in parts),
        tolerance=parts[0].tolerance,
        converged=all(part.converged for part in parts),
        model=parts[0].model,
        contexts=heapq.nsmallest(_CONTEXTS, (card for part in parts for card in part.contexts), key=_by_size),
        annotators=_both_ends(annotators),
        annotators_left_out=len(annotators) > 2 * _ANNOTATORS or any(part.annotators_left_out for part in parts),
        uncertain=list(doubts)[:_ITEMS],
    )


def _by_size(card: ContextCard) -> tuple[int, str]:
    """Rank by order of magnitude, so that contexts of about one size do not trade places at every refresh."""
    return -len(str(card.n_labels)), card.context


def _both_ends(cards: Iterable[AnnotatorCard]) -> list[AnnotatorCard]:
    ranked = sorted(cards, key=lambda card: (-card.trust, card.annotator))
    del ranked[_ANNOTATORS:-_ANNOTATORS]
    return ranked
