"""The bank of categorical contexts: which model each gets, the gold layer, and duplicates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from streamctx.config.model import ModelName, ModelSettings
from streamctx.core.columns.arrays import NO_ROWS, Bools, Ints
from streamctx.core.limits import MAX_MATRIX_CLASSES
from streamctx.inference.hierarchy.bank import HierarchyBank
from streamctx.inference.hierarchy.block import Block
from streamctx.inference.hierarchy.model import Model
from streamctx.inference.hierarchy.tied import TiedTrust
from streamctx.inference.protocols import Backlog, Bank, Copies, ItemLabels, NodeKind, Shared, Updated
from streamctx.labeltypes.categorical.classes import Classes
from streamctx.labeltypes.categorical.copy_groups import CopyGroups
from streamctx.labeltypes.categorical.duplicates import DuplicateFinder
from streamctx.labeltypes.categorical.few_classes_report import FewClassesReport, fitted_keys
from streamctx.labeltypes.categorical.gold.examples import Examples
from streamctx.labeltypes.categorical.gold_layer import GoldLayer
from streamctx.labeltypes.categorical.many_classes import ManyClasses
from streamctx.labeltypes.categorical.many_classes_report import ManyClassesReport
from streamctx.labeltypes.categorical.ordinal import Ordinal
from streamctx.labeltypes.categorical.paper import CellTrust, Paper, PaperReport
from streamctx.labeltypes.categorical.pooled import Pooled, PooledOrdinal
from streamctx.labeltypes.categorical.report import ClassReport
from streamctx.labeltypes.categorical.robust import Robust
from streamctx.labeltypes.categorical.skill import lack_skill
from streamctx.labeltypes.categorical.vote import FewClassesVote, ManyClassesVote, MeanProbability
from streamctx.store.bundle import Bundle
from streamctx.store.graph import Graph

MOST_CLASSES_IN_A_MATRIX: dict[ModelName, int] = {"robust": 20, "vote": 20, "paper": 128}
"""With more classes than this, a confusion matrix for each pair is too large, and too empty to learn."""


@cache
def _matrix_model(name: ModelName, classes: int, tolerance: float, *, is_ordered: bool, is_soft: bool) -> Model:
    """Return the model for few classes. `paper` has no form for probabilities, so those get the default model."""
    if name == "paper" and not is_soft:
        return Paper(classes)
    if name == "vote":
        return (MeanProbability if is_soft else FewClassesVote)(classes, tolerance)
    if is_ordered:
        return (PooledOrdinal if is_soft else Ordinal)(classes, tolerance)
    return (Pooled if is_soft else Robust)(classes, tolerance)


class CategoricalBank(HierarchyBank[Classes, ClassReport]):
    """Holds a block for each small number of classes, and one for all contexts with many."""

    trust_rules = TiedTrust(), CellTrust()

    def __init__(self, graph: Graph, settings: ModelSettings, updated: Updated, earlier: Sequence[Bank]) -> None:
        super().__init__(graph, settings, updated, earlier)
        self._gold = GoldLayer(self.common, self.by_number)
        self._duplicates = DuplicateFinder(self)
        self._copy_groups = CopyGroups(self, self._duplicates)

    def _has_many(self, domain: Classes) -> bool:
        most = MOST_CLASSES_IN_A_MATRIX[self.settings.model]
        needs_matrix = domain.is_ordered or domain.has_probabilities
        return len(domain.keys) > (max(most, MAX_MATRIX_CLASSES) if needs_matrix else most)

    def model(self, domain: Classes) -> Model:
        name = self.settings.model
        if self._has_many(domain):
            return ManyClassesVote() if name == "vote" else ManyClasses()
        classes, tolerance = len(fitted_keys(domain)), self.settings.tolerance
        return _matrix_model(name, classes, tolerance, is_ordered=domain.is_ordered, is_soft=domain.has_probabilities)

    def report(self, block: Block) -> ClassReport:
        if isinstance(block.model, ManyClasses):
            return ManyClassesReport(block, self.domains, self._gold)
        return (PaperReport if isinstance(block.model, Paper) else FewClassesReport)(block, self.domains, self._gold)

    def trust_keys(self, domain: Classes) -> Sequence[str]:
        """Name each cell for the published model, and nothing for the others."""
        return CellTrust.keys(fitted_keys(domain)) if isinstance(self.model(domain), Paper) else ("",)

    def keeps_fit(self, old: Classes, new: Classes) -> bool:
        """Keep the fit if the fitted classes are the same, or if there are many before and after."""
        is_same = (old.keys, old.has_probabilities) == (new.keys, new.has_probabilities)
        is_same &= not any(name in old.classes and name in new.classes for name in old.off_scale ^ new.off_scale)
        return is_same or (self._has_many(old) and self._has_many(new))

    def added_pairs(self, report: ClassReport, pairs: Ints) -> None:
        self._gold.start_pairs(report, pairs)

    def close(self, contexts: Ints) -> None:
        super().close(contexts)
        self._duplicates.note_changed(NO_ROWS)
        self._copy_groups.note_changed(len(contexts))

    def replace(self, labels: ItemLabels) -> None:
        super().replace(labels)
        self._duplicates.note_changed(labels.items)
        self._copy_groups.note_changed(len(labels.items))

    def sweep(self, budget: int | None) -> None:
        self.reweigh(self._copy_groups.advance(budget, fit_converged=super().converged))
        super().sweep(budget)
        if self._gold.is_stale:
            self._gold.advance(budget, fit_converged=super().converged)

    @property
    def converged(self) -> bool:
        return super().converged and not self._gold.is_stale and not self._copy_groups.is_due

    def backlog(self) -> Iterator[Backlog]:
        """Add the contexts that have gold, while the gold layer waits to be refitted."""
        yield from super().backlog()
        for report in self.by_number.values() if self._gold.is_stale else ():
            contexts = report.block.contexts
            yield Backlog(contexts=contexts.node[np.flatnonzero(contexts.gold_items[: contexts.size])])

    def refresh_cards(self) -> None:
        for report in self.by_number.values():
            report.refresh_cards()

    def find_copies(self, wanted: Ints) -> Copies:
        return self._duplicates.find(wanted)

    def lack_skill(self, items: Ints) -> Bools:
        return lack_skill(self, items)

    def share(self, contexts: Ints, annotators: Ints) -> Shared:
        """Add the gold items, from which every instance fits the gold layer."""
        examples, _ = self._gold.local_examples(contexts)
        record = self._gold.numbering.to_record(examples) if len(examples) else None
        return replace(super().share(contexts, annotators), examples=record)

    def receive(self, partition: int, shared: Shared, annotators: Ints) -> None:
        super().receive(partition, shared, annotators)
        examples = self._gold.numbering.from_record(shared.examples) if shared.examples else Examples.join([])
        self._gold.replace_remote(partition, examples)

    def load(self, kind: NodeKind, nodes: Ints, bundle: Bundle, labels: ItemLabels | None = None) -> None:
        super().load(kind, nodes, bundle, labels)
        if kind == "pairs":
            self._copy_groups.note_loaded()
            for report in self.by_number.values():
                if not report.has_coefficients and report.coefficients.value.any():
                    report.has_coefficients = True
                    self._gold.note_loaded()
        elif kind == "contexts" and any(each.block.contexts.gold_items.any() for each in self.by_number.values()):
            self._gold.note_loaded()

    def finish(self, items: Ints) -> None:
        """Refit the gold layer first, if it waits for that."""
        if self._gold.is_stale:
            self._gold.advance(0, fit_converged=False)
        super().finish(items)


BANK = CategoricalBank
