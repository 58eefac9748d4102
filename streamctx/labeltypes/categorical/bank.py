"""The bank of categorical contexts: which model each gets, the gold layer, and near-copies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from streamctx.config.model import ModelName, ModelSettings
from streamctx.core.columns.arrays import NO_ROWS, Ints
from streamctx.core.limits import MAX_MATRIX_CLASSES
from streamctx.inference.hierarchy.bank import HierarchyBank
from streamctx.inference.hierarchy.block import Block
from streamctx.inference.hierarchy.model import Model, TrustRule
from streamctx.inference.hierarchy.tied import TiedTrust
from streamctx.inference.protocols import Backlog, Bank, Copies, ItemLabels, Parameters, Shared, Updated
from streamctx.labeltypes.categorical.classes import Classes
from streamctx.labeltypes.categorical.correlation import CALIBRATOR
from streamctx.labeltypes.categorical.duplicates import Duplicates
from streamctx.labeltypes.categorical.few_classes_report import FewClassesReport, fitted_keys
from streamctx.labeltypes.categorical.gold.examples import Examples
from streamctx.labeltypes.categorical.gold.layer import GoldLayer
from streamctx.labeltypes.categorical.many_classes import ManyClasses
from streamctx.labeltypes.categorical.many_classes_report import ManyClassesReport
from streamctx.labeltypes.categorical.ordinal import Ordinal
from streamctx.labeltypes.categorical.paper import CellTrust, Paper
from streamctx.labeltypes.categorical.paper_report import PaperReport
from streamctx.labeltypes.categorical.pooled import Pooled
from streamctx.labeltypes.categorical.report import ClassReport
from streamctx.labeltypes.categorical.robust import Robust
from streamctx.labeltypes.categorical.vote import FewClassesVote, ManyClassesVote, MeanProbability
from streamctx.store.graph import Graph

MOST_CLASSES_IN_A_MATRIX: dict[ModelName, int] = {"robust": 20, "vote": 20, "paper": 128}
"""With more classes than this, a confusion matrix for each pair is too large, and too empty to learn."""


@cache
def _matrix_model(name: ModelName, classes: int, tolerance: float, *, is_ordered: bool, is_soft: bool) -> Model:
    """The published model has no form for probabilities, so those get the default one."""
    if name == "paper" and not is_soft:
        return Paper(classes)
    if name == "vote":
        plain = FewClassesVote(classes, tolerance)
        return MeanProbability(plain) if is_soft else plain
    robust = Ordinal(classes, tolerance) if is_ordered else Robust(classes, tolerance, is_capped=is_soft)
    return Pooled(robust) if is_soft else robust


class CategoricalBank(HierarchyBank[Classes, ClassReport]):
    """Holds a block for each small number of classes, and one for all contexts with many."""

    def __init__(self, graph: Graph, settings: ModelSettings, updated: Updated, earlier: Sequence[Bank]) -> None:
        super().__init__(graph, settings, updated, earlier)
        self.gold_layer = GoldLayer(self.common, self.by_number)
        self._duplicates = Duplicates(self)

    def _has_many(self, domain: Classes) -> bool:
        usual = MOST_CLASSES_IN_A_MATRIX[self.settings.model]
        return len(domain.keys) > (
            max(usual, MAX_MATRIX_CLASSES) if domain.is_ordered or domain.has_probabilities else usual
        )

    def model(self, domain: Classes) -> Model:
        """Choose by the settings, and by the number and order of the classes."""
        name = self.settings.model
        if self._has_many(domain):
            return ManyClassesVote() if name == "vote" else ManyClasses()
        classes, tolerance = len(fitted_keys(domain)), self.settings.tolerance
        return _matrix_model(name, classes, tolerance, is_ordered=domain.is_ordered, is_soft=domain.has_probabilities)

    def report(self, block: Block) -> ClassReport:
        """Choose by the model."""
        if isinstance(block.model, ManyClasses):
            return ManyClassesReport(block, self.domains, self.gold_layer)
        if isinstance(block.model, Paper):
            return PaperReport(block, self.domains, self.gold_layer)
        calibrator = None if self.settings.model == "vote" else CALIBRATOR
        return FewClassesReport(block, self.domains, self.gold_layer, calibrator)

    def trust_rules(self) -> Sequence[TrustRule]:
        """Return both."""
        return TiedTrust(), CellTrust()

    def trust_keys(self, domain: Classes) -> Sequence[str]:
        """Name each cell for the published model, and nothing for the others."""
        return CellTrust.keys(fitted_keys(domain)) if isinstance(self.model(domain), Paper) else ("",)

    def keeps_fit(self, old: Classes, new: Classes) -> bool:
        """Keep it if the fitted classes are the same, or if there are many before and after."""
        is_same = (old.keys, old.has_probabilities) == (new.keys, new.has_probabilities)
        return is_same or (self._has_many(old) and self._has_many(new))

    def added_pairs(self, report: ClassReport, pairs: Ints) -> None:
        """Give them their lessons."""
        self.gold_layer.teach_new(report, pairs)

    def close(self, contexts: Ints) -> None:
        """See `Bank`."""
        super().close(contexts)
        self._duplicates.note_changed(NO_ROWS)

    def replace(self, labels: ItemLabels) -> None:
        """See `Bank`."""
        super().replace(labels)
        self._duplicates.note_changed(labels.items)

    def sweep(self, budget: int | None) -> None:
        """See `Bank`."""
        super().sweep(budget)
        if self.gold_layer.is_stale:
            self.gold_layer.advance(budget, fit_converged=self.fit_converged)

    @property
    def converged(self) -> bool:
        """See `Bank`."""
        return self.fit_converged and not self.gold_layer.is_stale

    def backlog(self) -> Iterator[Backlog]:
        """Add the contexts with gold, while it is yet to be learned from."""
        yield from super().backlog()
        for report in self.by_number.values() if self.gold_layer.is_stale else ():
            contexts = report.block.contexts
            yield Backlog(contexts=contexts.node[np.flatnonzero(contexts.gold_items[: contexts.size])])

    def find_copies(self, wanted: Ints) -> Copies:
        """See `Bank`."""
        return self._duplicates.find(wanted)

    def share(self, contexts: Ints, annotators: Ints) -> Shared:
        """Add the gold items."""
        examples, _ = self.gold_layer.examples_here(contexts)
        record = self.gold_layer.numbering.to_record(examples) if len(examples) else None
        return replace(super().share(contexts, annotators), examples=record)

    def receive(self, partition: int, shared: Shared, annotators: Ints) -> None:
        """Learn from the gold items too."""
        super().receive(partition, shared, annotators)
        examples = self.gold_layer.numbering.from_record(shared.examples) if shared.examples else Examples.join([])
        self.gold_layer.replace_elsewhere(partition, examples)

    def load(self, dumped: Mapping[str, Parameters]) -> None:
        """See `Bank`."""
        super().load(dumped)
        self.gold_layer.note_loaded()


BANK = CategoricalBank
