"""How often real values lie within 1.96 standard deviations of their estimates."""

from typing import NamedTuple

import numpy as np

from benchmarks.cases import Case
from benchmarks.fitting import fit, published


class Checked(NamedTuple):
    coverage: float
    log_loss: float  # Gaussian, in units of the gold's own spread


def check(case: Case) -> Checked:
    posteriors = published(fit(case))
    rows = [(posteriors[key].label, posteriors[key].stddev, truth) for key, truth in case.gold.items()]
    estimate, stddev, truth = (np.array(column, float).ravel() for column in zip(*rows, strict=True))
    miss = (estimate - truth) / stddev
    return Checked(float(np.mean(np.abs(miss) <= 1.96)), float(np.mean(np.log(stddev / truth.std()) + miss**2 / 2)))
