"""Find the open items that an annotator could be asked about, and what each answer is expected to tell."""

from collections.abc import Sequence

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Ints
from streamctx.core.columns.grouping import is_among
from streamctx.core.columns.segments import Segments
from streamctx.core.id_keys import id_key
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish import questions
from streamctx.engine.status.decisions import OPEN
from streamctx.engine.status.publication_table import PublicationTable
from streamctx.inference.protocols import Offers

BIT = np.log(2)  # in nats


def open_to(fit: Fit, annotator: str, context: str | None, within: Sequence[str] | None = None) -> Ints:
    """Return a context and its options, or all contexts, but for those in which an annotator cannot be given work.

    `within` has patterns, of which a context must match one.
    """
    contexts, exclusions = fit.graph.contexts.with_options(context), fit.labels.exclusions
    is_barred = [
        fit.settings.is_closed(name)
        or not fit.settings.is_within(within, name)
        or (annotator in exclusions.rulings and exclusions.ruling_on(name, annotator).excludes)
        for name in fit.graph.contexts.names.at(contexts)
    ]
    return np.compress(~(np.array(is_barred, bool) | fit.set_aside.marked.take(contexts)), contexts)


class AnnotatorOffers:
    """What one annotator could be asked in one context or in all, leaving out the contexts that are closed to them."""

    def __init__(
        self,
        fit: Fit,
        table: PublicationTable,
        annotator: str,
        context: str | None,
        within: Sequence[str] | None = None,
    ) -> None:
        table.review()
        fit.refresh_cards()
        self.context = context
        self._fit, self._table, self._name = fit, table, annotator
        self._number = fit.annotator_number(annotator)
        self.contexts = open_to(fit, annotator, context, within)
        self.items = fit.items_in(self.contexts)
        labels, rows = fit.labels, fit.labels.of_item.members(self.items)
        rows = rows[fit.annotators_of(rows) == self._number]
        self.answered = labels.item[rows[labels.stands[rows]]]  # the items that they have labelled or skipped

    def is_open(self, items: Ints) -> Bools:
        is_open: Bools = self._table.status.take(items) == OPEN
        return is_open & ~self._table.frozen.waiting.marked.take(items)

    def find(self, *, shuffled: bool = False) -> Offers:
        """Return the questions, each with the mutual information between its truth and this annotator's answer.

        Items with no label come first, with a gain of one bit or the largest of the others. They are in the order in
        which they were described or, if `shuffled`, in a fixed random order that differs between annotators.
        """
        reports = self._fit.item_reports(self.items[self.is_open(self.items)])
        labelled = [report.offers(some, self._number, self.answered) for report, some in reports]
        items, partners = self._unlabelled()
        gain = max([BIT, *(some.gain.max(initial=0) for some in labelled)])
        in_order = np.lexsort((self._fit.graph.items.serial.take(items), self._fit.contexts_of(items)))
        unlabelled = Offers(items, partners, np.full(len(items), gain)).take(in_order)
        if shuffled and len(items):
            unlabelled = unlabelled.take(self._own_rng().permutation(len(items)))
        return questions.one_for_each_question(self._fit, Offers.join(unlabelled, *labelled), self.context)

    def _own_rng(self) -> "np.random.Generator":
        return np.random.default_rng(abs(id_key(self._name)))

    def _unlabelled(self) -> tuple[Ints, Ints]:
        """Return the items that have only a description, and a partner for each where labels have sides, or -1."""
        fit, graph = self._fit, self._fit.graph
        if not fit.labels.descriptions:
            return NO_ROWS, NO_ROWS
        known = self.items[fit.labels.descriptions.has(self.items) | fit.items.is_present(self.items)]
        known = known[~questions.has_moved_to_options(fit, known)]
        of_contexts, contexts = Segments.of_runs(fit.contexts_of(known))
        has_sides = fit.map_settings(lambda settings: settings.has_sides, contexts)
        at = np.flatnonzero(~fit.items.is_present(known) & ~is_among(known, self.answered))
        start, count = of_contexts.start[of_contexts.owner[at]], of_contexts.count[of_contexts.owner[at]]
        step: Ints = 1 + self._own_rng().integers(np.maximum(count - 1, 1))
        other: Ints = start + np.remainder(at - start + step, count)
        partners = np.where(has_sides[of_contexts.owner[at]], known[other], -1)
        is_new = (partners != known[at]) & ~is_among(graph.items.questions(known[at], partners), self.answered)
        return known[at][is_new], partners[is_new]
