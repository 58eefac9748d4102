"""The report on contexts of comparisons."""

from collections.abc import Mapping

import numpy as np

from streamctx.core.columns.arrays import Array, Bools, Floats, Ints, pack
from streamctx.core.columns.grouping import distinct, is_among, numbered
from streamctx.core.composites import MARK
from streamctx.core.events import Column
from streamctx.inference.hierarchy.agreement import AgreementReport
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.membership import Encoded
from streamctx.inference.hierarchy.report import ItemSummaries, ItemSummary
from streamctx.inference.protocols import Fields, ItemLabels, Offers
from streamctx.labeltypes.base.codec import Unrestricted
from streamctx.labeltypes.pairwise.candidates import Candidates
from streamctx.labeltypes.pairwise.model import STEEPEST_PROBABILITY, BradleyTerry, effective_slope
from streamctx.labeltypes.pairwise.offers import close_pairs, components, information

_DECIMALS = 6
_VARIANCE_APART = 2.0  # of the difference between candidates that nothing connects: that of the prior


class PairwiseReport(AgreementReport[Unrestricted]):
    """A candidate's summary is its score and the standard deviation of that. A matchup has none."""

    chance = 0.5

    def __init__(self, block: Block, domains: Mapping[int, Unrestricted]) -> None:
        assert isinstance(block.model, BradleyTerry)
        super().__init__(block, domains, ItemSummaries(2, float, np.uint8), None)
        self.model = block.model
        self.candidates = Candidates(block, block.model)

    def encode(self, labels: ItemLabels) -> Encoded:
        return Encoded.in_one_cell(labels, _numbers(labels.readings), _numbers(labels.gold))

    def forget(self, items: Ints) -> None:
        self.candidates.forget(items)

    def drop(self, items: Ints) -> None:
        self.candidates.drop(items)

    def filled(self, items: Ints) -> None:
        self.candidates.fill(items)

    def restart(self, contexts: Ints) -> None:
        self.candidates.restart(contexts)

    def advance(self, budget: int | None, *, fit_is_idle: bool) -> None:
        self.candidates.advance(budget)

    def unfinished(self) -> Ints:
        return self.candidates.unfinished()

    @property
    def is_busy(self) -> bool:
        return self.candidates.is_busy

    def parameters(self) -> dict[str, dict[str, Array]]:
        columns, more = super().parameters(), self.candidates.parameters()
        return {kind: own | more.get(kind, {}) for kind, own in columns.items()}

    def recount(self, contexts: Ints, items: Ints) -> None:
        self.candidates.recount(contexts, items)

    def refresh(self) -> None:
        """Compute the summaries of the candidates whose matchups have changed."""
        self.candidates.collect()
        stale = self.block.items.stale.peek()
        self.block.items.stale.clear(stale[self.candidates.is_matchup(stale)])
        super().refresh()

    def summarise(self, batch: Batch) -> ItemSummary:
        value, count = self.candidates.published(batch.rows), len(batch.rows)
        return ItemSummary(value, np.zeros(count, int), np.zeros(count), np.zeros(count, bool))

    def distance(self, old: Floats, new: Floats) -> Floats:
        """Measure a change by what it can do to a chance of winning."""
        distance: Floats = STEEPEST_PROBABILITY * super().distance(old, new)
        return distance

    def posteriors(self, items: Ints) -> Fields:
        score, stddev = (self.summary(self.item_rows(items)).round(_DECIMALS) + 0.0).tolist()
        return {"label": score, "stddev": stddev}

    def scores(self, items: Ints) -> Floats:
        scores: Floats = self.summary(self.item_rows(items))[0]
        return scores

    def doubt(self, items: Ints) -> Floats:
        """Return the standard deviation, which is 1 before any comparison."""
        stddev: Floats = self.summary(self.item_rows(items))[1]
        return stddev

    def is_sure(self, items: Ints, slack: Floats) -> Bools:
        """Compare with the setting `stddev`. Where that is unset, no candidate is sure."""
        return self.doubt(items) <= slack * self.stddev_limits(items)

    def _components(self, contexts: Ints) -> tuple[Ints, Ints]:
        """Return the candidates of some contexts in order of row, and a number for each one's component."""
        items = self.block.items_in(contexts)
        is_matchup = self.candidates.is_matchup(items)
        candidates = np.sort(items[~is_matchup])
        links = candidates.searchsorted(self.candidates.of(items[is_matchup]))
        pinned = np.flatnonzero(self.block.items.has_gold[candidates])  # gold scores put candidates on one scale
        pinned_contexts = self.block.items.context[candidates[pinned]]
        _, first, place = np.unique(pinned_contexts, return_index=True, return_inverse=True)
        return candidates, components(len(candidates), np.hstack([links, [pinned, pinned[first][place]]]))

    def describe_contexts(self, contexts: Ints) -> Fields:
        """Add `n_components`."""
        candidates, component = self._components(contexts)
        one_of_each = candidates[np.unique(component, return_index=True)[1]]
        counts = np.bincount(self.block.items.context[one_of_each], minlength=self.block.contexts.size)
        return super().describe_contexts(contexts) | {"n_components": counts[contexts].tolist()}

    def offers(self, items: Ints, annotator: int, answered: Ints) -> Offers:
        """Offer pairs in which a candidate is open. With a prompt, an annotator can compare the same two again."""
        block, rows = self.block, self.item_rows(items)
        contexts = distinct(block.items.context.take(rows))
        slopes = self.model.update_pairs(self.inputs_of(annotator, contexts)).table[0, 0]
        slopes = effective_slope(slopes, block.contexts.balance[:, contexts])
        candidates, component = self._components(contexts)
        score, stddev = self.summary(candidates)
        _, place = numbered(block.items.context.take(candidates))
        members = np.split(place.argsort(kind="stable"), np.bincount(place).cumsum()[:-1])
        pairs, gains = [], []
        for own, slope in zip(members, slopes.tolist(), strict=True):
            first, second = own[close_pairs(score[own])]
            are_apart = component[first] != component[second]
            variance = stddev[first] ** 2 + stddev[second] ** 2 + _VARIANCE_APART * are_apart
            pairs.append(candidates[np.array([first, second])])
            gains.append(information(score[first] - score[second], variance, slope))
        left, right = block.items.node[np.hstack(pairs)]
        is_open = is_among(left, items) | is_among(right, items)
        is_wanted = is_open & ~is_among(_keys(left, right), self._asked(answered))
        return Offers(left[is_wanted], right[is_wanted], np.concatenate(gains)[is_wanted])

    def _asked(self, answered: Ints) -> Ints:
        """Return the keys of the `answered` item nodes that are matchups with no prompt."""
        items = self.block.graph.items
        parts = items.ensure_parts()
        matchups = answered[parts.is_composite(answered)]
        return _keys(*parts.of(matchups[np.strings.endswith(items.name.take(matchups), MARK)]))


def _numbers(readings: Column[float]) -> Floats:
    return np.array(readings.values, float).take(readings.codes)[None]


def _keys(first: Ints, second: Ints) -> Ints:
    return pack(np.minimum(first, second), np.maximum(first, second))
