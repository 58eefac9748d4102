"""The constants of audits.

Each says what it means, what raising it does, and where its value comes from: [judgement], or the simulations of
`benchmarks.differences`, [simulated].
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class RateConstants:
    """Rates, and the strata of their audits."""

    # The weight that holds the slope near 1 while a sample says little of it. Higher trusts the fit more. [judgement]
    ridge: float = 1.0
    # Added to a sample's squared errors, since one with no mistake does not show that there are none. [judgement]
    unseen_error: float = 0.5
    # The share of unaudited items up to which rates count as corrected. Higher allows wider intervals. [judgement]
    most_unaudited: float = 0.1
    # The log likelihood ratio that starts a stratum. Higher takes audits of different densities for one. [judgement]
    evidence: float = 4.0
    # That ratio where a side has less than an ample sample, and a false start would cost most of the interval's
    # precision. Higher lets an audit stand for more items that came after it was drawn. [judgement]
    evidence_of_a_gap: float = 9.0
    ample_sample: int = 20
    # The values of a tag that audited items must share, for them to count as drawn together; and the most that the
    # variance of their numbers can be, over their mean. It is 1 for items drawn apart. A lower number, or a higher
    # variance, also widens the intervals of some audits that need none of it. [judgement]
    least_clusters: int = 5
    cluster_dispersion: float = 1 / 3


@dataclass(frozen=True)
class DifferenceConstants:
    """Differences, and their verdicts."""

    # The errors that each stratum's sample is taken to have missed, where it shows few. Higher widens the interval of
    # an audit on which all agree. [simulated]
    unseen_errors: float = 1.0
    # The size of such an error, in standard deviations of the values, as for an even yes or no. [judgement]
    spread: float = 2.0
    # The audited units at which a verdict is keenest. Higher decides later for large differences, and sooner for small
    # ones. [judgement]
    tightest_units: float = 150.0
    # The audited units of each side that a verdict needs, as it rests on a normal approximation. [judgement]
    least_units: float = 9.5


RATES = RateConstants()
DIFFERENCES = DifferenceConstants()
