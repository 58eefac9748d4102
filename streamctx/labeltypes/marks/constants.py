"""The constants of the model of spans and boxes.

Each says what it means, what raising it does, and where its value comes from: the public [data] sets, whole and with
two to four annotators an item, or [judgement]. Triples are by kind of candidate: false, faint and clear.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class MarksConstants:
    """Clustering, the chance that a candidate is real, and the votes on its class and extent."""

    # The overlaps (IoU) at which clusters are merged, in turn. Higher splits one thing into more candidates. [data]
    span_overlaps: tuple[float, ...] = (0.5, 1e-9)
    box_overlaps: tuple[float, ...] = (0.5, 0.25)
    # An overlap counts this much between different classes. Higher merges a rider with the bicycle. [judgement]
    other_class_match: float = 0.7
    # The nearest clusters that one can take in at a time. Higher costs time, and suits larger crowds. [judgement]
    neighbours: int = 24

    # How often an unknown annotator marks each kind. These define the kinds. Higher expects fewer misses. [data]
    usual_rates: tuple[float, ...] = (0.05, 0.45, 0.88)
    # The candidates that those rates are worth. Higher needs more labels to tell annotators apart. [data]
    rate_prior: float = 4.0
    # The false rate's prior also gains this share of the pair's chances, since labels fix only the ratios of these
    # rates. Higher converges sooner, and tells careless annotators apart less. [data]
    false_rate_anchor: float = 0.1
    # The prior shares of the kinds, and the chances to mark that they are worth. Higher follows a context later. [data]
    usual_kinds: tuple[float, ...] = (0.7, 0.12, 0.18)
    kind_prior: float = 60.0
    # From this margin of trust, an annotator starts at the usual rates; at 0, their marks say nothing. Higher is harder
    # on those whose record is middling. [judgement]
    trusted_margin: float = 0.6
    # n labels count as n / (1 + temper (n − 1)), since annotators err alike. Higher lowers confidence. [data]
    existence_temper: float = 0.15
    vote_temper: float = 0.5
    # A candidate is kept above this chance of being real. F1 is best a little below a half. Higher keeps fewer. [data]
    keep_above: float = 0.45

    # A new context's agreement on classes, and the marks that it is worth. Higher starts surer. [judgement]
    usual_class_agreement: float = 0.9
    context_prior: float = 5.0
    # Its errors of extent: the share of differing ranges, and a box's (1 − IoU)². Higher starts less sure. [judgement]
    usual_span_error: float = 0.3
    usual_box_error: float = 0.06
    # The marks that a context's agreement is worth to each annotator. Higher weighs them more alike. [data]
    agreement_prior: float = 20.0
    # The wrong classes, or ranges, among which errors are spread. Higher raises confidence. [data]
    alternatives: float = 2.0
    # The overlap with the truth at which a box is right. Higher lowers confidence. [the usual rule of benchmarks]
    right_overlap: float = 0.5

    # The deviation of the error that all annotators share, in a precision or recall p that gold has not checked, is
    # this times √(p (1 − p) / n), and at least the second. n is an item's labels, tempered as for existence. Higher
    # widens the intervals on cards. [data]
    shared_error: float = 0.9
    least_shared_error: float = 0.06
    # The share of that which applies above p. What all invent, or all miss, only flatters. Higher widens upward. [data]
    upward_share: float = 1 / 3
    # The dropped candidates that a posterior lists. Higher gives reviewers more to pick from. [judgement]
    most_dropped: int = 100


MARKS = MarksConstants()
