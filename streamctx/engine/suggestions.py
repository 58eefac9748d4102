"""What to label next: the open items on which an annotator's label is expected to tell most."""

import numpy as np

from streamctx.columns.arrays import Ints
from streamctx.columns.grouping import is_among
from streamctx.engine.decisions import OPEN
from streamctx.engine.fit import Fit
from streamctx.engine.publishing import Publisher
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
    items = items[~is_among(items, labels.item[rows[labels.stands[rows]]])]
    items, nats = fit.highest(items, lambda report, some: report.gain(some, number), limit)
    bits = (nats / np.log(2)).round(_DECIMALS).tolist()
    return [
        Suggestion(context=context, item=item, gain=gain)
        for context, item, gain in zip(*graph.item_keys(items), bits, strict=True)
    ]
