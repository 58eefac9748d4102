"""Answer questions about contexts by name."""

from collections.abc import Callable, Collection

import numpy as np

from streamctx.config.model import ContextSettings
from streamctx.core.fields import listed
from streamctx.engine.errors import QueryError
from streamctx.engine.fit.fit import Fit


class ContextQueries:
    """Tells which contexts an engine holds, and their classes."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._graph = fit.graph

    @property
    def count(self) -> int:
        """How many contexts any event has named."""
        return self._graph.contexts.size - 1

    def has(self, context: str) -> bool:
        """Tell whether any event has named a context."""
        return self._graph.contexts.has(context)

    def is_in_use(self, context: str) -> bool:
        """Tell whether a label, a skip or gold stands in a context."""
        return bool(self._fit.contexts.standing[self._graph.contexts.number_of(context)])

    def in_use(self) -> list[str]:
        """Return the contexts in which a label, a skip or gold stands."""
        return self._graph.contexts.names.at(np.flatnonzero(self._fit.contexts.standing))

    def only(self) -> str:
        """Return the only context in use, or else `default`. Raises `QueryError` if that is not among several."""
        settings = self._fit.settings
        in_use = sorted({settings.question_of(name) or name for name in self.in_use()})
        if len(in_use) > 1 and "default" not in in_use:
            raise QueryError(f"there are several contexts ({listed(in_use, 5)}); choose with `context`")
        return in_use[0] if len(in_use) == 1 else "default"

    def with_settings(
        self, partitions: Collection[int], test: Callable[[ContextSettings], object]
    ) -> list[tuple[str, ContextSettings]]:
        """Return the contexts of some partitions whose settings pass a test, by name, leaving out questions."""
        table = self._graph.contexts
        contexts = 1 + np.flatnonzero(np.isin(table.partition[1 : table.size], list(partitions)))
        contexts = contexts[
            self._fit.map_settings(lambda own: bool(test(own)) and not own.options, contexts).astype(bool)
        ]
        return sorted(zip(table.names.at(contexts), map(table.settings, contexts.tolist()), strict=True))

    def set_aside(self) -> list[str]:
        """Return the contexts whose labels are kept without a model."""
        return self._graph.contexts.names.at(self._fit.set_aside.peek())

    def is_set_aside(self, context: str) -> bool:
        return bool(self._fit.set_aside.marked[self._graph.contexts.number_of(context)])

    def class_names(self, context: str) -> list[str]:
        """Return a context's classes as they are published."""
        domain = self._fit.domains.by_context.get(self._graph.contexts.number_of(context))
        return list(domain.classes) if domain else []

    def classes_in_use(self, context: str) -> list[str]:
        """Return a context's classes, or none if it has only predictions."""
        number = self._graph.contexts.number_of(context)
        is_labelled = self._fit.contexts.labels[number] or self._fit.domains.has_gold(number)
        return self.class_names(context) if is_labelled else []
