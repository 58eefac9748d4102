"""Fits the gold layer's coefficients: a logistic regression on the gold items, with a normal prior on every term.

The loss is convex, so the result depends neither on the order in which gold came, nor on where the search starts.

Gold that was picked by its answer (only positives, a balanced test set, only corrections) would pass for a bias of
the crowd. As in a case-control study, such picking only adds a constant to an option's log odds. So the regression
fits those constants as nuisance terms, with prior variances that grow with the evidence of picking, and discards them.
Sampled gold was picked by nothing, so it has no such terms, and it lifts the other guards from its crowd.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.special import rel_entr

from streamctx.core.columns.arrays import Floats, Ints, pack, totals
from streamctx.core.columns.grouping import components
from streamctx.labeltypes.categorical.constants import GOLD
from streamctx.labeltypes.categorical.gold.coefficients import GoldCoefficients, SparseVector, doubt
from streamctx.labeltypes.categorical.gold.examples import NO_CLASS, Examples

_LEAST_CURVATURE = 0.02  # of an option's loss, in scaling the search; the fit may be sure of what gold refutes
_RAREST = 1e-4  # share of a class
_NONE = 1e-9  # examples, where all are sampled


class _Term(NamedTuple):
    """One kind of term in the options' logits: each entry adds `value` times the parameter `key` to `option`."""

    option: Ints
    key: Ints  # a place in `keys`
    value: Floats
    keys: Ints
    variance: Floats  # of the prior, for each of `keys`


def fit(examples: Examples, start: GoldCoefficients, tolerance: float) -> GoldCoefficients:
    """Return the most probable coefficients, searching from `start`."""
    if not len(examples):
        return GoldCoefficients()
    crowd_of_context, crowd_of_annotator = _crowds(examples)
    crowds, crowd = np.unique(crowd_of_context.at(examples.context), return_inverse=True)
    kept, nuisance = _terms(examples, crowds, crowd)
    starts = [getattr(start, name).at(term.keys) for name, term in kept.items()]
    starts += [np.zeros(len(term.keys)) for term in nuisance]
    solution = _minimise(examples, [*kept.values(), *nuisance], np.concatenate(starts), tolerance)
    by_term = np.split(solution, np.cumsum([len(term.keys) for term in kept.values()]))
    learned = {name: SparseVector(kept[name].keys, part) for name, part in zip(kept, by_term, strict=False)}
    least_doubt_covered = np.where(examples.is_sampled, GOLD.least_doubt, doubt(examples.confidence))
    mass = SparseVector(crowds, np.bincount(crowd, least_doubt_covered**-2))
    return GoldCoefficients(crowd_of_context, crowd_of_annotator, mass, **learned)


def _crowds(examples: Examples) -> tuple[SparseVector, SparseVector]:
    """Return the crowd of each context and of each annotator: the connected components of the labels on gold."""
    contexts, context = np.unique(examples.context[examples.label_example], return_inverse=True)
    annotators, annotator = np.unique(examples.annotator, return_inverse=True)
    component = components(len(contexts) + len(annotators), context, len(contexts) + annotator)
    first_node = np.unique(component, return_index=True)[1]
    of_context, of_annotator = np.split(contexts[first_node[component]], [len(contexts)])
    return SparseVector(contexts, of_context), SparseVector(annotators, of_annotator)


def _terms(examples: Examples, crowds: Ints, crowd: Ints) -> tuple[dict[str, _Term], list[_Term]]:
    """Return the terms of `GoldCoefficients` by name, and the nuisance terms, given each example's place in `crowds`.

    Weights and biases can change a label, so gold that only confirms the fit, or only corrects it, holds them near 0.
    """
    options, crowd_of_option = np.arange(len(examples.option_example)), crowd[examples.option_example]
    by_mistake = _by_mistake_variance(examples, crowd)
    refuted = np.minimum(np.bincount(crowd, examples.confidence - examples.probability[examples.is_gold]), 1)
    sampled = np.bincount(crowd, examples.is_sampled)
    is_audited = sampled / (sampled + GOLD.half_support)  # from 0 to 1
    may_relabel = np.maximum(refuted / (1 + by_mistake), is_audited)[crowd_of_option]
    is_picked = ~examples.is_sampled[examples.option_example]

    weight_variance = GOLD.weight_variance * may_relabel[examples.label_option]
    kept = {
        "weight": _term(examples.label_option, examples.annotator, examples.weight, weight_variance),
        "sharpening": _term(options, crowds[crowd_of_option], examples.log_probability, GOLD.sharpening_variance),
    }
    nuisance = [_Term(options, crowd_of_option, examples.is_top * is_picked, crowds, by_mistake)]
    has_bias = (examples.option_class != NO_CLASS).astype(float)
    of_context = GOLD.bias_variance * may_relabel
    of_crowd = np.maximum(of_context, GOLD.sampled_bias_variance * is_audited[crowd_of_option])
    biases = ("context_bias", examples.option_context, of_context), ("crowd_bias", crowds[crowd_of_option], of_crowd)
    for name, owner, variance in biases:
        kept[name] = bias = _term(options, pack(owner, examples.option_class), has_bias, variance)
        nuisance.append(bias._replace(value=has_bias * is_picked, variance=_by_class_variance(examples, bias.key)))
    return kept, nuisance


def _term(option: Ints, owner: Ints, value: Floats, variance: Floats | float) -> _Term:
    """Make a parameter for each different owner. All of an owner's entries have the same variance."""
    keys, first, key = np.unique(owner, return_index=True, return_inverse=True)
    return _Term(option, key, value, keys, np.broadcast_to(variance, len(owner))[first])


def _by_class_variance(examples: Examples, group: Ints) -> Floats:
    """Return the variance of the nuisance term for each group of options, which stand for one class.

        unusual      = n · KL(the class's share of the gold ‖ its usual share)
        mispredicted = (Σ (gold − p))² / (2 (Σ (gold − p)² + prior_errors))

    Both are log likelihood ratios. If the fit is merely wrong about how common a class is, they are about equal. If
    gold was picked by class, `unusual` is far larger, since the fit foresaw most of those items' classes one by one.
    """
    error = examples.is_gold - examples.probability
    columns = np.array([np.ones(len(error)), examples.is_gold, examples.usual, error, error**2])
    is_picked = ~examples.is_sampled[examples.option_example]
    n, gold, usual, errors, squared_errors = totals(columns * is_picked, group, group.max() + 1)
    n = np.maximum(n, _NONE)
    unusual = n * _bernoulli_kl(gold / n, np.clip(usual / n, _RAREST, 1 - _RAREST))
    mispredicted = errors**2 / (2 * (squared_errors + GOLD.prior_errors))
    variance: Floats = np.maximum(unusual - mispredicted - GOLD.by_chance, 0)
    return variance


def _by_mistake_variance(examples: Examples, crowd: Ints) -> Floats:
    """Return the variance of each crowd's nuisance term for the fit's own answer.

    Where people correct mistakes and confirm little, gold makes the fit look always wrong. The variance is the log
    likelihood ratio by which the fit falls short of `least_right` of the hits that it expected, less `by_chance`.
    """
    is_right = examples.is_top[examples.is_gold] / examples.total(examples.is_top)
    columns = np.array([np.ones(len(examples)), is_right, GOLD.least_right * examples.confidence])
    n, right, least = totals(columns * ~examples.is_sampled, crowd, crowd.max() + 1)
    n = np.maximum(n, _NONE)
    variance: Floats = np.maximum(n * _bernoulli_kl(np.minimum(right, least) / n, least / n) - GOLD.by_chance, 0)
    return variance


def _bernoulli_kl(p: Floats, q: Floats) -> Floats:
    nats: Floats = rel_entr(p, q) + rel_entr(1 - p, 1 - q)
    return nats


def _minimise(examples: Examples, terms: list[_Term], start: Floats, tolerance: float) -> Floats:
    """Return the parameters that minimise the log loss plus Σ parameter² / (2 variance)."""
    options, probability = len(examples.option_example), examples.probability
    blocks = [sparse.coo_array((term.value, (term.option, term.key)), (options, len(term.keys))) for term in terms]
    design = sparse.hstack(blocks, format="csr")
    variance = np.concatenate([term.variance for term in terms])

    # The search runs in units in which every parameter has about the same curvature. One with no variance stays at 0.
    curvature = design.power(2).T @ np.maximum(probability * (1 - probability), _LEAST_CURVATURE)
    prior_precision = 1 / (1 + variance * curvature)
    unit = np.sqrt(variance * prior_precision)

    def loss_and_gradient(scaled: Floats) -> tuple[float, Floats]:
        logs = examples.log_softmax(examples.log_probability + design @ (unit * scaled))
        loss = (prior_precision * scaled**2).sum() / 2 - logs[examples.is_gold].sum()
        return loss, prior_precision * scaled + unit * ((np.exp(logs) - examples.is_gold) @ design)

    first = np.divide(start, unit, out=np.zeros(len(unit)), where=unit > 0)
    stopping = {"gtol": tolerance, "ftol": 0}
    found = optimize.minimize(loss_and_gradient, first, jac=True, method="L-BFGS-B", options=stopping)
    parameters: Floats = unit * found.x
    return parameters
