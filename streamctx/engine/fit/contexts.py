"""Answer questions about contexts by name."""

import numpy as np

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
