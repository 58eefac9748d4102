"""The report on contexts of the published model."""

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints
from streamctx.inference.hierarchy.block import Block
from streamctx.inference.hierarchy.leave_one_out import evidence_without_gold
from streamctx.inference.hierarchy.model import PairInputs
from streamctx.labeltypes.categorical.classes import Classes
from streamctx.labeltypes.categorical.few_classes_report import FewClassesReport
from streamctx.labeltypes.categorical.gold.examples import Scores
from streamctx.labeltypes.categorical.gold.layer import GoldLayer


class PaperReport(FewClassesReport):
    """The published model fits the gold itself, so it needs no gold layer, and its statistics describe its pairs."""

    def __init__(self, block: Block, domains: dict[int, Classes], gold_layer: GoldLayer) -> None:
        super().__init__(block, domains, gold_layer)
        self.takes_lessons = False

    def reported_inputs(self, pairs: Ints) -> PairInputs:
        """Return the fit's own."""
        return self.block.pair_inputs(pairs)

    def gold_scores(self, items: Ints) -> Scores:
        """Judge each item as if its own gold had never been given."""
        return self.examples(items).scores(self.without_gold(items).T.ravel())

    def without_gold(self, items: Ints) -> Floats:
        """Take each gold item's own gold out of the fit."""
        probabilities = np.array(super().without_gold(items))
        at = np.flatnonzero(self.block.items.has_gold[items] & (self.block.items.count[items] > 0))
        evidences = (evidence_without_gold(self.block, batch) for batch in self.block.batches(items[at]))
        if len(at):
            probabilities[:, at] = np.hstack([self.model.probabilities(evidence, 0).value for evidence in evidences])
        return probabilities
