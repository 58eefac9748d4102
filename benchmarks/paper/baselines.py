"""The paper's single-context baselines, for two classes.

Each gives an annotator a sensitivity and a specificity with a Beta(2, 1) prior:

    R     the posterior mode, by EM (Raykar et al.), with the class balance at its likeliest value
    XV    mean-field variational Bayes, with a Beta(1, 1) class balance
    V     the same, with the balance fixed at one half

`SC` before a name pools all contexts into one, and `I` fits each context alone.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import digamma, expit

from streamctx.core.columns.arrays import Array, Floats, Ints

Method: TypeAlias = Literal["R", "XV", "V"]

_PRIOR = 1 + np.eye(2)  # (true class, given class)
_TOLERANCE = 1e-5
_MOST_STEPS = 2000
_LEAST = 1e-12  # a mode can be exactly 0


@dataclass(frozen=True)
class Binary:
    """Binary labels as numbers from 0. Every item has a label."""

    item: Ints  # (labels,)
    annotator: Ints
    label: Ints  # 0 or 1
    context: Ints  # (items,)


@dataclass(frozen=True)
class Estimates:
    """What a method concludes."""

    truth: Floats  # (items,) the probability of class 1
    expertise: Floats  # (labels, 2) the specificity and sensitivity of each label's annotator in its context


def vote_shares(data: Binary) -> Floats:
    """Return each item's share of votes for class 1."""
    shares: Floats = np.bincount(data.item, data.label) / np.bincount(data.item)
    return shares


def baseline(data: Binary, method: Method, *, pooled: bool) -> Estimates:
    """Fit one method, starting from the vote."""
    group = np.zeros_like(data.context) if pooled else data.context
    keys, pair = np.unique(group[data.item] * (data.annotator.max() + 1) + data.annotator, return_inverse=True)
    cell, truth = 2 * pair + data.label, vote_shares(data)
    for _ in range(_MOST_STEPS):
        q = np.array([1 - truth, truth])
        counts = np.array([np.bincount(cell, row[data.item], 2 * len(keys)).reshape(-1, 2) for row in q])
        confusion = _PRIOR[:, None] + counts  # (true class, pair, given class)
        balance = 1 + np.array([np.bincount(group, row) for row in q]).T  # (group, class)
        log_x, log_v = map(_log_mode if method == "R" else _mean_log, (confusion, balance))
        log_odds: Array = np.bincount(data.item, (log_x[1] - log_x[0]).ravel()[cell])
        if method != "V":
            log_odds += (log_v[:, 1] - log_v[:, 0])[group]
        former, truth = truth, expit(log_odds)
        if np.abs(truth - former).max() < _TOLERANCE:
            break
    x = np.exp(log_x) if method == "R" else confusion / confusion.sum(axis=-1, keepdims=True)
    return Estimates(truth, np.array([x[0, pair, 0], x[1, pair, 1]]).T)


def _log_mode(beta: Floats) -> Floats:
    excess = np.maximum(beta - 1, _LEAST)
    logs: Floats = np.log(excess / excess.sum(axis=-1, keepdims=True))
    return logs


def _mean_log(beta: Floats) -> Floats:
    logs: Floats = digamma(beta) - digamma(beta.sum(axis=-1, keepdims=True))
    return logs
