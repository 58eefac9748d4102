"""What to label next: the open items on which an annotator's label is expected to tell most."""

import numpy as np

from streamctx.columns.arrays import NO_ROWS, Ints, highest_first
from streamctx.engine.decisions import OPEN
from streamctx.engine.fit import Fit
from streamctx.engine.publishing import Publisher
from streamctx.families.protocols import Offers
from streamctx.messages import Suggestion

_DECIMALS = 6


def suggest(fit: Fit, publisher: Publisher, annotator: str, contexts: Ints, limit: int) -> list[Suggestion]:
    """Rank open items by the mutual information between their truth and this annotator's answer."""
    publisher.review()
    fit.grade()
    graph, labels = fit.graph, fit.labels
    number = graph.annotators.names.number.get(annotator, graph.annotators.size)
    contexts = contexts[~labels.exclusions.excludes(contexts, np.full(len(contexts), number))]
    items = graph.items.of_context.members(contexts)
    items = items[publisher.status[items] == OPEN]
    pairs = graph.pairs.find(contexts, number)
    rows = labels.of_pairs(pairs[pairs >= 0])
    answered = labels.item[rows[labels.stands[rows]]]
    offered = [report.offers(some, number, answered) for report, some in fit.item_reports(items)]
    offers = Offers(*map(np.concatenate, zip(Offers(NO_ROWS, NO_ROWS, np.zeros(0)), *offered, strict=True)))
    return _messages(fit, offers, highest_first(offers.gain, limit))


def _messages(fit: Fit, offers: Offers, chosen: Ints) -> list[Suggestion]:
    contexts, names = fit.graph.item_keys(offers.items[chosen])
    bits = (offers.gain[chosen] / np.log(2)).round(_DECIMALS).tolist()
    return [
        Suggestion(context=context, item=name, gain=gain)
        if partner < 0
        else Suggestion(context=context, left=name, right=fit.graph.items.name[partner], gain=gain)
        for context, name, partner, gain in zip(contexts, names, offers.partners[chosen].tolist(), bits, strict=True)
    ]
