"""How a label type scores its posteriors against gold."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import IO, Any, Generic, NamedTuple, TypeAlias, TypeVar

from streamctx.core.label_types import LabelType
from streamctx.core.messages import Posterior
from streamctx.core.values import Value

Key: TypeAlias = tuple[str, str]
"""A context and an item."""

GivenLabels: TypeAlias = Mapping[Key, Sequence[Any]]
"""The labels that count toward each item, as they are published."""

Scores = TypeVar("Scores")

OURS = "streamctx"
"""The name of the method that made the posteriors. Other methods are baselines."""


class Case(NamedTuple):
    """A posterior, and the gold of its item."""

    posterior: Posterior
    truth: Value

    @property
    def key(self) -> Key:
        return self.posterior.context, self.posterior.item


class Metrics(ABC, Generic[Scores]):
    """Scores posteriors, and a naive baseline. `Scores` is a struct with `n_items`, which `evaluate --json` prints."""

    columns: Sequence[tuple[str, str, str]]
    """The table's columns: for each, a field of `Scores`, its heading and its format."""

    can_plot = False

    def gold_type(self, label_type: LabelType) -> LabelType:
        """Return the label type as which a file of gold is read."""
        return label_type

    def can_score(self, case: Case) -> bool:
        """Tell whether a posterior and its gold have forms that can be compared."""
        return True

    @abstractmethod
    def score(self, cases: Sequence[Case], labels: GivenLabels | None) -> dict[str, Scores]:
        """Return the scores of `OURS`, and of any baseline that can be worked out."""

    def plot(self, scores: Mapping[str, Scores], file: IO[bytes], image_format: str) -> None:
        """Draw the methods' calibration, if `can_plot`."""
        raise NotImplementedError
