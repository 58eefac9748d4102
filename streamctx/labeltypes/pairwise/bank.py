"""The bank of contexts of comparisons, and their report."""

from collections.abc import Mapping

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints, get, pack
from streamctx.core.columns.grouping import distinct, is_among, numbered
from streamctx.core.columns.queue import Flags
from streamctx.core.composites import MARK
from streamctx.core.events import Column
from streamctx.inference.estimates import CARD_DECIMALS
from streamctx.inference.hierarchy.bank import HierarchyBank
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.membership import Encoded
from streamctx.inference.hierarchy.model import Model
from streamctx.inference.hierarchy.report import ItemSummary
from streamctx.inference.protocols import Fields, ItemLabels, Offers
from streamctx.inference.tally import Tally
from streamctx.labeltypes.base.codec import Unrestricted
from streamctx.labeltypes.pairwise.candidates import CandidateScores
from streamctx.labeltypes.pairwise.components import Groups
from streamctx.labeltypes.pairwise.constants import PAIRWISE
from streamctx.labeltypes.pairwise.likelihood import logistic
from streamctx.labeltypes.pairwise.model import STEEPEST_PROBABILITY, BradleyTerry, bias_of, effective_slope
from streamctx.labeltypes.pairwise.ranks import Ranks

_DECIMALS = 6
_RANK_DRIFT = 3.0  # so that cold candidates are ranked again once there are a quarter more
_VARIANCE_APART = 2.0  # of the difference between candidates that nothing connects: that of the prior


class PairwiseReport(CandidateScores):
    """Publishes candidates' scores and ranks, and offers the comparisons that would tell most."""

    chance = 0.5

    def __init__(self, block: Block, domains: Mapping[int, Unrestricted]) -> None:
        super().__init__(block, domains)
        self._groups = Groups(self)
        self._ranks = Ranks(self)
        self._unranked = block.contexts.attach(Flags())

    def encode(self, labels: ItemLabels) -> Encoded:
        is_swapped = np.zeros(len(labels.pair)) if labels.is_swapped is None else labels.is_swapped
        value, gold = _numbers(labels.readings), _numbers(labels.gold)
        return Encoded.in_one_cell(labels, np.array([value, 1 - 2 * is_swapped]), np.array([gold, 0 * gold]))

    def summarise(self, batch: Batch) -> ItemSummary:
        self._unranked.mark(batch.context)
        return super().summarise(batch)

    def drop(self, items: Ints) -> None:
        super().drop(items)
        self._unranked.mark(self.block.items.context.take(items))

    def refresh(self) -> None:
        """Also rank again the contexts in which a score has changed."""
        super().refresh()
        if len(contexts := self._unranked.drain()) and len(candidates := self.members.candidates(contexts)):
            self._ranks.update(candidates)

    def has_moved(self, items: Ints, threshold: float) -> Bools:
        return super().has_moved(items, threshold) | self._ranks.have_moved(self.item_rows(items), threshold)

    def mark_published(self, items: Ints) -> None:
        super().mark_published(items)
        self._ranks.mark_published(self.item_rows(items))

    def _side_biases(self, pairs: Ints) -> Floats:
        table, contexts = self.block.pairs.table[:, 0], self.block.pairs.context.take(pairs)
        return bias_of(get(table, pairs), get(self.block.contexts.balance, contexts))

    def describe_pairs(self, pairs: Ints) -> Fields:
        of_sides = {} if self.is_vote else {"side_bias": (self._side_biases(pairs).round(CARD_DECIMALS) + 0.0).tolist()}
        return super().describe_pairs(pairs) | of_sides

    def pair_tallies(self, pairs: Ints, *, checks_only: bool) -> Floats:
        tally = super().pair_tallies(pairs, checks_only=checks_only)
        tally[Tally.SIDED] = tally[Tally.SCORED] * (not self.is_vote)
        tally[Tally.SIDE_BIAS] = tally[Tally.SIDED] * self._side_biases(pairs)
        return tally

    def context_corrections(self, contexts: Ints) -> Floats:
        """Add the number of candidates, as far as any is cold and has a rank among fewer or more."""
        corrections, cold = super().context_corrections(contexts), self._ranks.cold_candidates(contexts)
        in_memory = np.bincount(
            self.block.items.context[self.members.candidates(contexts)], None, self.block.contexts.size
        )
        of_size = _RANK_DRIFT * np.log1p(in_memory[contexts] + cold)
        corrections[2] = np.where(cold > 0, of_size, self.block.contexts.cold_corrections[2, contexts])
        return corrections

    def distance(self, old: Floats, new: Floats) -> Floats:
        """Measure a change by what it can do to a chance of winning."""
        return STEEPEST_PROBABILITY * super().distance(old, new)

    def posteriors(self, items: Ints) -> Fields:
        score, stddev = (self.summary(self.item_rows(items)).round(_DECIMALS) + 0.0).tolist()
        return {"label": score, "stddev": stddev, "rank": self._ranks.of(self.item_rows(items))}

    def scores(self, items: Ints) -> Floats:
        scores: Floats = self.summary(self.item_rows(items))[0]
        return scores

    def doubt(self, items: Ints) -> Floats:
        """Return the standard deviation, which is 1 before any comparison."""
        stddev: Floats = self.summary(self.item_rows(items))[1]
        return stddev

    def is_sure(self, items: Ints, slack: Floats) -> Bools:
        return self.doubt(items) <= slack * self.stddev_limits(items)

    def _components(self, contexts: Ints) -> tuple[Ints, Ints]:
        """Return the candidates in memory of some contexts, in order of row, and a number for each one's component."""
        candidates, items = self.members.candidates(contexts), self.block.items_in(contexts)
        matchups = items[self.members.is_matchup(items)]
        return candidates, self._groups.components(candidates, self.members.candidates_of(matchups))

    def describe_contexts(self, contexts: Ints) -> Fields:
        candidates, component = self._components(contexts)
        one_of_each = candidates[np.unique(component, return_index=True)[1]]
        counts = np.bincount(self.block.items.context[one_of_each], minlength=self.block.contexts.size)[contexts]
        counts += self._groups.out_of_memory(contexts, candidates)
        return super().describe_contexts(contexts) | {"n_components": counts.tolist()}

    def count_cold(self, items: Ints, sign: int) -> None:
        """Also keep track of which candidates the cold matchups connect."""
        super().count_cold(items, sign)
        is_matchup = self.members.is_matchup(items)
        in_memory = self.members.candidates(distinct(self.block.items.context.take(items)))
        self._ranks.count_cold(items[~is_matchup], sign)
        self._unranked.mark(self.block.items.context.take(items[~is_matchup]))
        if sign > 0:
            self._groups.cool(items[~is_matchup], self.members.candidates_of(items[is_matchup]), in_memory)
        else:
            self._groups.wake(items[~is_matchup], in_memory)
            self._groups.release(in_memory[~self.has_cold_matchups(in_memory)])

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
            first, second = own[_close_pairs(score[own])]
            are_apart = component[first] != component[second]
            variance = stddev[first] ** 2 + stddev[second] ** 2 + _VARIANCE_APART * are_apart
            pairs.append(candidates[np.array([first, second])])
            gains.append(_information(score[first] - score[second], variance, slope))
        left, right = block.items.node[np.hstack(pairs)]
        is_open = is_among(left, items) | is_among(right, items)
        is_wanted = is_open & ~is_among(_keys(left, right), self._asked(answered))
        return Offers(left[is_wanted], right[is_wanted], np.concatenate(gains)[is_wanted])

    def _asked(self, answered: Ints) -> Ints:
        """Return the keys of the `answered` item nodes that are matchups with no prompt."""
        matchups = answered[self.members.parts.is_composite(answered)]
        has_no_prompt = np.strings.endswith(self.block.graph.items.name.take(matchups), MARK)
        return _keys(*self.members.parts.of(matchups[has_no_prompt]))


def _numbers(readings: Column[float]) -> Floats:
    return np.array(readings.values, float).take(readings.codes)


def _keys(first: Ints, second: Ints) -> Ints:
    return pack(np.minimum(first, second), np.maximum(first, second))


def _close_pairs(score: Floats) -> Ints:
    """Pair each candidate with those that follow it most closely in score: (2, n).

    >>> _close_pairs(np.array([0.0, 2.0, 1.0])).T.tolist()
    [[1, 2], [1, 0], [2, 0]]
    """
    count, order = len(score), np.argsort(-score, kind="stable")
    reach = count - 1 if count * (count - 1) <= 2 * PAIRWISE.most_offers else max(PAIRWISE.most_offers // count, 1)
    first = np.arange(count).repeat(reach)
    second = first + np.tile(np.arange(1, reach + 1), count)
    return order[np.array([first, second])[:, second < count]]


def _information(difference: Floats, variance: Floats, slope: float) -> Floats:
    """Return the nats that one comparison is expected to tell of a Gaussian difference of scores."""
    steepness = max(abs(slope), PAIRWISE.least_offer_slope)
    chance = logistic(steepness * difference / np.sqrt(1 + np.pi / 8 * steepness**2 * variance))
    return np.log1p(steepness**2 * chance * (1 - chance) * variance) / 2


class PairwiseBank(HierarchyBank[Unrestricted, PairwiseReport]):
    """Holds one block."""

    def model(self, domain: Unrestricted) -> Model:
        """Return the only model. Under the plain vote, all annotators count alike."""
        return BradleyTerry(weighs_annotators=self.settings.model != "vote", tolerance=self.settings.tolerance)

    def report(self, block: Block) -> PairwiseReport:
        return PairwiseReport(block, self.domains)


BANK = PairwiseBank
