"""Suggest items to annotators, lease them, and draw audits."""

from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np

from streamctx.core.events import Events
from streamctx.core.messages import AuditItem, Suggestion
from streamctx.engine.assign import assignments
from streamctx.engine.assign.suggestions import Choice, suggest, suggestions
from streamctx.engine.clock import Clock
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.publication_table import PublicationTable


class Assigner:
    """Chooses the items to be labelled next. `apply` applies the leases that it makes."""

    def __init__(
        self,
        fit: Fit,
        table: PublicationTable,
        apply: Callable[[Events], None],
        clock: Clock,
        rng: "np.random.Generator | None",
    ) -> None:
        self._fit = fit
        self._graph = fit.graph
        self._table = table
        self._apply = apply
        self._clock = clock
        self._given_rng = rng

    @cached_property
    def _rng(self) -> "np.random.Generator":
        return self._given_rng or np.random.default_rng()  # slow to import, and a fit does not need it

    def suggest(self, annotator: str, *, context: str | None = None, limit: int = 10) -> list[Suggestion]:
        """Return the open items, or pairs of them, on which an annotator's label is expected to tell most."""
        return suggest(self._fit, self._table, annotator, context, limit)

    def assign(
        self,
        annotator: str,
        *,
        context: str | None = None,
        limit: int = 10,
        seconds: float,
        taken: Collection[assignments.Key] = (),
    ) -> tuple[list[Suggestion], Events]:
        """Reserve questions for an annotator. Return them, and the events of their leases, applied if held here."""
        now = self._clock.microseconds()
        self._fit.labels.leases.expire(now)
        choice = Choice(self._fit, self._table, annotator, context)
        offers = assignments.assign(self._fit, choice, annotator, limit, self._rng, taken)
        leases = assignments.leases(self._fit, choice, offers, annotator, now + round(seconds * 1e6))
        is_held_here = leases.context.numbers(
            lambda name: self._graph.partitions == 1 or self._graph.contexts.has(name)
        )
        self._apply(leases.take(is_held_here.astype(bool)))
        return suggestions(self._fit, offers, context), leases

    def audit(self, context: str, limit: int) -> list[AuditItem]:
        """Draw at random from the items with a posterior and no gold: of a context, or of its first option."""
        first_option = self._fit.settings.with_options(context)[:2][-1]
        items = self._graph.items.of_context.members(self._graph.contexts.named(first_option))
        items = items[self._fit.is_present(items) & ~self._fit.items.has_gold.take(items)]
        drawn = self._rng.choice(items, min(limit, len(items)), replace=False)
        rows = zip(self._graph.items.names_at(drawn), self._fit.labels.text_and_url(drawn), strict=True)
        return [AuditItem(context=context, item=item, text=text, url=url) for item, (text, url) in rows]
