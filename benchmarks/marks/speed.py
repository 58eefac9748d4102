"""Time the consensus of one crowded item, beside weighted boxes fusion and Dawid-Skene on tags."""

import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamctx import Aggregator
from streamctx.core.values import from_marks
from streamctx.labeltypes.marks.codec import Mark, Marks, read_marks
from streamctx.labeltypes.marks.metrics import mark_scores

_RUNS = 3
_PIXELS_A_BOX, _SIDES, _JITTER = 45, (15, 30), 2.0  # so that about half of the boxes overlap another
_TOKENS_A_SPAN = 8
_RECALLS, _INVENTED = (0.5, 0.95), 0.05
_FUSED_FROM = 0.4  # overlap


class Crowded(NamedTuple):
    """One item's truth and labels."""

    label_type: str
    size: int  # of the image's side, or of the text
    truth: Marks
    labels: list[list[Mark]]


class Timed(NamedTuple):
    seconds: float
    f1: float


def crowded(label_type: str, annotators: int, things: int) -> Crowded:
    """Draw an item whose size grows with its things. Annotators miss some, invent a few, and slip at the ends."""
    rng = np.random.default_rng(0)
    if label_type == "boxes":
        size = round(_PIXELS_A_BOX * things**0.5) + 2 * _SIDES[1]

        def draw(count: int) -> Any:
            corner = rng.uniform(_SIDES[0], size - 1.5 * _SIDES[1], (count, 2))
            return np.hstack([corner, corner + rng.uniform(*_SIDES, (count, 2))]).round(1)

        def slipped(extents: Any) -> Any:
            return (extents + rng.normal(0, _JITTER, extents.shape).clip(-5, 5)).round(1)
    else:
        size = _TOKENS_A_SPAN * things

        def draw(count: int) -> Any:
            start = _TOKENS_A_SPAN * rng.choice(things, count, replace=False) + rng.integers(4, size=count)
            return np.column_stack([start, start + rng.integers(1, 4, count)])

        def slipped(extents: Any) -> Any:
            return extents + (rng.random(extents.shape) < [0, 0.15])

    truth, labels = draw(things), []
    for recall in rng.uniform(*_RECALLS, annotators):
        labels.append(_marks(np.vstack([slipped(truth[rng.random(things) < recall]), draw(round(_INVENTED * things))])))
    return Crowded(label_type, size, tuple(_marks(truth)), labels)


def _marks(extents: Any) -> list[Mark]:
    return [Mark(tuple(extent), "thing") for extent in extents.tolist()]


def _timed(item: Crowded, work: Callable[[], Any], as_marks: Callable[[Any], Any]) -> Timed:
    """Return the least time of a few runs, the first of which also pays for imports."""
    seconds = []
    for _ in range(_RUNS):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return Timed(min(seconds), mark_scores([tuple(as_marks(result))], [item.truth]).f1)


def ours(item: Crowded) -> Timed:
    """From lists of marks, through their checks and the whole fit, to the posterior."""
    sent: list[Any] = [list(map(Mark.as_sent, label)) for label in item.labels]

    def work() -> Any:
        crowd = Aggregator(type=item.label_type)
        for annotator, label in enumerate(sent):
            crowd.update("item", annotator, label)
        return crowd.posterior("item")

    return _timed(item, work, lambda posterior: read_marks(from_marks(posterior.label), item.label_type))


def boxes_fusion(item: Crowded) -> Timed:
    """`ensemble-boxes`, from arrays. A fused box is kept if half of the annotators drew it."""
    from ensemble_boxes import weighted_boxes_fusion

    boxes = [np.array([mark.extent for mark in label]) / item.size for label in item.labels]
    scores, classes = ([np.full(len(own), value) for own in boxes] for value in (1.0, 0))

    def work() -> Any:
        return weighted_boxes_fusion(boxes, scores, classes, iou_thr=_FUSED_FROM)

    return _timed(item, work, lambda fused: _marks(fused[0][fused[1] >= 0.5] * item.size))


def dawid_skene(item: Crowded) -> Timed:
    """Crowd-Kit, from a frame with a tag for each token and annotator: 1 begins a span, and 2 goes on with one."""
    import pandas as pd
    from crowdkit.aggregation import DawidSkene

    tags = np.zeros((len(item.labels), item.size), int)
    for row, label in zip(tags, item.labels, strict=True):
        for start, end in (map(int, mark.extent) for mark in label):
            row[start:end], row[start] = 2, 1
    worker, task = np.indices(tags.shape).reshape(2, -1)
    frame = pd.DataFrame({"task": task, "worker": worker, "label": tags.ravel()})

    def work() -> Any:
        with warnings.catch_warnings(action="ignore"):
            return DawidSkene().fit_predict(frame)

    return _timed(item, work, lambda found: _spans_in(found.sort_index().to_numpy()))


def _spans_in(tags: Any) -> list[Mark]:
    stops = np.append(np.flatnonzero(tags != 2), len(tags))
    starts = np.flatnonzero(tags == 1)
    return _marks(np.column_stack([starts, stops[stops.searchsorted(starts, "right")]]))
