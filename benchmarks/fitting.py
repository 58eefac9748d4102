"""Run the engine on a case, and score what it publishes."""

import random
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from benchmarks.cases import Case
from streamctx.core.messages import Posterior
from streamctx.engine import Engine
from streamctx.labeltypes.base.metrics import Key
from streamctx.labeltypes.categorical.metrics import ClassScores, class_scores

Posteriors: TypeAlias = Mapping[Key, Posterior]


def fit(case: Case, *, stream: int | None = None, **settings: Any) -> Engine:
    """Return a converged engine. With `stream`, the labels are shuffled and arrive that many to a sweep."""
    engine = Engine(case.settings(**settings))
    if stream:
        order = list(range(len(case.labels)))
        random.Random(0).shuffle(order)
        for start in range(0, len(order), stream):
            engine.apply(case.labels.take(np.array(order[start : start + stream])))
            engine.sweep()
    else:
        engine.apply(case.labels)
    engine.converge()
    return engine


def published(engine: Engine) -> Posteriors:
    """Return every posterior by its context and item."""
    everything, _ = engine.posteriors.page(limit=max(engine.stats.engine().items, 1))
    return {(posterior.context, posterior.item): posterior for posterior in everything}


def score(case: Case, posteriors: Posteriors) -> ClassScores:
    """Score a categorical case's gold items."""
    return class_scores([(posteriors[key].probabilities or {}, str(truth)) for key, truth in case.gold.items()])


def scores_of(case: Case, **settings: Any) -> ClassScores:
    """Fit a categorical case and score it."""
    return score(case, published(fit(case, **settings)))


def vote_accuracy(case: Case) -> float:
    """Return the accuracy of majority vote, in which tied classes share the credit."""
    return scores_of(case, model="vote").accuracy


def smoothed_vote(case: Case) -> ClassScores:
    """Score (votes + 1/K) / (n + 1). It has the vote's accuracy, and is the fair baseline for log loss."""
    posteriors, prior = published(fit(case, model="vote")), 1 / len(case.classes)
    answers = []
    for key, truth in case.gold.items():
        votes, labels = posteriors[key].votes or {}, posteriors[key].n_labels
        answers.append(({name: (votes.get(name, 0) + prior) / (labels + 1) for name in case.classes}, str(truth)))
    return class_scores(answers)
