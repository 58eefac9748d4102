"""What a simulated crowd is made of."""

from dataclasses import dataclass
from enum import IntEnum

from streamctx.core.label_types import DEFAULT_TYPE, LABEL_TYPES, LabelType


class Role(IntEnum):
    """How an annotator behaves."""

    HONEST = 0
    SPAMMER = 1  # answers without looking at the item
    INVERTER = 2  # gives the opposite of what they believe


@dataclass(frozen=True, kw_only=True)
class Design:
    """The size and make-up of a crowd and its work."""

    labels: int = 10_000
    labels_per_item: int = 5
    contexts: int = 4
    annotators: int = 50
    type: LabelType = DEFAULT_TYPE
    classes: int = 2
    dimensions: int = 4  # numbers in a label, where it may have several
    candidates: int = 20  # in each context of comparisons
    soft: float = 0.0  # share of the annotators who give probabilities, where labels name classes
    models: int = 0  # classifiers that predict every item, likewise
    spammers: float = 0.15  # share of the annotators
    inverters: float = 0.05
    skew: float = 0.8  # the annotator of rank r is active in proportion to r ** -skew
    window: int = 20  # an item's labels arrive while about this many other items are started
    seed: int = 0
    context_names: tuple[str, ...] = ()  # c0, c1, ... where these run out

    def __post_init__(self) -> None:
        least = dict.fromkeys(("classes", "candidates"), 2)
        least |= dict.fromkeys(("seed", "skew", "window", "spammers", "inverters", "soft", "models"), 0)
        least |= dict.fromkeys(("labels", "labels_per_item", "contexts", "annotators", "dimensions"), 1)
        for name, bound in least.items():
            if not getattr(self, name) >= bound:
                raise ValueError(f"`{name}` must be at least {bound}, not {getattr(self, name)}")
        if self.labels_per_item > self.annotators:
            raise ValueError(f"{self.annotators} annotators cannot give an item {self.labels_per_item} labels")
        if (self.soft or self.models) and not LABEL_TYPES[self.type].has_classes:
            raise ValueError(f"{self.type} labels cannot give probabilities, and cannot be predicted")
        if self.spammers + self.inverters > 1:
            raise ValueError("the shares of spammers and inverters add up to more than 1")

    @property
    def items(self) -> int:
        """How many items the labels cover."""
        return -(-self.labels // self.labels_per_item)


STANDARD_LOAD = Design(labels=1_000_000, contexts=50, annotators=2_000)
"""The load on which speed and memory are measured."""
