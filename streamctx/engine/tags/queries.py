"""Prepare the answers to queries by tag. Each is finished by a function that does not need the engine's lock."""

from collections.abc import Callable
from functools import partial

import numpy as np

from streamctx.config.differences import Contrast
from streamctx.core.columns.grouping import by_number
from streamctx.core.fields import listed, shown
from streamctx.core.messages import Difference, RatesByTag
from streamctx.engine.errors import QueryError
from streamctx.engine.fit.fit import Fit
from streamctx.engine.tags.differences import difference
from streamctx.engine.tags.measures import Measure
from streamctx.engine.tags.outcomes import TaggedItems
from streamctx.engine.tags.selection import Selector
from streamctx.inference.audits import rates
from streamctx.inference.protocols import Report, Scale
from streamctx.store.archive import Archive


class TagQueries:
    """Both of its methods, and the functions that they return, raise `QueryError`."""

    def __init__(self, fit: Fit, archive: Archive) -> None:
        self._fit, self._archive = fit, archive

    def difference(self, context: str, contrast: Contrast) -> Callable[[], Difference]:
        """Prepare the difference between two values of a tag."""
        measure = Measure.of(self._scale(context)[1], contrast.label)
        return partial(difference, context, contrast, measure, TaggedItems(self._fit, self._archive, context))

    def rates(self, context: str, by: str) -> Callable[[], RatesByTag]:
        """Prepare the rates that the context's card has, for each value of a tag."""
        report, scale = self._scale(context)
        if not scale.classes:
            raise QueryError(f"the context {shown(context)} has numbers, and so no rates; ask for a difference")
        number, tags_of = self._fit.graph.contexts.named(context), self._fit.labels.descriptions.tags_of
        [classes] = report.rates(number, tags_of)["rates"]
        measures = [Measure.of(scale, name) for name in classes]
        return partial(_rates, context, by, measures, TaggedItems(self._fit, self._archive, context))

    def _scale(self, context: str) -> tuple[Report, Scale]:
        fit, name = self._fit, shown(context)
        if options := fit.settings.with_options(context)[1:]:
            raise QueryError(f"{name} is a question with options; name the context of one: {listed(options)}")
        fit.refresh_cards()
        for report, _ in fit.reports(number := fit.graph.contexts.named(context)):
            if (scale := report.scale(number.item())) is None:
                kind = fit.settings.for_context(context).label_type
                raise QueryError(f"the context {name} has type {kind}; only classes, ratings and numbers go by tag")
            return report, scale
        raise QueryError(f"there are no labels in the context {name}")


def _rates(context: str, by: str, measures: list[Measure], items: TaggedItems) -> RatesByTag:
    selector, classes = Selector(by), [str(measure.label) for measure in measures]
    selection = selector.select(items, [measure.weight_of for measure in measures])
    of_groups = dict(by_number(selection.group))
    answer = RatesByTag(context=context, by=by, rates={}, n_items={}, n_sampled={}, n_unaudited={})
    for value, group in sorted(selector.groups.items()):
        own = selection.take(of_groups[group])
        shares = rates.Shares(own.published, own.without_gold, own.has_gold, own.is_sampled)
        found = rates.of_some_items(shares, own.number, own.cluster[own.is_sampled], items.reach)
        answer.rates[value] = dict(zip(classes, found.messages(), strict=True))
        answer.n_items[value], answer.n_unaudited[value] = len(own.number), found.unaudited
        answer.n_sampled[value] = int(np.count_nonzero(own.is_sampled))
    return answer
