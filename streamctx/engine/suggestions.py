"""What to label next: the open items on which an annotator's label is expected to tell most."""

import numpy as np
from scipy.special import entr

from streamctx.arrays import Floats, Ints, get
from streamctx.engine.decisions import OPEN, confidence
from streamctx.engine.publishing import Publisher
from streamctx.messages import Suggestion
from streamctx.model.dense import DenseModel
from streamctx.model.real import Real
from streamctx.model.sparse import Sparse
from streamctx.state.answers import NOTHING
from streamctx.state.bank import Bank, pieces
from streamctx.state.fit import Fit


def suggest(fit: Fit, publisher: Publisher, annotator: str, contexts: Ints, limit: int) -> list[Suggestion]:
    """Rank open items by the mutual information between their truth and this annotator's answer."""
    publisher.review()
    fit.grade()
    graph, labels, known = fit.graph, fit.labels, fit.graph.annotators.number.get(annotator)
    number = len(graph.annotators) if known is None else known
    if labels.exclusions:
        contexts = contexts[[not labels.is_excluded(context, number) for context in contexts.tolist()]]
    items = graph.items.of_context.members(contexts)
    items = items[publisher.status[items] == OPEN]
    if known is not None:
        rows = labels.of_pair.members(graph.pairs_of_annotator.members(np.array([known])))
        items = items[~np.isin(items, labels.item[rows[labels.standing[rows] != NOTHING]])]
    items, gain = fit.highest(items, lambda bank, some: _gain(bank, some, number), limit)
    return [
        Suggestion(context=context, item=item, gain=bits)
        for context, item, bits in zip(*graph.item_keys(items), (gain / np.log(2)).round(6).tolist(), strict=True)
    ]


def _inputs(bank: Bank, contexts: Ints, annotator: int) -> tuple[Floats, Floats, Floats]:
    """Return an annotator's pair inputs. Where they have not worked, these are the challenge and their trust alone."""
    sizes, layout = bank.model.sizes, bank.labels.answers.layout
    trusts = {layout(context): context for context in contexts.tolist()}
    known = {classes: bank.trust_of(annotator, context) for classes, context in trusts.items()}
    trust = np.stack([known[layout(context)] for context in contexts.tolist()], axis=-1)
    statistics = np.zeros((sizes.share, sizes.cells, len(contexts)))
    pairs = bank.graph.pairs.find(contexts, np.full(len(contexts), annotator))
    worked = (pairs >= 0) & (bank.places.pairs.slot[pairs] > 0)
    statistics[..., worked], _, trust[..., worked] = bank.graded_inputs(pairs[worked])
    return statistics, bank.challenge_inputs(contexts), trust


def _gain(bank: Bank, items: Ints, annotator: int) -> Floats:
    """Return the information, in nats, that the annotator's label is expected to give on each item."""
    contexts, which = np.unique(bank.graph.items.context[items], return_inverse=True)
    model, inputs, slots = bank.model, _inputs(bank, contexts, annotator), bank.places.items.slot[items]
    if isinstance(model, DenseModel):
        confusion = model.confusion(*inputs)
        confusion /= confusion.sum(axis=1, keepdims=True)
        noise, gains = entr(confusion).sum(axis=1), []
        for at in pieces(np.arange(len(items)), model.classes**2):
            belief = get(bank.items.belief, slots[at])
            answer = (belief[:, None] * get(confusion, which[at])).sum(axis=0)
            gains.append(entr(answer).sum(axis=0) - (belief * get(noise, which[at])).sum(axis=0))
        gain: Floats = np.maximum(np.concatenate(gains), 0)
        return gain
    if isinstance(model, Sparse):  # only whether the leading class is right: the answer names it, or does not
        right, wrong = model.accuracy(*inputs)[:, which]
        named = np.array([right, wrong / (bank.places.contexts.classes[contexts][which] - 1)]) / (right + wrong)
        belief = np.array([confidence(bank, items), 1 - confidence(bank, items)])
        information: Floats = _entropy((belief * named).sum(axis=0)) - (belief * _entropy(named)).sum(axis=0)
        return information
    assert isinstance(model, Real)
    context = bank.context_inputs(bank.places.contexts.slot[contexts])
    noise = model.bias_and_noise(model.table(*inputs)[:, 0], context)[1][:, which]
    stddev = get(bank.items.belief[model.dimensions :], slots)
    gaussian: Floats = np.log1p(np.divide(stddev, noise, out=np.ones_like(noise), where=noise > 0) ** 2).sum(axis=0) / 2
    return gaussian


def _entropy(probability: Floats) -> Floats:
    entropy: Floats = entr(probability) + entr(1 - probability)
    return entropy
