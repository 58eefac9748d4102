"""Find the ratings that are off a context's scale, where no levels are declared: a slip, or a judge's own scale."""

from collections import defaultdict
from collections.abc import Collection, Mapping


def off_scale(levels: Collection[str], sole_givers: Mapping[str, int]) -> set[str]:
    """Return the levels that are given only by someone who has also given one far from the scale.

    The *scale* runs from 1, or from the lowest level that several annotators give, to the highest such level. A level
    is far from it if it lies beyond it by more than its length, or is a fraction of 1 beside a scale of whole numbers.

    >>> sorted(off_scale(["1", "2", "3", "4", "5", "6", "10"], {"1": 77, "6": 88, "10": 88}))
    ['10', '6']
    """
    shared = [float(level) for level in levels if level not in sole_givers]
    if len(shared) < 2:
        return set()
    low, high = min(*shared, 1), max(shared)
    is_whole = high > 1 and all(map(float.is_integer, shared))

    def is_far(level: float) -> bool:
        return not 2 * low - high <= level <= 2 * high - low or (is_whole and 0 < level < 1)

    own_levels = defaultdict(list)
    for level, giver in sole_givers.items():
        own_levels[giver].append(level)
    return {level for own in own_levels.values() if any(map(is_far, map(float, own))) for level in own}
