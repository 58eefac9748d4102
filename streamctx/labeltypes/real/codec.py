"""Labels that are a number, or a vector of numbers."""

from dataclasses import dataclass

from streamctx.config.model import ContextSettings
from streamctx.core import values
from streamctx.core.fields import check_numbers, read_text
from streamctx.core.limits import MAX_VECTOR_LENGTH
from streamctx.core.values import Value
from streamctx.labeltypes.base.codec import Codec, TermCounts

_LONGEST_NUMBER = 32  # characters, when a vector is written as text


@dataclass(frozen=True)
class Length:
    """How many numbers the labels of a context have."""

    dimensions: int
    is_scalar: bool
    classes: tuple[str, ...] = ()

    def accepts(self, term: int) -> bool:
        return term == self.dimensions

    def published(self, reading: tuple[float, ...] | list[float]) -> float | list[float]:
        """Return a number for a scalar context, and a list for a vector one."""
        return reading[0] if self.is_scalar else list(reading)


class RealCodec(Codec):
    """A reading is a tuple of numbers, and its term is its length."""

    def check_text(self, settings: ContextSettings, label: str) -> str:
        """Allow a vector that is written as text the room for all of its numbers."""
        if settings.type == "scalar":
            return super().check_text(settings, label)
        check_numbers(label.count(",") + 1)
        return read_text(label, MAX_VECTOR_LENGTH * _LONGEST_NUMBER)

    def read(self, settings: ContextSettings, label: Value) -> tuple[float, ...]:
        assert label is not None
        numbers = values.as_reals(label)
        length = 1 if settings.type == "scalar" else settings.dimensions
        if length is not None and len(numbers) != length:
            raise ValueError(f"has {len(numbers)} numbers, but a label of this {settings.type} context has {length}")
        return numbers

    def term(self, reading: tuple[float, ...]) -> int:
        return len(reading)

    def domain(self, settings: ContextSettings, counts: TermCounts) -> tuple[Length, float]:
        """Return the commonest length, and of equally common ones the shortest."""
        terms = counts.labels
        commonest, *others = sorted(terms, key=lambda length: (-terms[length], length))
        margin = terms[commonest] - terms[others[0]] - 1 if others else float("inf")
        return Length(commonest, is_scalar=settings.type == "scalar"), margin

    def can_settle(self, settings: ContextSettings) -> bool:
        """Tell whether a standard deviation is set; none suits every unit."""
        return settings.stddev is not None


CODEC = RealCodec()
