"""Connects a table of trust to the blocks that read it, so that what one label type learns counts in the others."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import NO_ROWS, Ints, get
from streamctx.core.columns.grouping import distinct
from streamctx.inference.hierarchy.block import SCAN_FROM, Block
from streamctx.inference.hierarchy.constants import FIT
from streamctx.inference.hierarchy.trust import Trust, TrustRule
from streamctx.store.graph import Graph


class SharedTrust:
    """The trust of one rule, and the blocks of all banks whose models have that rule."""

    def __init__(self, rule: TrustRule, graph: Graph, settings: ModelSettings) -> None:
        self.table = Trust(rule, shared=settings.share_trust)
        self.blocks: list[Block] = []
        self._graph = graph
        self._threshold = FIT.prior_threshold * settings.tolerance
        (graph.annotators if settings.share_trust else graph.pairs).on_keep(self.table.follow_owners)
        graph.annotators.on_keep(partial(self.table.renumber, "annotator"))
        self.table.on_keep(self._follow_trust)

    def _follow_trust(self, renumbered: Ints) -> None:
        for block in self.blocks:
            block.pairs.renumber("trust", renumbered.clip(0))  # a removed pair's row may have gone

    @property
    def is_busy(self) -> bool:
        """Whether any row of trust, or any node of its blocks, waits for a sweep."""
        return bool(self.table.waiting) or any(block.is_busy for block in self.blocks)

    def step(self) -> None:
        """Step the rows of trust whose pairs have all been updated since their last step."""
        held = [get(block.pairs.trust, block.pairs.behind_trust.peek()).ravel() for block in self.blocks]
        self._queue_readers(self.table.step(self._threshold, np.concatenate([NO_ROWS, *held])))

    def subtract_contexts(self, block: Block, contexts: Ints) -> None:
        """Subtract some context rows' terms from trust, so that refitting them can escape the old local optimum."""
        if len(pairs := block.pairs_in(contexts)):
            block.clear_terms(pairs)
            rows = distinct(get(block.pairs.trust, pairs).ravel())
            self._queue_readers(self.table.jump_to_target(rows, self._threshold))

    def _queue_readers(self, moved: Ints) -> None:
        for block, pairs in self._readers(moved) if len(moved) else ():
            block.pairs.waiting.mark(pairs)
            block.pairs.behind_trust.mark(pairs)

    def _readers(self, rows: Ints) -> Iterator[tuple[Block, Ints]]:
        """Yield each block, with its pairs that read some rows of trust and perhaps a few more."""
        annotators, pairs = distinct(self.table.annotator[rows]), self._graph.pairs
        if not self.table.shared or pairs.of_annotator.count.take(annotators).sum() > SCAN_FROM * pairs.size:
            for block in self.blocks:
                yield block, block.pairs.referring_to(block.pairs.trust, self.table.among(rows))
            return
        nodes = pairs.of_annotator.members(annotators)
        contexts = pairs.context.take(nodes)
        for block in self.blocks:
            yield block, block.pairs.places.existing_rows(nodes[block.holds(contexts)])

    def to_record(self, contexts: Ints, annotators: Ints) -> dict[str, Any]:
        """Return what some context nodes add to the sums of trust, for other instances."""
        size = self.table.rule.terms
        rows, terms = [NO_ROWS], [np.zeros((size, 0))]
        for block in self.blocks:
            pairs = block.pairs_in(block.contexts.places.rows(contexts[block.holds(contexts)]))
            rows.append(get(block.pairs.trust, pairs).ravel())
            terms.append(get(block.pairs.trust_terms, pairs).reshape(size, -1))
        return self.table.to_record(np.concatenate(rows), np.concatenate(terms, axis=1), annotators)
