"""The model's equations, written as plainly as possible, to check the engine against."""

from collections import defaultdict

import numpy as np
from scipy.special import expit

from tests.labeltypes.categorical.oracles import one_accuracy_step


def bradley_terry(labels, sweeps):
    """Return each candidate's score and standard deviation. Every candidate has the same prior, so it is N(0, 1)."""
    number = {key: n for n, key in enumerate({(m.context, side) for m in labels for side in (m.left, m.right)})}
    sides = np.zeros((len(labels), len(number)))
    for row, m in zip(sides, labels, strict=True):
        row[[number[m.context, m.left], number[m.context, m.right]]] = 1, -1
    won = np.array([1 if m.label == m.left else 0 if m.label == m.right else 0.5 for m in labels])
    pairs = [(m.context, m.annotator) for m in labels]
    own = {pair: np.array([other == pair for other in pairs]) for pair in set(pairs)}

    # The unknowns are the scores, each pair's own side bias, and each context's.
    contexts = sorted({c for c, _ in own})
    of_biases = np.array([*own.values(), *([c == context for c, _ in pairs] for context in contexts)]).T
    prior = np.diag([1.0] * len(number) + [1 / 0.5**2] * of_biases.shape[1])
    unknowns, slope, typical = np.zeros(len(prior)), dict.fromkeys(own, 1.0), defaultdict(lambda: 1.0)
    of_slope = dict.fromkeys(own, 0.0)
    xi, phi = defaultdict(lambda: np.array([5.0, 2.0])), defaultdict(lambda: np.array([5.0, 2.0]))
    for _ in range(sweeps):
        full, scale = np.array([slope[pair] for pair in pairs]), np.array([typical[c] for c, _ in pairs])
        lead, bias = sides @ unknowns[: len(number)], of_biases @ unknowns[len(number) :]
        x = full * lead + bias + 1e-12
        without = np.array([of_slope[pair] for pair in pairs]) - lead**2 * np.tanh(x / 2) / (2 * x)
        a = (full - lead * (won - expit(x)) / (without.clip(0) + 1 / (0.75**2 + 0.5**2))) / scale
        design = np.hstack([a[:, None] * sides, of_biases])
        p = expit(design @ unknowns)
        hessian = design.T * (p * (1 - p)) @ design + prior
        unknowns += np.linalg.solve(hessian, design.T @ (won - p) - prior @ unknowns)
        score, bias = unknowns[: len(number)], of_biases @ unknowns[len(number) :]
        gradient, curvature = a * (won - p), a**2 * p * (1 - p)
        precision = 1 + curvature @ abs(sides)
        unsure = (abs(sides) / (precision - abs(sides) * curvature[:, None])).sum(axis=1)
        left_out = sides @ score - gradient * unsure

        counts, sums = {}, defaultdict(lambda: np.array([2.0, 2.0]))
        for (c, j), at in own.items():
            d, y = left_out[at], won[at]
            lead = np.tanh(d / 2)
            counts[c, j] = (abs(lead).sum() + np.array([1, -1]) * (lead @ (2 * y - 1))) / 2
            expected = max((phi[j][0] - phi[j][1]) / phi[j].sum() / (3 / 7), 0)
            log_odds = slope[c, j] * d + bias[at]
            error = y - expit(log_odds)
            bound = (d**2 * np.tanh(log_odds / 2) / (2 * log_odds) + error**2 * unsure[at] / typical[c]).sum()
            of_slope[c, j] = bound
            pull = d @ error - (slope[c, j] - expected) / 0.75**2
            slope[c, j] += pull / (bound + 1 / 0.75**2)
            sums[c] += len(y) / (len(y) + 10) * np.array([slope[c, j] ** 2, 1])
        typical |= {c: np.sqrt(squares / known) for c, (squares, known) in sums.items()}
        one_accuracy_step(counts, xi, phi)
    of_mean = np.array([1 / sum(c == context for c, _ in number) for context, _ in number])
    variance = np.maximum(np.linalg.inv(hessian).diagonal()[: len(number)] - of_mean, 1 / precision)
    return {key: (score[n], variance[n] ** 0.5) for key, n in number.items()}
