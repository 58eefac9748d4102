"""Banks that share their annotators' trust, so that what is learned from one type of label counts in the others."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import NO_ROWS, Ints, get
from streamctx.core.columns.grouping import distinct
from streamctx.inference.hierarchy import sweep
from streamctx.inference.hierarchy.block import Block
from streamctx.inference.hierarchy.model import TrustRule
from streamctx.inference.hierarchy.trust import Trust
from streamctx.store.graph import Graph

if TYPE_CHECKING:
    from streamctx.inference.hierarchy.bank import HierarchyBank


class Alliance:
    """The trust of some banks. The first of them steps it, reports it, and exchanges it with other instances."""

    def __init__(self, graph: Graph, settings: ModelSettings) -> None:
        self.banks: list[HierarchyBank[Any, Any]] = []
        self.trust: dict[str, Trust] = {}  # by the name of its rule
        self._graph = graph
        self._settings = settings

    def trust_of(self, rule: TrustRule) -> Trust:
        """Return the table of a rule."""
        if rule.name not in self.trust:
            self.trust[rule.name] = Trust(rule, shared=self._settings.share_trust)
        return self.trust[rule.name]

    @property
    def rests(self) -> bool:
        """Whether no node of any bank waits."""
        blocks_wait = any(block.is_busy for block in self._blocks())
        return not (blocks_wait or any(trust.waiting for trust in self.trust.values()))

    def _blocks(self, trust: Trust | None = None) -> list[Block]:
        """Return all blocks, or those that read a table of trust."""
        blocks = (report.block for bank in self.banks for report in bank.by_number.values())
        return [block for block in blocks if trust in (None, block.trust)]

    def _blocks_holding(self, contexts: Ints, trust: Trust) -> Iterator[tuple[Block, Ints]]:
        """Yield each block that reads a table of trust and holds some of these contexts, and the places of those."""
        for bank in self.banks:
            yield from ((report.block, at) for report, at in bank.reports(contexts) if report.block.trust is trust)

    def step(self, trust: Trust) -> None:
        """Step the rows whose pairs have all seen their last step."""
        held = [get(block.pairs.trust, block.pairs.behind_trust.peek()).ravel() for block in self._blocks(trust)]
        threshold = sweep.trust_threshold(self._settings.tolerance)
        self._tell_readers(trust, trust.step(threshold, np.concatenate([NO_ROWS, *held])))

    def unlearn(self, block: Block, contexts: Ints) -> None:
        """Take back what contexts have taught of trust, which would otherwise lead their restart into the same trap."""
        if len(pairs := block.pairs_in(contexts)):
            block.clear_terms(pairs)
            rows = distinct(get(block.pairs.trust, pairs).ravel())
            self._tell_readers(block.trust, block.trust.jump(rows, sweep.trust_threshold(self._settings.tolerance)))

    def _tell_readers(self, trust: Trust, moved: Ints) -> None:
        for block, rows in self._readers(trust, moved) if len(moved) else ():
            block.pairs.waiting.mark(rows)
            block.pairs.behind_trust.mark(rows)

    def _readers(self, trust: Trust, rows: Ints) -> Iterator[tuple[Block, Ints]]:
        """Yield the pairs that read some rows of trust, and perhaps a few more, block by block."""
        annotators, pairs = distinct(trust.annotator[rows]), self._graph.pairs
        if not trust.shared or pairs.of_annotator.count.take(annotators).sum() > sweep.SCAN_FROM * pairs.size:
            for block in self._blocks(trust):
                yield block, block.pairs.naming(block.pairs.trust, trust.among(rows))
            return
        nodes = pairs.of_annotator.members(annotators)
        for block, at in self._blocks_holding(pairs.context.take(nodes), trust):
            yield block, block.pairs.places.existing_rows(nodes[at])

    def to_record(self, trust: Trust, contexts: Ints, annotators: Ints) -> dict[str, Any]:
        """Return what some contexts add to a table of trust, for other instances."""
        rows, terms = [NO_ROWS], [np.zeros((trust.rule.terms, 0))]
        for block, at in self._blocks_holding(contexts, trust):
            pairs = block.pairs_in(block.contexts.places.rows(contexts[at]))
            rows.append(get(block.pairs.trust, pairs).ravel())
            terms.append(get(block.pairs.trust_terms, pairs).reshape(trust.rule.terms, -1))
        return trust.to_record(np.concatenate(rows), np.concatenate(terms, axis=1), annotators)
