"""The constants of the model of comparisons.

Each says what it means, what raising it does, and where its value comes from: the public [data] sets, on which the
model was chosen, or [judgement], for one that does not move their scores. No benchmark varies them one by one.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class PairwiseConstants:
    """The priors of slopes and sides, the weight of gold, and the pace of scores."""

    # The prior deviation of a pair's slope. Higher tells annotators apart sooner, with more noise. [data]
    slope_spread: float = 0.75
    # How much further its own labels can move it through trust. Higher shrinks the scores of light voters. [judgement]
    trust_spread: float = 0.5
    # The least mean slope of a context. Higher takes a crowd of spammers more seriously. [judgement]
    least_mean_slope: float = 0.6
    # The labels with which a pair has half weight in means of slopes. Higher favours busy annotators. [judgement]
    half_weight_labels: float = 10.0
    # The prior pairs, of slope 1, in the mean slope and in ā. Higher holds each nearer to 1. [judgement]
    mean_prior_pairs: float = 0.2
    scale_prior_pairs: float = 2.0
    # The prior deviation of a pair's side bias, and of the bias that a context's pairs share. Higher learns them
    # sooner, and widens `stddev` where sides are uneven. [judgement]
    side_spread: float = 0.5
    # Sides count in full where each has won this share. Higher ignores a stronger bias. [judgement]
    least_side_share: float = 0.02
    # The labels that a gold comparison counts as. Higher overrules more of them. [judgement]
    gold_labels: float = 10.0
    # The difference of scores that it stands for in fitting slopes. Higher punishes a miss more. [judgement]
    gold_difference: float = 2.0

    # The longest move of its log odds that one label can ask of a step. Higher is quicker, then overshoots. [judgement]
    longest_step: float = 4.0
    # The damping of a score's step, since both candidates step at once. Higher is slower; 1 can oscillate. [judgement]
    score_damping: float = 1.5
    # The part of a score's last move that is added to its next. Higher is quicker, then overshoots. [judgement]
    score_momentum: float = 0.4
    # The damping of a side bias's step, since scores step at the same time. Higher is slower. [judgement]
    side_damping: float = 1.5
    # The most candidates whose Hessian is inverted. Higher costs time, as its cube. [judgement]
    most_in_hessian: int = 1000
    # Past this many matchups, it is inverted again only once a candidate's plain variance has moved by this part of
    # itself. More matchups cost each label more; a larger part lets `stddev` lag further. [judgement]
    few_matchups: int = 5000
    widening_drift: float = 0.05
    # The steps of scores at a context's start, before slopes are fitted. Higher trusts all for longer. [judgement]
    first_steps: int = 4
    # The least slope assumed in ranking offers. Higher overstates what a spammer's answer tells. [judgement]
    least_offer_slope: float = 0.1
    # The pairs of candidates considered for offers in a context. Higher is slower, and reaches further. [judgement]
    most_offers: int = 50_000


PAIRWISE = PairwiseConstants()
