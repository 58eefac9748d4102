"""Applying pairs' lessons to their items' probabilities, by the equations in `lessons`."""

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.model import Evidence
from streamctx.labeltypes.categorical.few_classes import Probabilities
from streamctx.labeltypes.categorical.gold.lessons import BIAS, GOLD_ITEMS, SHARPENING, SURENESS, WEIGHT, support
from streamctx.labeltypes.categorical.many_classes import Answers
from streamctx.labeltypes.categorical.probabilities import FLOOR, softmax, spread


def correct_few_classes(fitted: Probabilities, evidence: Evidence, lesson: Floats) -> Probabilities:
    """Correct the probability of every class. `lesson` is that of each label's pair."""
    logs = np.log(np.maximum(fitted.value, FLOOR))
    sharpening = evidence.mean(lesson[SHARPENING])
    change = sharpening * logs + evidence.mean(lesson[BIAS:]) + evidence.total_by_cell(lesson[WEIGHT])
    share = support(fitted.value.max(axis=0), *evidence.mean(lesson[[GOLD_ITEMS, SURENESS]]))
    corrected = softmax(logs + share * change)

    passed_on = np.minimum(fitted.sensitivity / np.maximum(spread(fitted.value), FLOOR), 1)
    slope = np.abs(1 + share * sharpening) + 2 * share * (1 - share) * np.ptp(change, axis=0)
    return Probabilities(corrected, np.maximum(fitted.sensitivity, slope * passed_on * spread(corrected)))


def correct_many_classes(fitted: Probabilities, evidence: Evidence, answers: Answers, lesson: Floats) -> Probabilities:
    """Correct the probability of every answer. The classes that nobody gave count as one, and none has a bias."""
    rest = answers.rest(fitted.value)
    confidence = np.maximum(answers.largest(fitted.value), rest)
    share = support(confidence, *evidence.mean(lesson[[GOLD_ITEMS, SURENESS]]))
    power = 1 + share * evidence.mean(lesson[SHARPENING])
    logit = power[answers.item] * np.log(np.maximum(fitted.value, FLOOR))
    logit += share[answers.item] * answers.total(lesson[WEIGHT])
    corrected = answers.softmax(logit, power * np.log(np.maximum(rest, FLOOR)))

    sensitivity = np.abs(power) * answers.largest(corrected * (1 - corrected))
    return Probabilities(corrected, np.maximum(fitted.sensitivity, sensitivity))
