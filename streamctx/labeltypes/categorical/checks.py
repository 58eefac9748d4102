"""How likely each label is to be right, going by its item's gold or other labels alone.

Each other label counts by its annotator's accuracy `a`, with a weight of `ln((K - 1) a / (1 - a))` for its class.
"""

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, get, totals
from streamctx.core.columns.grouping import numbered, unique_pairs
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.labeltypes.categorical.grades import classes_given

_LARGEST_SCORE = 20.0
_LEAST_DOUBT = 0.03  # since the others may err together


def chances_of_being_right(block: Block, batch: Batch, accuracy: Floats, classes: Ints) -> Floats:
    """Take the accuracy of each label's pair, and the number of classes that it chose among."""
    given, owner = classes_given(block, batch), batch.labels.owner
    weight = np.log((classes - 1) * accuracy / (1 - accuracy))
    if (share := block.weights(batch)) is not None:
        weight *= share
    item_of_answer, _, answer = unique_pairs(owner, numbered(given)[1])
    score = totals(weight, answer, len(item_of_answer))
    odds = _odds(score)
    of_item = np.bincount(item_of_answer, odds - 1, len(batch.rows)).take(owner)  # beyond 1 for each class
    rivals = np.maximum(classes - 1 + of_item - (odds.take(answer) - 1), 1e-9)
    *_, answer_of_pair = unique_pairs(answer, batch.pair)  # none of an annotator's samples vouches for another
    own = _odds(score.take(answer) - np.bincount(answer_of_pair, weight).take(answer_of_pair))
    chance = (1 - _LEAST_DOUBT) * own / (own + rivals) + _LEAST_DOUBT / classes
    has_gold = batch.labels.spread(get(block.items.has_gold, batch.items))
    return np.where(has_gold, given == batch.labels.spread(get(block.items.gold[0], batch.items)), chance)


def accuracy_from_agreement(agreement: Floats, classes: Ints) -> Floats:
    """Return the accuracy at which two labels agree so often, by `a² + (1 - a)² / (K - 1)`."""
    accuracy: Floats = (1 + np.sqrt(np.maximum((classes - 1) * (classes * agreement - 1), 0))) / classes
    return accuracy


def _odds(score: Floats) -> Floats:
    odds: Floats = np.exp(np.clip(score, -_LARGEST_SCORE, _LARGEST_SCORE))
    return odds
