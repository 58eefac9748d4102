"""Learning the lessons: a logistic regression on the gold items, with a normal prior on every term.

The loss is convex, so the result does not depend on the order in which gold came, nor on where the search starts.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.csgraph import connected_components

from streamctx.core.columns.arrays import Floats, Ints, pack, totals, unpack
from streamctx.labeltypes.categorical.gold.examples import NO_CLASS, Examples
from streamctx.labeltypes.categorical.gold.lessons import Crowds, Effects, Lessons, sureness
from streamctx.labeltypes.categorical.gold.selection import by_class_variance, by_mistake_variance

WEIGHT_VARIANCE = 0.15
BIAS_VARIANCE = 0.15  # of a context's, and of a crowd's
SHARPENING_VARIANCE = 0.1  # likewise

_LEAST_CURVATURE = 0.02  # of an option's loss, in scaling the search; the fit may be sure of what gold refutes


@dataclass(frozen=True)
class _Term:
    """One kind of term in the options' logits: each entry adds `value` times the parameter `key` to `option`."""

    option: Ints
    key: Ints  # a place in `keys`
    value: Floats
    keys: Ints
    variance: Floats  # of the prior, for each of `keys`


def learn(examples: Examples, former: Lessons, tolerance: float) -> Lessons:
    """Return the likeliest lessons, searching from the former ones."""
    if not len(examples):
        return Lessons()
    crowds = _crowds(examples)
    kept, discarded = _terms(examples, crowds)
    starts = [getattr(former, name).at(term.keys) for name, term in kept.items()]
    starts += [np.zeros(len(term.keys)) for term in discarded]
    terms = [*kept.values(), *discarded]
    solution = _minimise(examples, terms, np.concatenate(starts), tolerance)
    by_term = np.split(solution, np.cumsum([len(term.keys) for term in terms]))
    learned = {name: Effects(kept[name].keys, part) for name, part in zip(kept, by_term, strict=False)}
    gold_items = _by_crowd(examples, crowds, np.ones(len(examples)))
    return Lessons(crowds, gold_items, _by_crowd(examples, crowds, sureness(examples.confidence)), **learned)


def _by_crowd(examples: Examples, crowds: Crowds, by_example: Floats) -> Effects:
    keys, crowd = np.unique(crowds.of_context.at(examples.context), return_inverse=True)
    return Effects(keys, totals(by_example, crowd, len(keys)))


def _crowds(examples: Examples) -> Crowds:
    contexts, context = np.unique(examples.context[examples.label_example], return_inverse=True)
    annotators, annotator = np.unique(examples.annotator, return_inverse=True)
    nodes = len(contexts) + len(annotators)
    links = sparse.coo_array((np.ones(len(context)), (context, len(contexts) + annotator)), shape=(nodes, nodes))
    component = connected_components(links, directed=False)[1]
    first_node = np.unique(component, return_index=True)[1]
    of_context, of_annotator = np.split(contexts[first_node[component]], [len(contexts)])
    return Crowds(Effects(contexts, of_context), Effects(annotators, of_annotator))


def _terms(examples: Examples, crowds: Crowds) -> tuple[dict[str, _Term], list[_Term]]:
    """Return the terms of `Lessons` by name, and the constants that absorb the way in which gold was picked.

    Weights and biases can change a label, so they are held at 0 by gold that only confirms, or that only corrects.
    """
    options, context = np.arange(len(examples.option_example)), examples.option_context
    crowd = crowds.of_context.at(context)
    top = _term(options, crowd, examples.is_top, 0)
    group = top.keys.searchsorted(crowds.of_context.at(examples.context))
    top = replace(top, variance=by_mistake_variance(examples, group, len(top.keys)))
    may_relabel = Effects(top.keys, _refuted(examples, crowds) / (1 + top.variance))
    weight = _term(examples.label_option, examples.annotator, examples.weight, WEIGHT_VARIANCE)
    kept = {"weight": _scaled(weight, may_relabel.at(crowds.of_annotator.at(weight.keys)))}
    discarded = [top]
    for level, owner in (("context", context), ("crowd", crowd)):
        kept[f"{level}_sharpening"] = _term(options, owner, examples.log_probability, SHARPENING_VARIANCE)
        named = (examples.option_class != NO_CLASS).astype(float)
        bias = _term(options, pack(owner, examples.option_class), named, BIAS_VARIANCE)
        kept[f"{level}_bias"] = _scaled(bias, may_relabel.at(crowds.of_context.at(unpack(bias.keys)[0])))
        discarded.append(replace(bias, variance=by_class_variance(examples, bias.key, len(bias.keys))))
    return kept, discarded


def _term(option: Ints, owner: Ints, value: Floats, variance: float) -> _Term:
    keys, key = np.unique(owner, return_inverse=True)
    return _Term(option, key, value, keys, np.full(len(keys), variance))


def _scaled(term: _Term, factor: Floats) -> _Term:
    return replace(term, variance=term.variance * factor)


def _refuted(examples: Examples, crowds: Crowds) -> Floats:
    """Return, by crowd, how far its gold has shown the fit to be wrong at all: from 0 to 1.

    Until then only the sharpening is learned, which changes no label.
    """
    missed = _by_crowd(examples, crowds, examples.confidence - examples.probability[examples.is_gold])
    refuted: Floats = np.minimum(missed.values, 1)
    return refuted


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
