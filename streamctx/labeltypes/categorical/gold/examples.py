"""Gold items as the layer sees them: the fit's probabilities, the labels, and the known answer."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Floats, Ints, totals
from streamctx.core.columns.grouping import numbered
from streamctx.core.columns.index import Names
from streamctx.core.events import Column
from streamctx.core.messages import Calibration
from streamctx.inference.estimates import CARD_DECIMALS
from streamctx.inference.keyed_sums import Terms
from streamctx.labeltypes.categorical.probabilities import FLOOR, TIE
from streamctx.store.graph import Graph

NO_CLASS = 0
"""The class number of options that get no bias: those of contexts with many classes."""

_CALIBRATION_BINS = 10


class Scores(NamedTuple):
    """How probabilities fared on each of some gold items."""

    right: Floats
    confidence: Floats
    loss: Floats

    def terms(self, context: Ints) -> Terms:
        """Return the scores by context and bin of confidence."""
        bins = np.minimum((self.confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
        return Terms.each(context, bins, np.array(self, float))


def calibrations(scores: Terms, contexts: int) -> list[Calibration | None]:
    """Return each context's accuracy, log loss and expected calibration error, from `Scores.terms`."""
    found: list[Calibration | None] = [None] * contexts
    scored, place = numbered(scores.context)
    count, right, confidence, loss = scores._replace(context=place).by_key(len(scored), _CALIBRATION_BINS)
    sums = np.array([count, right, loss, np.abs(confidence - right)]).sum(axis=1)
    for context, (items, *others) in zip(scored.tolist(), sums.T.tolist(), strict=True):
        accuracy, log_loss, ece = (round(total / items, CARD_DECIMALS) for total in others)
        found[context] = Calibration(n_items=round(items), accuracy=accuracy, log_loss=log_loss, ece=ece)
    return found


@dataclass(frozen=True)
class Examples:
    """`N` gold items, with `O` options between them for what their class could be, and `L` labels."""

    context: Ints  # (N,)
    is_sampled: Bools  # (N,) drawn at random
    option_example: Ints  # (O,) in order
    option_class: Ints  # (O,) a number for the class's name, the same in every context
    probability: Floats  # (O,) by the fit
    usual: Floats  # (O,) the mean of that probability over all of the context's items
    is_gold: Bools  # (O,) true once for each example
    label_option: Ints  # (L,)
    annotator: Ints  # (L,)
    weight: Floats  # (L,) as in `Evidence`

    def __len__(self) -> int:
        return len(self.context)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put sets of examples end to end."""
        columns = {field.name: [getattr(part, field.name) for part in parts] for field in fields(cls)}
        first_example = np.cumsum([0, *map(len, parts)])
        first_option = np.cumsum([0, *(len(part.option_example) for part in parts)])
        columns["option_example"] = [part.option_example + first_example[at] for at, part in enumerate(parts)]
        columns["label_option"] = [part.label_option + first_option[at] for at, part in enumerate(parts)]
        empty: dict[str, Any] = dict.fromkeys(("probability", "usual", "weight"), np.zeros(0))
        empty |= dict.fromkeys(("is_gold", "is_sampled"), np.zeros(0, bool))
        return cls(**{name: np.concatenate([empty.get(name, NO_ROWS), *arrays]) for name, arrays in columns.items()})

    def take(self, kept: Bools) -> Self:
        options = kept[self.option_example]
        labels = options[self.label_option]
        return type(self)(
            context=self.context[kept],
            is_sampled=self.is_sampled[kept],
            option_example=(np.cumsum(kept) - 1)[self.option_example[options]],
            option_class=self.option_class[options],
            probability=self.probability[options],
            usual=self.usual[options],
            is_gold=self.is_gold[options],
            label_option=(np.cumsum(options) - 1)[self.label_option[labels]],
            annotator=self.annotator[labels],
            weight=self.weight[labels],
        )

    def close_to(self, other: Self, slack: float) -> bool:
        """Tell whether these equal `other`, but for probabilities that differ by at most `slack`."""
        for field in fields(self):
            ours, theirs = getattr(self, field.name), getattr(other, field.name)
            if ours.shape != theirs.shape:
                return False
            if not (np.allclose(ours, theirs, 0, slack) if ours.dtype.kind == "f" else np.array_equal(ours, theirs)):
                return False
        return True

    @cached_property
    def option_context(self) -> Ints:
        return self.context[self.option_example]

    @cached_property
    def label_example(self) -> Ints:
        return self.option_example[self.label_option]

    @cached_property
    def confidence(self) -> Floats:
        """The probability of each example's likeliest option."""
        return self.largest(self.probability)

    @cached_property
    def is_top(self) -> Floats:
        """1 for the options that are the fit's answer, or tie for it, and 0 for the others."""
        return (self.probability >= self.confidence[self.option_example] - TIE).astype(float)

    @cached_property
    def log_probability(self) -> Floats:
        """The log of each option's probability, less its expectation over the example's options."""
        logs = np.log(np.maximum(self.probability, FLOOR))
        return logs - self.total(self.probability * logs)[self.option_example]

    def total(self, by_option: Floats) -> Floats:
        """Sum values over each example's options."""
        return totals(by_option, self.option_example, len(self))

    def largest(self, by_option: Floats) -> Floats:
        """Return the largest value among each example's options."""
        return np.maximum.reduceat(by_option, self._first_option)

    @cached_property
    def _first_option(self) -> Ints:
        return self.option_example.searchsorted(np.arange(len(self)))

    def scores(self, probability: Floats) -> Scores:
        """Score some probabilities of the options against the gold. Tied options share the credit."""
        confidence = self.largest(probability)
        tied = probability >= confidence[self.option_example] - TIE
        right = tied[self.is_gold] / self.total(tied.astype(float))
        return Scores(right, confidence, -np.log(np.maximum(probability[self.is_gold], FLOOR)))

    def log_softmax(self, logits: Floats) -> Floats:
        """Turn the options' log weights into log probabilities."""
        shifted = logits - self.largest(logits)[self.option_example]
        return shifted - np.log(self.total(np.exp(shifted)))[self.option_example]


class Numbering:
    """The numbers in `Examples`. Contexts and annotators have the graph's, and classes are numbered by key."""

    def __init__(self, graph: Graph, *, share_trust: bool) -> None:
        self._graph = graph
        self._share_trust = share_trust
        self._classes = Names[str | None](None)  # None is NO_CLASS
        self._remote_contexts = Names[str]()  # numbered from the top of the range, to stay apart from the graph's

    def annotators(self, pairs: Ints) -> Ints:
        """Return the owner of each pair node's weight: its annotator or, where trust is not shared, the pair itself."""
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
        """Return the examples that another instance's `to_record` made, in this instance's numbers."""
        contexts, context = record["context"]
        classes, option_class = record["option_class"]
        annotators, annotator = record["annotator"]
        return replace(
            Examples(**record),
            context=np.iinfo(np.int32).max - self._remote_contexts.numbers(contexts)[context].astype(np.int64),
            option_class=self.classes(classes)[option_class],
            annotator=self._graph.annotators.numbers(Column(list(annotators), annotator)).astype(np.int64),
        )
