"""Reading a label that gives probabilities: a soft label, or a model's prediction."""

from typing import NamedTuple


class Named(NamedTuple):
    """The classes to which a label gives probabilities: the part of it that bears on its context's domain."""

    spellings: tuple[str, ...]
    is_prediction: bool


class Soft(NamedTuple):
    """A parsed soft label or prediction."""

    named: Named
    probabilities: tuple[float, ...]  # of each spelling; their sum is near 1

    @property
    def likeliest(self) -> str:
        """The spelling of its top class, and of tied ones the first."""
        return self.named.spellings[self.probabilities.index(max(self.probabilities))]


def as_class(reading: str | Soft) -> str:
    """Return the spelling of the class that a label votes for."""
    return reading if isinstance(reading, str) else reading.likeliest
