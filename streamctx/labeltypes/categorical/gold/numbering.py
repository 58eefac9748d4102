"""The numbers by which the gold layer knows classes, contexts and annotators, and their names for other instances."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.columns.grouping import numbered
from streamctx.core.columns.index import Names
from streamctx.core.events import Column
from streamctx.labeltypes.categorical.gold.examples import Examples
from streamctx.store.graph import Graph


class Numbering:
    """Contexts and annotators have their numbers in the graph. Classes are numbered by key, across contexts."""

    def __init__(self, graph: Graph, *, share_trust: bool) -> None:
        self._graph = graph
        self._share_trust = share_trust
        self._classes = Names[str | None](None)  # None is NO_CLASS
        self._contexts_elsewhere = Names[str]()  # numbered from the top of the range, to stay apart from the graph's

    def annotators(self, pairs: Ints) -> Ints:
        """Return whom pair nodes' lessons belong to: their annotators or, where trust is not shared, themselves."""
        return (self._graph.pairs.annotator[pairs] if self._share_trust else pairs).astype(np.int64)

    def classes(self, keys: Sequence[str]) -> Ints:
        """Return the numbers of some classes."""
        return self._classes.numbers(keys).astype(np.int64)

    def to_record(self, examples: Examples) -> dict[str, Any]:
        """Return examples with names in place of this instance's numbers."""
        record: dict[str, Any] = {field.name: getattr(examples, field.name) for field in fields(examples)}
        named: dict[str, Names[Any]] = {
            "context": self._graph.contexts.names,
            "option_class": self._classes,
            "annotator": self._graph.annotators.names,
        }
        for field, names in named.items():
            numbers, codes = numbered(record[field])
            record[field] = names.at(numbers), codes.astype(np.int32)
        return record

    def from_record(self, record: dict[str, Any]) -> Examples:
        """Undo another instance's `to_record`."""
        contexts, context = record["context"]
        classes, option_class = record["option_class"]
        annotators, annotator = record["annotator"]
        return replace(
            Examples(**record),
            context=np.iinfo(np.int32).max - self._contexts_elsewhere.numbers(contexts)[context].astype(np.int64),
            option_class=self.classes(classes)[option_class],
            annotator=self._graph.annotators.numbers(Column(list(annotators), annotator)).astype(np.int64),
        )
