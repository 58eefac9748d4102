"""The constants that shape results, by model. `docs/model.md` has the equations.

Each says what it means, what raising it does, and where its value comes from:

    [benchmark]   chosen on the public data sets, and varied by `benchmarks.constants`
    [data]        chosen on the public data sets
    [judgement]   no record shows that it was tuned

The published model's priors are in `paper`. Constants that only pace the work stand beside the code that they pace.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class RobustConstants:
    """The default model."""

    # The part of an item's weight that follows its vote. Higher is safer on sparse data, and learns less. [benchmark]
    anchor: float = 0.35
    # The exponent of the class balance. Higher lets a common class feed on the items that it decided. [benchmark]
    balance_power: float = 0.8
    # n labels count as n / (1 + temper ρ n). Higher makes items with many labels less sure. [benchmark]
    temper: float = 4.0
    # Simpler models get the share hedge ρ √(2/K). Higher publishes more of the vote. [benchmark]
    hedge: float = 6.0
    # The most sources that an item counts as in a capped fit. Higher holds it to its first guess. [data]
    most_sources: float = 7.0
    # The prior mean of ρ. Higher is more cautious where items have three labels or fewer. [data]
    correlation: float = 0.05
    # That prior's weight, about 25 items of 10 labels. Higher needs more labels to move ρ. [data]
    correlation_weight: float = 30.0
    # ρ ≥ overruled · (the share of labels that the fit overrules)². Higher trusts a weak crowd less. [benchmark]
    overruled: float = 0.35


@dataclass(frozen=True)
class OneClassConstants:
    """Sources that vote one class or abstain."""

    # The odds that an unchecked source which seldom votes is right. Higher makes rules surer. [benchmark]
    rule_odds: float = 5.0
    # The weight, in labels, of the prior that its precision is chance. Higher credits it more slowly. [judgement]
    prior_labels: float = 2.0
    # A run of one class is chance up to the first improbability, in nats, and such a source from the second.
    # Higher takes longer to recognise one. [judgement]
    chance_run: float = 7.0
    certain_run: float = 12.0


@dataclass(frozen=True)
class ManyClassesConstants:
    """Contexts whose pairs have one accuracy. They share `RobustConstants.anchor`."""

    # n labels count as n / (1 + temper (n − 1)). Higher makes items with many labels less sure. [judgement]
    temper: float = 0.2
    # The weighted vote's share of what is published. Higher allows more for classes that are alike. [judgement]
    hedge: float = 0.15


@dataclass(frozen=True)
class RareConstants:
    """Classes that stay out of the fit, since they are most often typos."""

    # A rare class has fewer labels than this. Higher fits a true but small class later. [judgement]
    labels: int = 10
    # It also has at most one in this many of its context's. Higher lets typos into larger contexts' fits. [judgement]
    one_in: int = 100
    # None is rare if such classes have more than one label in this many. Higher sees a long tail sooner. [judgement]
    long_tail_one_in: int = 20


@dataclass(frozen=True)
class OrdinalConstants:
    """Ratings."""

    # Over this part of the scale, a mistake gets e times less likely. Higher tends to unordered classes. [data]
    reach: float = 0.2
    # The part of a vote that goes to the levels near it. Higher favours the middle of split ratings. [data]
    spill: float = 0.3
    # The exponent of published probabilities, which undoes the blur of spilled votes. Higher is surer. [data]
    sharpening: float = 1.35


@dataclass(frozen=True)
class PooledConstants:
    """Soft labels and predictions."""

    # The least probability that a soft label, and a prediction, gives. Higher makes a 0 count for less. [data]
    soft_floor: float = 0.01
    prediction_floor: float = 1e-4
    # The factor on the soft labels' mean log odds. Higher is surer. [data]
    extremising: float = 1.4
    # A weight that goes to no opinion. Higher makes a pool of poor annotators say less. [judgement]
    reserve: float = 0.15
    # Added to r where labels judge each other. Higher keeps one camp from silencing the other. [judgement]
    base_weight: float = 0.2
    # The r of an unknown annotator, and the most that trust alone gives. Higher weighs newcomers more. [judgement]
    prior_correlation: float = 0.5
    most_prior_correlation: float = 0.75
    # That prior's weight in labels. Higher learns r more slowly. [judgement]
    prior_labels: float = 3.0
    # The precision of τ's normal prior about 1. Higher takes longer to discount a poor model. [judgement]
    temperature_precision: float = 10.0
    # Beside n labels, predictions count 1 / (1 + fading n). Higher leaves more to the labels. [data]
    fading: float = 0.15


@dataclass(frozen=True)
class GoldConstants:
    """The gold layer."""

    # The prior variances of w, of each b, and of t. Higher lets less gold correct more. [benchmark]
    weight_variance: float = 0.15
    bias_variance: float = 0.15
    sharpening_variance: float = 0.2
    # The prior variance of a crowd's b, where an audit leaves no doubt that the gold is typical. [benchmark]
    sampled_bias_variance: float = 1.0
    # The gold items at which an item gets half of its correction. Higher needs more gold. [benchmark]
    half_support: float = 5.0
    # The least doubt that an item counts as having. Higher lets gold on doubtful items move sure ones. [judgement]
    least_doubt: float = 0.02
    # The log likelihood ratio that random gold may show. Higher lets more skewed gold pass for random. [benchmark]
    by_chance: float = 2.0
    # The share of its expected hits that even a misled fit gets. Higher takes more gold for corrections. [benchmark]
    least_right: float = 0.6
    # Added to the squared errors of a class. Higher takes a few errors for selection, not bias. [judgement]
    prior_errors: float = 2.0


@dataclass(frozen=True)
class SkillConstants:
    """The skill on which a `final` context may freeze an item. All are set by judgement."""

    # With up to this many compared labels, an annotator is too new to judge. Higher freezes more items on anybody.
    newcomer_labels: int = 3
    # The standard errors by which answers must vary with the others'. Higher holds back honest annotators for longer.
    standard_errors: float = 1.0
    # A class prevails if it has over this share of the labels, by these standard errors. Higher takes more labels.
    prevailing_share: float = 0.75
    sure_errors: float = 2.5
    # The most labels that count toward that from someone who has given only one class. At 4, it takes five such people.
    unvaried_labels: float = 4.0


@dataclass(frozen=True)
class DuplicateConstants:
    """The `duplicate` flag, and the copies that the default model weighs as one source."""

    # The disagreements expected by chance that κ needs, and the least κ of suspects. Higher flags fewer. [judgement]
    least_disagreements: float = 15.0
    least_kappa: float = 0.6
    # The standard errors by which suspects must agree too well. Higher flags fewer. [judgement]
    standard_errors: float = 3.0
    # Those by which they must not, to end a finding whose labels have left memory. Higher keeps more. [judgement]
    refuting_errors: float = 1.645
    # Others count as one if their κ is at least the suspects', or `cluster_kappa` if that is less, minus the margin.
    # A higher κ, or a lower margin, takes more of them for independent. [judgement]
    cluster_kappa: float = 0.9
    cluster_margin: float = 0.1
    # Copies are grouped from this κ, or where their κ with the others is under this multiple of that among the others.
    # A lower κ, or a higher multiple, also groups a panel's best judges, who are often its most alike. [data]
    copy_kappa: float = 0.85
    weak_kappa: float = 0.6
    # They must give this share of their items' labels. Higher lets more outvote the others; lower also groups a few
    # good judges who differ from a mistaken panel. [data]
    least_share: float = 0.25
    # They must also label this share of some context's items. Higher leaves more copies ungrouped. [judgement]
    panel_share: float = 0.25


ROBUST = RobustConstants()
ONE_CLASS = OneClassConstants()
MANY_CLASSES = ManyClassesConstants()
RARE = RareConstants()
ORDINAL = OrdinalConstants()
POOLED = PooledConstants()
GOLD = GoldConstants()
SKILL = SkillConstants()
DUPLICATES = DuplicateConstants()
