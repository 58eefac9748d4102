"""Work out the message for a difference between two values of a tag."""

import math

import numpy as np

from streamctx.config.differences import Contrast
from streamctx.core.columns.grouping import is_among, numbered
from streamctx.core.fields import shown
from streamctx.core.messages import Difference, Interval, Side
from streamctx.engine.errors import QueryError
from streamctx.engine.tags import wording
from streamctx.engine.tags.measures import Measure
from streamctx.engine.tags.outcomes import TaggedItems
from streamctx.engine.tags.selection import Selection, Selector
from streamctx.inference.audits.constants import DIFFERENCES
from streamctx.inference.audits.difference import Differences, Estimated, Sides

_DIGITS = 5  # that are kept, counted from the size of the values' spread


def difference(context: str, contrast: Contrast, measure: Measure, items: TaggedItems) -> Difference:
    """Return the difference. Raises `QueryError` if the items give none."""
    selected = Selector(contrast.by, (contrast.a, contrast.b), contrast.pair_by).select(items, [measure.weight_of])
    paired = _paired(selected, contrast)
    sides = _sides(paired, contrast, measure, items.reach)
    differences = Differences(sides)
    if not differences.spread:
        raise QueryError(f"every item has the value {sides.limits[0]:g}, so nothing tells how far the two could differ")
    shape = _Shape(differences.spread, measure)
    judged = differences.judged()
    counts, sampled = np.bincount(sides.side).tolist(), np.bincount(sides.side[sides.is_sampled], None, 2).tolist()
    means = map(shape.rounded, differences.means(sides.without_gold).tolist())
    of_a, of_b = map(Side, counts, sampled, means)
    answer = Difference(
        context=context,
        label=measure.label,
        by=contrast.by,
        a=contrast.a,
        b=contrast.b,
        pair_by=contrast.pair_by,
        judged=shape.interval(judged, judged.uncertainty.radius()),
        verdict="undecided",
        of_a=of_a,
        of_b=of_b,
        n_pairs=int(sides.unit.max()) + 1 if contrast.pair_by else None,
        n_unpaired=len(selected.group) - len(paired.group),
        n_unaudited=int(np.count_nonzero(differences.is_unaudited)),
        conclusion="",
        advice=[],
    )
    if differences.is_covered:
        _add_correction(answer, differences.corrected(), shape, with_gold=int(np.count_nonzero(sides.has_gold)))
    answer.conclusion, answer.advice = wording.conclusion(answer), wording.advice(answer)
    return answer


def _paired(selected: Selection, contrast: Contrast) -> Selection:
    """Leave out the items that have no partner on the other side."""
    if contrast.pair_by is None:
        return selected
    keys = selected.pair_key
    shared = np.intersect1d(keys[(selected.group == 0) & (keys != 0)], keys[selected.group == 1])
    if len(shared) < 2:
        cause = f"{shown(contrast.a)} and {shown(contrast.b)} have {'only one' if len(shared) else 'no'} value"
        raise QueryError(f"{cause} of {shown(contrast.pair_by)} in common; pair by another tag, or by none")
    return selected.take(is_among(keys, shared))


def _sides(items: Selection, contrast: Contrast, measure: Measure, reach: int) -> Sides:
    values = np.append(items.without_gold, items.published)
    unit = numbered(items.pair_key)[1] if contrast.pair_by else np.arange(len(items.group))
    return Sides(
        side=items.group,
        unit=unit,
        cluster=unit if contrast.pair_by else items.cluster,
        without_gold=items.without_gold[0],
        published=items.published[0],
        has_gold=items.has_gold,
        is_sampled=items.is_sampled,
        number=items.number,
        reach=reach,
        limits=measure.limits or (float(values.min()), float(values.max())),
        least_spread=measure.step,
    )


class _Shape:
    """Rounds differences, and holds them to what is possible."""

    def __init__(self, spread: float, measure: Measure) -> None:
        self._decimals = _DIGITS - 1 - math.floor(math.log10(spread) + 0.5)
        self._largest = math.inf if measure.limits is None else measure.limits[1] - measure.limits[0]

    def rounded(self, value: float) -> float:
        return round(value, self._decimals) + 0.0

    def interval(self, estimated: Estimated, radius: float) -> Interval:
        values = np.clip([estimated.mean, *estimated.widened(radius)], -self._largest, self._largest)
        return Interval(*map(self.rounded, values.tolist()))


def _add_correction(answer: Difference, corrected: Estimated, shape: _Shape, with_gold: int) -> None:
    uncertainty = corrected.uncertainty
    once = shape.interval(corrected, uncertainty.radius())
    answer.mean, answer.low, answer.high = once.mean, once.low, once.high
    if uncertainty.units >= DIFFERENCES.least_units:
        answer.anytime = anytime = shape.interval(corrected, uncertainty.anytime_radius())
        answer.verdict = "b" if anytime.low > 0 else "a" if anytime.high < 0 else "undecided"
    sampled = answer.of_a.n_sampled + answer.of_b.n_sampled
    population = answer.of_a.n_items + answer.of_b.n_items - with_gold + sampled
    if answer.verdict == "undecided" and (share := uncertainty.share_to_decide(once.mean, sampled / population)):
        answer.n_to_decide = math.ceil(share * population - sampled)
