"""Stop at numbers that are no scores: a code for "not rated", one far off the scale, or a judge's own scale."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Floats, Ints
from streamctx.core.events import Column
from streamctx.core.fields import listed
from streamctx.files.cells.values import cell_text
from streamctx.files.errors import ReadingError, flag
from streamctx.files.normalize import holds_scores
from streamctx.files.options import ReadOptions
from streamctx.ingest.validate import Checked

_AS_THEY_ARE = {"if they are scores like the others": ["--keep-scores"]}
_LOW_CODES, _HIGH_CODES = (-1, -9, -99, -100, -999, -9999), (99, 999, 9999)
_TOP_RATING = 10  # above a scale that goes higher, or has fractions, only a code counts as off it
_OTHER_SCALE = 1.7  # the least ratio of two judges' scores that is taken for more than leniency
_SHARED_ITEMS, _LEAST_SHARE, _LEAST_CORRELATION = 4, 0.1, 0.7  # by which judges on two scales are seen to agree
_USUAL_RATIOS = (2, 4, 5, 10, 20, 25, 100, 1000)


def check_scores(parts: list[Checked], settings: ModelSettings, options: ReadOptions) -> None:
    """Raise `ReadingError` for the first such number, in a context of numbers that declares no levels."""
    if not (parts and any(holds_scores(own) for own in settings.layers)):
        return
    scores = np.concatenate([np.where(part.is_vote, _numbers(part), np.nan) for part in parts])
    names = ([getattr(part, field) for part in parts] for field in ("context", "item", "annotator"))
    contexts, items, annotators = (Column.concat(columns).unified() for columns in names)
    for context, rows in _by_context(contexts, np.flatnonzero(~np.isnan(scores))):
        if holds_scores(own := settings.for_context(context)) and not own.class_names:
            levels, counts = np.unique(scores[rows], return_counts=True)
            _check_levels(_codes(levels), "may be a code for no answer", options)
            _check_scales(scores[rows], items.codes[rows], annotators.take(rows))
            far = _far_levels(levels, counts)
            if len(far) and (own.traits.is_ordered or _is_disputed(far, scores[rows], items.codes[rows])):
                _check_levels(far, "is far off the scale of the other scores", options)


def _numbers(part: Checked) -> Floats:
    numbers = np.full(len(part.label.values), np.nan)
    for code, value in enumerate(part.label.values):
        with suppress(ValueError, TypeError, OverflowError):
            numbers[code] = float(value)  # type: ignore[arg-type]
    return numbers.take(part.label.codes)


def _by_context(contexts: Column[str], rows: Ints) -> Iterator[tuple[str, Ints]]:
    rows = rows[contexts.codes[rows].argsort(kind="stable")]
    codes, starts = np.unique(contexts.codes[rows], return_index=True)
    return zip(map(contexts.values.__getitem__, codes.tolist()), np.split(rows, starts[1:]), strict=False)


def _codes(levels: Floats) -> Floats:
    """Return the lowest level if it is like -1, has no negative one near it, and does not mirror the highest."""
    low, *others = levels.tolist()
    is_signed = (
        not others or others == [-low] or others[0] < low / 10 or (low == -1 and others[0] == 0 and others[-1] <= 2)
    )
    return levels[: int(low in _LOW_CODES and not is_signed)]


def _far_levels(levels: Floats, counts: Ints) -> Floats:
    """Return the levels above a gap of over twice the range below it, if a third of the scores are below."""
    is_gap = np.diff(levels) > 2 * np.maximum(levels[:-1] - min(levels[0], 1), 3)
    gaps = np.flatnonzero(is_gap & (3 * counts.cumsum()[:-1] >= counts.sum()))
    near, far = np.split(levels, [gaps[0] + 1 if len(gaps) else len(levels)])
    is_rating = near[-1] <= _TOP_RATING and not (near % 1).any()
    return far if is_rating else far[np.isin(far, _HIGH_CODES)]


def _is_disputed(far: Floats, scores: Floats, items: Ints) -> bool:
    """Tell whether far numbers are codes, or share an item with scores that show a scale. Others may be true."""
    is_far = np.isin(scores, far)
    has_scale = len(np.unique(scores[~is_far])) > 2
    return bool(np.isin(far, _HIGH_CODES).all() or (has_scale and np.isin(items[is_far], items[~is_far]).any()))


def _check_levels(levels: Floats, fault: str, options: ReadOptions) -> None:
    if names := list(map(cell_text, levels.tolist())):
        missing = flag("--missing", ",".join([*options.missing, *names]))
        raise ReadingError(f"the label {listed(names, 5)} {fault}", {"if it is no answer": missing} | _AS_THEY_ARE)


def _check_scales(scores: Floats, items: Ints, annotators: Column[str]) -> None:
    """Raise `ReadingError` if some annotators' scores rise and fall with the others', at several times their size."""
    tops = np.zeros(len(annotators.values))
    np.maximum.at(tops, annotators.codes, scores)
    ranked = np.sort(tops[tops > 0])
    if len(ranked) < 2 or (gaps := ranked[1:] / ranked[:-1]).max() < _OTHER_SCALE:
        return
    is_high = (tops > ranked[gaps.argmax()])[annotators.codes]
    items = np.unique(items, return_inverse=True)[1]
    sums, counts = (np.array([np.bincount(items, own * side) for side in (~is_high, is_high)]) for own in (scores, 1.0))
    low, high = (sums / np.maximum(counts, 1))[:, counts.all(axis=0)]
    share = is_high.mean()
    if len(low) < _SHARED_ITEMS or min(share, 1 - share) < _LEAST_SHARE or not (low.std() and high.std()):
        return
    if np.median(high - _OTHER_SCALE * low) > 0 and low.sum() > 0 and np.corrcoef(low, high)[0, 1] > _LEAST_CORRELATION:
        ratio = min(_USUAL_RATIOS, key=lambda usual: abs(np.log(usual * low.sum() / abs(high).sum())))
        fewer, factor = (is_high, 1 / ratio) if share <= 0.5 else (~is_high, ratio)
        names = annotators.take(fewer).values
        flags = [word for name in names for word in flag("--rescale", f"{name}={factor:g}")]
        cause = f"the scores of {listed(names, 5)} are on another scale, by a factor of about {ratio}"
        raise ReadingError(cause, {"to bring them to the others' scale": flags} | _AS_THEY_ARE)
