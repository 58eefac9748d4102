"""The model's equations, written as plainly as possible, to check the engine against. Only the clustering is shared."""

from collections import defaultdict

import numpy as np
from scipy.special import softmax

from streamctx.labeltypes.marks.bank import GEOMETRIES
from streamctx.labeltypes.marks.clustering import candidates_of
from streamctx.labeltypes.marks.codec import Mark
from tests.labeltypes.categorical.oracles import one_accuracy_step

RATES, KINDS = np.array([0.05, 0.45, 0.88]), np.array([0.7, 0.12, 0.18])


def iou(a, b):
    width, height = (max(min(a[axis + 2], b[axis + 2]) - max(a[axis], b[axis]), 0) for axis in (0, 1))
    return width * height / (sum((c[2] - c[0]) * (c[3] - c[1]) for c in (a, b)) - width * height)


def _candidates(answers, label_type):
    """Return the mark of each annotator in each candidate."""
    labels = {
        j: tuple(Mark(tuple(m.get("box") or (m["start"], m["end"])), m["class"]) for m in marks)
        for j, marks in answers.items()
    }
    number, found = candidates_of(list(labels.values()), [1] * len(labels), GEOMETRIES[label_type]), defaultdict(dict)
    for j, marks in labels.items():
        for mark in marks:
            found[number[mark]][j] = mark
    return list(found.values())


def _compare(j, members):
    """Return a mark's agreement on class, its error of extent, and how far its extent is right."""
    own, others = members[j], [mark for k, mark in members.items() if k != j]
    same_class = np.mean([mark.name == own.name for mark in others])
    if len(own.extent) == 2:
        same = np.mean([mark.extent == own.extent for mark in others])
        return same_class, 1 - same, same
    match = iou(own.extent, np.mean([mark.extent for mark in others], axis=0))
    return same_class, (1 - match) ** 2, match >= 0.5


def _agreements(items, label_type):
    """Return each pair's agreement on classes and on extents."""
    sums = defaultdict(lambda: np.zeros(3))
    for (c, _), (annotators, candidates) in items.items():
        for j in annotators:
            sums[c, j] += 0
            for members in (members for members in candidates if j in members and len(members) > 1):
                same_class, error, _ = _compare(j, members)
                sums[c, j] += [same_class, 1 - error, 1]
    agreement = {}
    for (c, j), own in sums.items():
        pooled = sum(other for (d, _), other in sums.items() if d == c)
        usual = (pooled[:2] + 5 * np.array([0.9, 0.7 if label_type == "spans" else 0.94])) / (pooled[2] + 5)
        agreement[c, j] = (own[:2] + 20 * usual) / (own[2] + 20)
    return agreement


def _kind(members, rates, shares, temper=0):
    likelihood = sum(np.log(rate if j in members else 1 - rate) for j, rate in rates.items())
    return softmax(np.log(shares) + likelihood / (1 + temper * (len(rates) - 1)))


def _fit(items, sweeps):
    """Return each pair's rates, and each context's shares of the kinds."""
    rates, shares = defaultdict(lambda: RATES), defaultdict(lambda: KINDS)
    xi, phi = defaultdict(lambda: np.array([5.0, 2.0])), defaultdict(lambda: np.array([5.0, 2.0]))
    fits = {
        (key, number, j): _compare(j, members) if len(members) > 1 else (1, 0, 1)
        for key, (_, candidates) in items.items()
        for number, members in enumerate(candidates)
        for j in members
    }
    for _ in range(sweeps):
        hits, chances, counts = defaultdict(float), defaultdict(lambda: np.zeros(3)), defaultdict(float)
        for (c, i), (annotators, candidates) in items.items():
            own = {j: rates[c, j] for j in annotators}
            q = np.array([_kind(members, own, shares[c]) for members in candidates]).reshape(-1, 3)
            seen = 1 - np.prod([1 - rate for rate in own.values()], axis=0)
            for j in annotators:
                marked = [number for number, members in enumerate(candidates) if j in members]
                hits[c, j] += q[marked].sum(axis=0)
                chances[c, j] += q.sum(axis=0) / seen
                found = sum((1 - q[n, 0]) * fits[(c, i), n, j][0] * fits[(c, i), n, j][2] for n in marked)
                right = 2 * found / (len(marked) + (1 - q[:, 0]).sum()) if marked else q[:, 0].prod()
                counts[c, j] += np.array([right, 1 - right])
        one_accuracy_step(counts, xi, phi)
        for (c, j), n in chances.items():
            skill = np.clip((phi[j][0] - phi[j][1]) / phi[j].sum() * 7 / 3 / 0.6, 0.02, 1)
            worth = 4 + np.array([0.1 * n[0], 0, 0])
            rates[c, j] = (hits[c, j] + worth * (0.05 + skill * (RATES - 0.05))) / (n + worth)
            shares[c] = sum(other for (d, _), other in chances.items() if d == c) + 60 * KINDS
    return rates, shares


def _vote(answers, agreements):
    votes = defaultdict(float)
    for answer, agreement in zip(answers, agreements, strict=True):
        votes[answer] += np.log1p(2 * agreement / (1 - agreement)) / (1 + 0.5 * (len(answers) - 1))
    return softmax([0, *votes.values()]).max()


def _extent_confidence(extents, agreements):
    if len(extents[0]) == 2:
        return _vote(extents, agreements)
    precision = 1 / (1 - np.array(agreements)) / (1 + 0.5 * (len(extents) - 1))
    mean = np.average(extents, axis=0, weights=precision)
    variance = 1 / precision.sum() + np.average([(1 - iou(extent, mean)) ** 2 for extent in extents], weights=precision)
    return 1 - np.exp(-0.25 / variance)


def marks_confidence(labels, label_type, sweeps):
    """Return each item's number of marks, their mean confidence, and that of its least certain decision."""
    answers = defaultdict(dict)
    for message in labels:
        answers[message.context, message.item][message.annotator] = message.label
    items = {key: (list(own), _candidates(own, label_type)) for key, own in answers.items()}
    (rates, shares), agreement = _fit(items, sweeps), _agreements(items, label_type)

    results = {}
    for (c, i), (annotators, candidates) in items.items():
        kept, dropped = [], []
        for members in candidates:
            real = 1 - _kind(members, {j: rates[c, j] for j in annotators}, shares[c], temper=0.15)[0]
            extents, names = zip(*members.values(), strict=True)
            on_class, on_extent = zip(*(agreement[c, j] for j in members), strict=True)
            if real > 0.45:
                kept.append(real * _vote(names, on_class) * _extent_confidence(extents, on_extent))
            else:
                dropped.append(1 - real)
        results[c, i] = {"marks": len(kept), "mean confidence": np.mean(kept or [0])}
        if candidates:
            results[c, i]["confidence"] = min(kept + dropped)
    return results
