"""For each label type, a crowd for every model that its contexts can get, with that model's plain equations."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from streamctx.core.values import as_sent
from streamctx.simulation import Crowd, Design
from tests.labeltypes.categorical import oracles
from tests.labeltypes.marks.oracles import marks_confidence
from tests.labeltypes.pairwise.oracles import bradley_terry
from tests.labeltypes.real.oracles import real_values
from tests.labeltypes.text.oracles import consensus_confidence
from tests.support.engines import gold


@dataclass(frozen=True)
class Case:
    name: str
    design: Design
    oracle: Callable  # from a crowd and its labels, what `numbers` should give for each item; some may be left out
    settings: dict = field(default_factory=dict)
    oracle_slack: float = 2e-4

    def crowd(self, **changes):
        return Crowd(replace(self.design, **changes))

    def labels(self, **changes):
        crowd = self.crowd(**changes)
        return [*crowd.messages(crowd.assignments), *crowd.predictions()]

    def gold(self, items, **changes):
        known = list(self.crowd(**changes).gold().items())[:items]
        return [gold(item, as_sent(v), context, time=1) for (context, item), v in known]


def numbers(posterior):
    """Return all that a posterior says of its item's truth, by name."""
    if posterior.probabilities:
        return posterior.probabilities
    if posterior.dropped is not None:
        return _of_marks(posterior.label) | {"confidence": posterior.confidence}
    if posterior.confidence:
        return {"confidence": posterior.confidence, "label": posterior.label}
    return _real_numbers(posterior.label, posterior.stddev)


def _of_marks(marks):
    """Corners are in hundreds of pixels, so that they can be compared as closely as probabilities."""
    found = {"marks": len(marks), "mean confidence": np.mean([mark["confidence"] for mark in marks] or [0])}
    for number, mark in enumerate(marks):
        extent = np.divide(mark["box"], 100) if "box" in mark else (mark["start"], mark["end"])
        found |= {(number, name): value for name, value in (*enumerate(extent), ("confidence", mark["confidence"]))}
        found[number, "class"] = mark.get("class")
    return found


def _real_numbers(estimate, stddev):
    return dict(enumerate(np.ravel([estimate, stddev]).tolist()))


def _by_class(crowd, probabilities):
    return {key: dict(zip(crowd.class_names, values, strict=True)) for key, values in probabilities.items()}


def _robust(crowd, labels):
    return _by_class(crowd, oracles.robust(labels, crowd.class_names, sweeps=400))


def _ordinal(crowd, labels):
    return _by_class(crowd, oracles.robust(labels, crowd.class_names, sweeps=400, ordered=True))


def _pooled(crowd, labels):
    return _by_class(crowd, oracles.pooled(labels, crowd.class_names, sweeps=300))


def _paper(crowd, labels):
    return _by_class(crowd, oracles.paper(labels, crowd.class_names, sweeps=1200)[0])


def _vote(crowd, labels):
    given = {}
    for message in labels:
        given.setdefault((message.context, message.item), []).append(message.label)
    return {key: {name: names.count(name) / len(names) for name in names} for key, names in given.items()}


def _many_classes(crowd, labels):
    return oracles.many_classes(labels, sweeps=300)


def _real(crowd, labels):
    return {key: _real_numbers(*result) for key, result in real_values(labels, sweeps=100).items()}


def _pairwise(crowd, labels):
    return {key: _real_numbers(*result) for key, result in bradley_terry(labels, sweeps=500).items()}


def _text(crowd, labels):
    return {key: {"confidence": value} for key, value in consensus_confidence(labels, sweeps=400).items()}


def _marks(crowd, labels):
    return marks_confidence(labels, crowd.design.type, sweeps=150)


_SMALL = Design(labels=200, contexts=2, annotators=8)

CASES = {
    "categorical": [
        Case("robust", replace(_SMALL, classes=3), _robust),
        Case("paper", replace(_SMALL, labels=150, spammers=0, inverters=0, seed=1), _paper, {"model": "paper"}),
        Case("probabilities", replace(_SMALL, classes=3, soft=1, models=1), _pooled),
        Case("vote", _SMALL, _vote, {"model": "vote"}),
        # Classes that tie within 0.002 are published as equal.
        Case("many-classes", replace(_SMALL, labels=300, classes=60), _many_classes, oracle_slack=2e-3),
    ],
    "ordinal": [Case("ordinal", replace(_SMALL, type="ordinal", classes=4), _ordinal, {"type": "ordinal"})],
    "scalar": [Case("scalar", replace(_SMALL, type="scalar"), _real, {"type": "scalar"})],
    "vector": [Case("vector", replace(_SMALL, type="vector"), _real, {"type": "vector"})],
    "pairwise": [Case("pairwise", replace(_SMALL, type="pairwise", candidates=8), _pairwise, {"type": "pairwise"})],
    "text": [Case("text", replace(_SMALL, type="text"), _text, {"type": "text"})],
    "spans": [Case("spans", replace(_SMALL, type="spans"), _marks, {"type": "spans"})],
    "boxes": [Case("boxes", replace(_SMALL, type="boxes"), _marks, {"type": "boxes"})],
}
