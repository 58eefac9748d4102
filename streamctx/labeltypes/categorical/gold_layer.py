"""Refits the gold layer when gold or the fit has changed, and hands the new coefficients to pairs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Floats, Ints, get, put
from streamctx.core.columns.grouping import is_among
from streamctx.core.events import partition_of
from streamctx.inference.hierarchy.block import Block, Common
from streamctx.labeltypes.categorical.gold.coefficients import WEIGHT, GoldCoefficients, drift
from streamctx.labeltypes.categorical.gold.examples import Examples, Numbering, Scores
from streamctx.labeltypes.categorical.report import ClassReport

_SLACK = 12  # tolerances by which an example's probability, or a pair's coefficients in log odds, may move unheeded
_PACE = 50  # while the fit is busy, it visits this many labels between two refits for each label on gold
_LEAST_PAUSE = 100_000  # and at least this many
_FOLDS = 5


class GoldLayer:
    """Learns from the gold items here and on other instances, so every instance reaches the same coefficients."""

    def __init__(self, common: Common, reports: Mapping[int, ClassReport]) -> None:
        """`reports` are the bank's, and change with it."""
        self.numbering = Numbering(common.graph, share_trust=common.settings.share_trust)
        self._common = common
        self._reports = reports
        self._slack = _SLACK * common.settings.tolerance
        self._remote: dict[int, Examples] = {}  # by partition
        self._coefficients = GoldCoefficients()
        self._fitted_to = Examples.join([])
        self._visited_at_refit = 0
        self._must_refit = False
        self._folds = [GoldCoefficients()] * _FOLDS
        self._folds_are_stale = False
        (common.graph.annotators if common.settings.share_trust else common.graph.pairs).on_keep(self._follow_owners)
        common.graph.contexts.on_keep(self._follow_contexts)

    def _follow_contexts(self, _: Ints) -> None:
        """Start afresh, since all that has been learned goes by the numbers of contexts."""
        if len(self._fitted_to):
            self._coefficients, self._folds = GoldCoefficients(), [GoldCoefficients()] * _FOLDS
            self._fitted_to = Examples.join([])
            self._folds_are_stale = True
            self.note_loaded()

    def _follow_owners(self, renumbered: Ints) -> None:
        def of(examples: Examples) -> Examples:
            return replace(examples, annotator=renumbered.take(examples.annotator).clip(0).astype(np.int64))

        self._coefficients = self._coefficients.with_annotators(renumbered)
        self._folds = [fold.with_annotators(renumbered) for fold in self._folds]
        self._fitted_to = of(self._fitted_to)
        self._remote = {partition: of(examples) for partition, examples in self._remote.items()}

    def _corrected_reports(self) -> Iterator[ClassReport]:
        return (report for report in self._reports.values() if report.uses_gold_layer)

    @property
    def is_stale(self) -> bool:
        """Whether the examples may have changed since the last refit."""
        return self._common.gold_touched

    def note_loaded(self) -> None:
        """Schedule a refit, since pairs have come from a snapshot with the coefficients of its time."""
        self._must_refit = True
        self._common.gold_touched = True

    def replace_remote(self, partition: int, examples: Examples) -> None:
        """Learn from the examples of a partition that another instance holds, in place of its earlier ones."""
        if len(examples) or partition in self._remote:
            self._remote[partition] = examples
            self._common.gold_touched = True

    def local_examples(self, contexts: Ints | None = None) -> tuple[Examples, Ints]:
        """Return the examples of some context nodes, or of all on this instance, and the item node of each."""
        parts, nodes = [], [NO_ROWS]
        for report in self._corrected_reports():
            block, items = report.block, _gold_items(report.block)
            if contexts is not None:
                items = items[is_among(block.contexts.node[block.items.context[items]], contexts)]
            if len(items):
                report.refresh()
                parts.append(report.examples(items))
                nodes.append(block.items.node[items])
        return Examples.join(parts), np.concatenate(nodes)

    def advance(self, budget: int | None, *, fit_converged: bool) -> None:
        """Refit once the fit has converged. Under a budget it may never, so refitting gets a share of the work."""
        common = self._common
        pause = max(_PACE * len(self._fitted_to.annotator), _LEAST_PAUSE)
        has_waited = budget is not None and common.visited_labels >= self._visited_at_refit + pause
        if fit_converged or has_waited:
            common.gold_touched = not fit_converged
            self._visited_at_refit = common.visited_labels
            self._refit()

    def _refit(self) -> None:
        examples = Examples.join([self.local_examples()[0], *self._remote.values()])
        if examples.close_to(self._fitted_to, self._slack) and not self._must_refit:
            return
        self._coefficients = _fit(examples, self._coefficients, self._common.settings.tolerance)
        self._fitted_to = examples
        self._folds_are_stale = True
        self._must_refit = False
        for report in self._corrected_reports():
            if len(examples) or report.has_coefficients:
                self._update_pairs(report)

    def _update_pairs(self, report: ClassReport) -> None:
        """Replace the coefficients that have moved past the slack, or whose gold has gone, and mark their items."""
        block = report.block
        pairs = np.flatnonzero(block.pairs.alive[: block.pairs.size])
        old = get(report.coefficients.value, pairs)
        has_crowd = self._coefficients.crowd(*self._owners(block, pairs)) > 0
        at = np.flatnonzero(has_crowd | old.any(axis=0))
        new = self._of_pairs(report, pairs[at], old[:, at])
        moves = (drift(old[:, at], new) > self._slack) | ~(has_crowd[at] | new.any(axis=0))
        moved = pairs[at[moves]]
        put(report.coefficients.value, moved, new[:, moves])
        report.has_coefficients |= bool(new.any())
        block.items.outdated.mark(block.labels_of(moved)[0])

    def start_pairs(self, report: ClassReport, pairs: Ints) -> None:
        """Give pair rows that are new, or have been woken, their coefficients."""
        if report.uses_gold_layer and len(self._fitted_to) and len(pairs):
            new = self._of_pairs(report, pairs, get(report.coefficients.value, pairs))
            put(report.coefficients.value, pairs, new)
            report.has_coefficients |= bool(new.any())

    def _owners(self, block: Block, pairs: Ints) -> tuple[Ints, Ints]:
        """Return the layer's numbers for the context and the annotator of each pair row."""
        context = block.contexts.node[block.pairs.context[pairs]].astype(np.int64)
        return context, self.numbering.annotators(block.pairs.node[pairs])

    def _of_pairs(self, report: ClassReport, pairs: Ints, former: Floats) -> Floats:
        """Return pairs' coefficients. Those that only gold which has left memory could renew stay as they are."""
        contexts, (nodes, annotators) = report.block.pairs.context[pairs], self._owners(report.block, pairs)
        new = self._coefficients.of_pairs(nodes, annotators, report.biased_classes(contexts))
        if any(each.block.contexts.cold_gold_items.any() for each in self._corrected_reports()):
            is_untested = self._coefficients.crowd_of_annotator.at(annotators) == 0
            new[WEIGHT, is_untested] = former[WEIGHT, is_untested]
            has_no_crowd = self._coefficients.crowd(nodes, annotators) == 0
            new[:, has_no_crowd] = former[:, has_no_crowd]
        return new

    def of_newcomers(self, report: ClassReport, contexts: Ints) -> Floats:
        """Return the coefficients that an untested annotator would have in some context rows."""
        nodes = report.block.contexts.node[contexts].astype(np.int64)
        return self._coefficients.of_pairs(nodes, np.full(len(nodes), -1), report.biased_classes(contexts))

    def held_out_scores(self, examples: Examples, items: Ints) -> Scores:
        """Score the examples of some item nodes by cross-validation."""
        if self._folds_are_stale:
            self._refit_folds()
        fold_of = self._folds_of(items)
        probability = np.zeros(len(examples.option_example))
        for fold, coefficients in enumerate(self._folds):
            if (held_out := fold_of == fold).any():
                probability[held_out[examples.option_example]] = coefficients.corrected(examples.take(held_out))
        return examples.scores(probability)

    def _folds_of(self, items: Ints) -> Ints:
        """Deal items into folds by their names, so that a restart deals them alike."""
        return np.array([partition_of(name, _FOLDS) for name in self._common.graph.items.names_at(items)], np.intp)

    def _refit_folds(self) -> None:
        examples, items = self.local_examples()
        fold_of = self._folds_of(items)
        for fold, former in enumerate(self._folds):
            others = Examples.join([examples.take(fold_of != fold), *self._remote.values()])
            self._folds[fold] = _fit(others, former, self._slack)
        self._folds_are_stale = False


def _gold_items(block: Block) -> Ints:
    """Return the item rows that have both gold and labels."""
    if not block.contexts.gold_items.any():
        return NO_ROWS
    items = np.flatnonzero(block.items.has_gold[: block.items.size])
    return items[block.items.count[items] > 0]


def _fit(examples: Examples, start: GoldCoefficients, tolerance: float) -> GoldCoefficients:
    from streamctx.labeltypes.categorical.gold.regression import fit  # scipy's optimiser is slow to import

    return fit(examples, start, tolerance)
