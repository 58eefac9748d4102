"""What is averaged over a context's items: whether they have a class, their level, or their number."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from streamctx.core.fields import listed, shown
from streamctx.core.values import class_key, spelling
from streamctx.engine.errors import QueryError
from streamctx.inference.protocols import ANY_OUTCOME, Scale


@dataclass(frozen=True)
class Measure:
    """Gives each item a value, which is a weighted sum of its outcomes."""

    weights: Mapping[str, float]  # by class; empty for numbers
    label: str | None = None  # the class, if the value is its probability

    @classmethod
    def of(cls, scale: Scale, label: str | None) -> "Measure":
        """Return the measure of a class or, with none, of the mean. Raises `QueryError` if there is none."""
        if label is None:
            if scale.levels is None:
                raise QueryError(f"classes have no mean; give one of them as the `label`: {listed(scale.classes)}")
            return cls(dict(zip(scale.classes, scale.levels, strict=True)))
        if not scale.classes:
            raise QueryError("numbers have no classes; leave out the `label`, for the difference of their means")
        if (name := _class_named(spelling(label), scale.classes)) is None:
            cause = f"the label {shown(label)} is not one of the fitted classes, {listed(scale.classes)}"
            raise QueryError(f"{cause}; if it is rare, declare the context's `classes`")
        return cls({each: float(each == name) for each in scale.classes}, name)

    def weight_of(self, outcome: str) -> float:
        """Return the weight of an outcome. One that went cold may have its class under another spelling."""
        if outcome == ANY_OUTCOME:
            return sum(self.weights.values()) if self.weights else 1.0
        return self.weights.get(_class_named(outcome, self.weights) or outcome, 0.0)

    @property
    def limits(self) -> tuple[float, float] | None:
        """The lowest and the highest value; `None` for numbers."""
        if self.label is not None:
            return 0.0, 1.0
        return (min(self.weights.values()), max(self.weights.values())) if self.weights else None

    @property
    def step(self) -> float:
        """The least that a value can be wrong by."""
        values = sorted({*self.weights.values(), *(self.limits or ())})
        return min((high - low for low, high in pairwise(values)), default=0.0)


def _class_named(name: str, classes: Mapping[str, float] | tuple[str, ...]) -> str | None:
    if name in classes:
        return name
    alike = [each for each in classes if class_key(each) == class_key(name)]
    return alike[0] if len(alike) == 1 else None
