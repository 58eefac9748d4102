"""The model's equations, written as plainly as possible, to check the engine against."""

from collections import defaultdict

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy.special import softmax

from tests.labeltypes.categorical.oracles import one_accuracy_step


def _words(text):
    return text.lower().rstrip(".").split()


def _slots(backbone, text):
    """Return what a text has before, at and after each word of the backbone."""
    slots = [*(part for word in backbone for part in ((), (word,))), ()]
    for edit in Levenshtein.editops(backbone, text):
        if edit.tag == "insert":
            slots[2 * edit.src_pos] += (text[edit.dest_pos],)
        else:
            slots[2 * edit.src_pos + 1] = (text[edit.dest_pos],) if edit.tag == "replace" else ()
    return slots


def consensus_confidence(labels, sweeps):
    """Return the probability of each item's least certain word."""
    by_item, counts, error = defaultdict(list), defaultdict(float), {}
    for m in sorted(labels, key=lambda m: m.label):
        by_item[m.context, m.item].append((m.annotator, _words(m.label)))
    for (c, i), answers in by_item.items():
        for j, text in answers:
            error[c, i, j] = sum(Levenshtein.normalized_distance(text, other) for _, other in answers) / (
                len(answers) - 1
            )
            counts[c, j] += np.array([1 - error[c, i, j], error[c, i, j]])
    xi, phi = defaultdict(lambda: np.array([5.0, 2.0])), defaultdict(lambda: np.array([5.0, 2.0]))
    for _ in range(sweeps):
        odds = one_accuracy_step(counts, xi, phi)

    confidence = {}
    for (c, i), answers in by_item.items():
        annotators, texts = zip(*sorted(answers, key=lambda one: round(error[c, i, one[0]], 9)), strict=True)
        weight = np.log1p([odds[c, j] for j in annotators]) / (1 + 0.2 * (len(answers) - 1))
        confidence[c, i] = min(
            softmax([0, *(weight[[given == choice for given in slot]].sum() for choice in set(slot))]).max()
            for slot in zip(*(_slots(texts[0], text) for text in texts), strict=True)
        )
    return confidence
