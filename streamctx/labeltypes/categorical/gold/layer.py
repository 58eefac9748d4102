"""Keeps the gold layer's lessons in step with the gold and the fit, and tells which items they have moved."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Ints, get, put
from streamctx.core.columns.grouping import is_among
from streamctx.core.events import partition_of
from streamctx.inference.hierarchy.block import Common
from streamctx.labeltypes.categorical.gold.examples import Examples, Scores
from streamctx.labeltypes.categorical.gold.lessons import Lessons, drift
from streamctx.labeltypes.categorical.gold.numbering import Numbering

if TYPE_CHECKING:
    from streamctx.labeltypes.categorical.report import ClassReport

_BAND = 12  # tolerances within which an example's probability, or a pair's lesson in log odds, may move unheeded
_PACE = 50  # while the fit is busy, it visits this many labels between two lessons for each label on gold
_LEAST_PAUSE = 100_000  # and at least this many
_FOLDS = 5


class GoldLayer:
    """Learns from the gold items here and on other instances. Every instance reaches the same lessons."""

    def __init__(self, common: Common, reports: Mapping[int, "ClassReport"]) -> None:
        """`reports` are the bank's, and change with it."""
        self.numbering = Numbering(common.graph, share_trust=common.settings.share_trust)
        self.lessons = Lessons()
        self.slack = _BAND * common.settings.tolerance
        self._common = common
        self._reports = reports
        self._elsewhere: dict[int, Examples] = {}  # by partition
        self._learned_from = Examples.join([])
        self._visited_by_then = 0
        self._folds = [Lessons()] * _FOLDS
        self._folds_are_stale = False
        self._must_teach = False

    def _pupils(self) -> Iterator["ClassReport"]:
        return (report for report in self._reports.values() if report.takes_lessons)

    @property
    def is_stale(self) -> bool:
        """Whether the examples may have changed since they were learned from."""
        return self._common.gold_touched

    def note_loaded(self) -> None:
        """Take note that pairs have come from a snapshot, with the lessons of its time."""
        if any(report.has_lessons or len(report.gold_items()) for report in self._pupils()):
            self._common.gold_touched = self._must_teach = True

    def replace_elsewhere(self, partition: int, examples: Examples) -> None:
        """Learn from the examples of a partition that another instance holds, in place of its earlier ones."""
        if len(examples) or partition in self._elsewhere:
            self._elsewhere[partition] = examples
            self._common.gold_touched = True

    def examples_here(self, contexts: Ints | None = None) -> tuple[Examples, Ints]:
        """Return the examples of some context nodes, or of all, and the item node of each."""
        parts, nodes = [], [NO_ROWS]
        for report in self._pupils():
            block, items = report.block, report.gold_items()
            if contexts is not None:
                items = items[is_among(block.contexts.node[block.items.context[items]], contexts)]
            if len(items):
                report.refresh()
                parts.append(report.examples(items))
                nodes.append(block.items.node[items])
        return Examples.join(parts), np.concatenate(nodes)

    def advance(self, budget: int | None, *, fit_converged: bool) -> None:
        """Learn once the fit has converged. Under a budget it may never, so learning gets a share of the work."""
        common = self._common
        pause = max(_PACE * len(self._learned_from.annotator), _LEAST_PAUSE)
        has_waited = budget is not None and common.visited_labels >= self._visited_by_then + pause
        if self.is_stale and (fit_converged or has_waited):
            common.gold_touched = not fit_converged
            self._visited_by_then = common.visited_labels
            self._learn()

    def _learn(self) -> None:
        examples = self._with_those_elsewhere(self.examples_here()[0])
        if examples.close_to(self._learned_from, self.slack) and not self._must_teach:
            return
        self.lessons = _learn(examples, self.lessons, self._common.settings.tolerance)
        self._learned_from = examples
        self._folds_are_stale = True
        self._must_teach = False
        for report in self._pupils():
            if len(examples) or report.has_lessons:
                self._teach(report)

    def _with_those_elsewhere(self, examples: Examples) -> Examples:
        return Examples.join([examples, *self._elsewhere.values()])

    def _teach(self, report: "ClassReport") -> None:
        """Replace the lessons that have moved past the slack, or have lapsed."""
        block, crowds = report.block, self.lessons.crowds
        pairs = np.flatnonzero(block.pairs.alive[: block.pairs.size])
        nodes = block.pairs.node[pairs]
        old = get(report.lessons.value, pairs)
        has_crowd = crowds.of_context.at(block.graph.pairs.context[nodes]) > 0
        has_crowd |= crowds.of_annotator.at(self.numbering.annotators(nodes)) > 0
        at = np.flatnonzero(has_crowd | old.any(axis=0))
        new = report.lessons_for(pairs[at], self.lessons)
        moves = (drift(old[:, at], new) > self.slack) | ~has_crowd[at]
        moved = pairs[at[moves]]
        put(report.lessons.value, moved, new[:, moves])
        report.has_lessons |= bool(new.any())
        block.items.outdated.mark(block.labels_of(moved)[0])

    def teach_new(self, report: "ClassReport", pairs: Ints) -> None:
        """Give their lessons to new pair rows."""
        if report.takes_lessons and len(self._learned_from) and len(pairs):
            lessons = report.lessons_for(pairs, self.lessons)
            put(report.lessons.value, pairs, lessons)
            report.has_lessons |= bool(lessons.any())

    def held_out_scores(self, examples: Examples, items: Ints) -> Scores:
        """Score the examples of some item nodes by lessons that were learned without them."""
        self._learn_folds()
        fold_of = self._folds_of(items)
        probability = np.zeros(len(examples.option_example))
        for fold, lessons in enumerate(self._folds):
            if (held_out := fold_of == fold).any():
                probability[held_out[examples.option_example]] = lessons.corrected(examples.take(held_out))
        return examples.scores(probability)

    def _folds_of(self, items: Ints) -> Ints:
        """Deal items into folds by their names, so that a restart deals them alike."""
        return np.array([partition_of(name, _FOLDS) for name in self._common.graph.items.names_at(items)], np.intp)

    def _learn_folds(self) -> None:
        if not self._folds_are_stale:
            return
        examples, items = self.examples_here()
        fold_of = self._folds_of(items)
        for fold, former in enumerate(self._folds):
            others = self._with_those_elsewhere(examples.take(fold_of != fold))
            self._folds[fold] = _learn(others, former, self.slack)
        self._folds_are_stale = False


def _learn(examples: Examples, former: Lessons, tolerance: float) -> Lessons:
    from streamctx.labeltypes.categorical.gold.learning import learn  # scipy's optimiser is slow to import

    return learn(examples, former, tolerance)
