"""Plots of intervals, one to a row of a table, under an axis that they share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from streamctx.cli.report.markup import element

_MARGIN = 6.0  # percent of the width, at each end, so that a tick's text fits
_MOST_STEPS = 5


@dataclass(frozen=True)
class Axis:
    """An axis that has round `ticks`, the first and the last of which are its ends."""

    ticks: list[float]
    spell: Callable[[float], str]

    @classmethod
    def around(cls, low: float, high: float, spell: Callable[[float], str], least_step: float = 0) -> "Axis":
        """Return the shortest axis that holds two values.

        >>> Axis.around(-3, 14, str).ticks
        [-5.0, 0.0, 5.0, 10.0, 15.0]
        """
        wanted = max((high - low) / _MOST_STEPS, least_step) or 1
        power = 10.0 ** math.floor(math.log10(wanted))
        step = next(power * times for times in (1, 2, 5, 10) if power * times >= wanted)
        first = math.floor(low / step)
        return cls([step * at for at in range(first, max(math.ceil(high / step), first + 1) + 1)], spell)

    def _place(self, value: float) -> str:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return f"{_MARGIN + share * (100 - 2 * _MARGIN):.2f}%"

    def labels(self) -> Element:
        texts = (element("text", self.spell(tick), x=self._place(tick), y=16) for tick in self.ticks)
        return element("svg", texts, class_="plot", aria_hidden="true")

    def interval(self, mean: float, low: float | None, high: float | None, tone: str = "") -> Element:
        """Draw a point, and its interval if it has one. The text beside it says the same."""
        rules = [self._line(tick, tick, "0", "100%", "grid" if tick else "zero") for tick in self.ticks]
        span = None if low is None or high is None else self._line(low, high, "50%", "50%", "interval")
        point = element("circle", cx=self._place(mean), cy="50%", r=4.5)
        return element("svg", rules, span, point, class_=f"plot {tone}", aria_hidden="true")

    def _line(self, start: float, end: float, top: str, bottom: str, kind: str) -> Element:
        return element("line", x1=self._place(start), x2=self._place(end), y1=top, y2=bottom, class_=kind)
