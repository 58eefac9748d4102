"""What to label next: the open items on which an annotator's label is expected to tell most."""

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Ints, highest_first
from streamctx.core.columns.grouping import is_among
from streamctx.core.columns.segments import Segments
from streamctx.core.id_keys import id_key
from streamctx.core.messages import Suggestion
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish import questions
from streamctx.engine.publish.decisions import OPEN
from streamctx.engine.publish.publication_table import PublicationTable
from streamctx.inference.protocols import Offers

_DECIMALS = 6
_BIT = np.log(2)  # in nats


class Choice:
    """What one annotator could be asked in one context or in all, leaving out those that are closed to them."""

    def __init__(self, fit: Fit, table: PublicationTable, annotator: str, context: str | None) -> None:
        table.review()
        fit.grade()
        self.context = context
        self._fit, self._table, self._name = fit, table, annotator
        graph, labels = fit.graph, fit.labels
        contexts = graph.contexts.with_options(context)
        self._number = graph.annotators.names.number.get(annotator, graph.annotators.size)
        is_barred = labels.exclusions.excludes(contexts, np.full(len(contexts), self._number))
        is_barred |= fit.census.set_aside.marked.take(contexts)
        is_barred |= np.array([fit.settings.is_closed(name) for name in graph.contexts.names.at(contexts)], bool)
        self.contexts = contexts[~is_barred]
        self.items = graph.items.of_context.members(self.contexts)  # context by context
        pairs = graph.pairs.find(self.contexts, self._number)
        rows = labels.of_pairs(pairs[pairs >= 0])
        self.answered = labels.item[rows[labels.stands[rows]]]  # or skipped

    def is_open(self, items: Ints) -> Bools:
        """Tell which items still need labels."""
        is_open: Bools = self._table.status.take(items) == OPEN
        return is_open & ~self._table.frozen.waiting.marked.take(items)

    def offers(self, *, scattered: bool = False) -> Offers:
        """Return the questions, each with the mutual information between its truth and this annotator's answer.

        An item with no label yet comes first, and is taken to tell a bit, or as much as any other. Those come in
        the order in which they became known or, `scattered`, in one of the annotator's own.
        """
        reports = self._fit.item_reports(self.items[self.is_open(self.items)])
        labelled = [report.offers(some, self._number, self.answered) for report, some in reports]
        items, partners = self._unlabelled()
        gain = max([_BIT, *(some.gain.max(initial=0) for some in labelled)])
        unlabelled = Offers(items, partners, np.full(len(items), gain))
        if scattered and len(items):
            unlabelled = unlabelled.take(self._own_rng().permutation(len(items)))
        return questions.one_for_each_question(self._fit, Offers.join(unlabelled, *labelled), self.context)

    def _own_rng(self) -> "np.random.Generator":
        return np.random.default_rng(abs(id_key(self._name)))

    def _unlabelled(self) -> tuple[Ints, Ints]:
        """Return the items that are known only by their descriptions, and whom each is to be compared with, or -1."""
        fit, graph = self._fit, self._fit.graph
        if not fit.labels.descriptions.size:
            return NO_ROWS, NO_ROWS
        known = self.items[fit.labels.is_described(self.items) | fit.is_present(self.items)]
        known = known[~questions.has_moved_to_options(fit, known)]
        of_contexts, contexts = Segments.of_runs(graph.items.context.take(known))
        compares = np.array([graph.contexts.settings(context).has_sides for context in contexts.tolist()], bool)
        at = np.flatnonzero(~fit.is_present(known) & ~is_among(known, self.answered))
        start, count = of_contexts.start[of_contexts.owner[at]], of_contexts.count[of_contexts.owner[at]]
        step: Ints = 1 + self._own_rng().integers(np.maximum(count - 1, 1))
        other: Ints = start + np.remainder(at - start + step, count)
        partners = np.where(compares[of_contexts.owner[at]], known[other], -1)
        is_new = (partners != known[at]) & ~is_among(graph.items.questions(known[at], partners), self.answered)
        return known[at][is_new], partners[is_new]


def suggest(fit: Fit, table: PublicationTable, annotator: str, context: str | None, limit: int) -> list[Suggestion]:
    """Return the best offers."""
    offers = Choice(fit, table, annotator, context).offers(scattered=True)  # since nothing is reserved
    return suggestions(fit, offers.take(highest_first(offers.gain, limit)), context)


def suggestions(fit: Fit, offers: Offers, context: str | None) -> list[Suggestion]:
    """Turn offers into messages. An option's is about its question, unless that option is the `context` asked for."""
    contexts, names = questions.asked_in(fit, offers.items, context).tolist(), fit.graph.items.names_at(offers.items)
    in_question = fit.graph.items.find(fit.graph.contexts.find(contexts), names)
    is_described = fit.labels.is_described(offers.items) | (in_question < 0)
    descriptions = fit.labels.text_and_url(np.where(is_described, offers.items, in_question))
    bits = (offers.gain / _BIT).round(_DECIMALS).tolist()
    rows = zip(contexts, names, offers.partners.tolist(), descriptions, bits, strict=True)
    return [
        Suggestion(context=asked, item=name, text=text, url=url, gain=gain)
        if partner < 0
        else Suggestion(context=asked, left=name, right=fit.graph.items.name[partner], gain=gain)
        for asked, name, partner, (text, url), gain in rows
    ]
