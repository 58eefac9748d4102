"""The constants of the model of real values.

Each says what it means, what raising it does, and where its value comes from: the public [data] sets, on which the
model was chosen; those sets and a [benchmark] that varies it; or [judgement], for a guard that they hardly reach.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class RealConstants:
    """The priors of noise, bias and trust, and the guards against wild labels."""

    # The degrees of freedom of a label's noise and of an item's scale. Higher gives outliers more weight. [data]
    tails: float = 12.0
    # The variance of the error that an item's labels share, as a part of one label's noise. Higher widens `stddev`,
    # and changes nothing else. [benchmark]
    shared_error: float = 0.35
    # The labels that a pair's prior precision is worth. Higher weighs annotators more alike. [data]
    prior_labels: float = 12.0
    # The most that its own labels are worth. Higher lets one annotator take over their items. [data]
    most_labels: float = 200.0
    # The pairs that an annotator's prior trust is worth. Higher carries less between contexts. [data]
    prior_pairs: float = 1.0
    # The prior ratio of noise variance to bias variance. Higher shrinks biases more. [data]
    shrinkage: float = 4.0
    # The pairs that this ratio is worth. Higher keeps a context closer to it. [data]
    shrinkage_pairs: float = 4.0
    # The pairs that the frame's unit is worth as an estimate of the noise. Higher adapts more slowly. [data]
    unit_pairs: float = 0.25
    # The reweightings in an item's update. Higher is slower, and nearer to its fixed point. [judgement]
    iterations: int = 4

    # A label fades out from this many robust deviations to twice as many. Higher admits wilder labels. [judgement]
    gate: float = 10.0
    # A pair's pull on its context's level grows with its bias up to this many deviations of the usual noise.
    # Higher lets an annotator on another scale move every item. [data]
    bias_reach: float = 2.0
    # That pull fades from a bias of this many of the frame's units. Higher has the same effect. [judgement]
    bias_gate: float = 2.0
    # Up to this many labels, every change renews the frame. Higher restarts more often. [judgement]
    few_labels: int = 32
    # The bound on the log of trust. Higher lets trust weigh more on a pair's first labels. [judgement]
    most_log_trust: float = 5.0
    # The sensitivity of every item, as in `ItemUpdate`. Higher updates items more often. [judgement]
    sensitivity: float = 0.2
    # The prior deviation of the log of gold's factor on `stddev`. Higher follows fewer gold items. [judgement]
    temperature_spread: float = 0.4
    # The most loss that one gold item adds to that fit. Higher lets a wrong gold widen `stddev` more. [judgement]
    largest_loss: float = 20.0


REAL = RealConstants()
