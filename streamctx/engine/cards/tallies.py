"""Work out annotators' tallies: in each of their contexts, and over all contexts on all instances."""

from functools import partial

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Floats, Ints, get, totals
from streamctx.core.columns.grouping import is_among, numbered
from streamctx.core.columns.table import Table, column
from streamctx.engine.cards import verdicts
from streamctx.engine.cards.copies import Partners
from streamctx.engine.cards.recency import RECENCY_ROWS, Recency
from streamctx.engine.fit.excluded import Excluded, ExcludedLabels
from streamctx.engine.fit.fit import Fit
from streamctx.engine.fit.readings import Outcome
from streamctx.inference.tally import Tally
from streamctx.store.cold import Mark
from streamctx.store.graph import GOLD

_NO_EVIDENCE = 1e-9  # added both for and against an annotator, so that no evidence gives 0.5


class _Annotators(Table):
    def __init__(self) -> None:
        self.elsewhere = column(float, len(Tally))


class Tallies:
    """Works out tallies when they are asked for, at a cost in proportion to the pairs concerned."""

    def __init__(self, fit: Fit, excluded: ExcludedLabels) -> None:
        self.annotators = fit.graph.annotators.attach(_Annotators())
        self.partners = Partners(fit.graph)
        self.recency = Recency(fit, partial(self.of_pairs, checks_only=True))
        self._fit, self._graph = fit, fit.graph
        self._excluded = excluded
        self._elsewhere: dict[int, tuple[Ints, Floats]] = {}  # by partition: annotators and their tallies
        fit.graph.annotators.on_keep(self._follow_annotators)

    def _follow_annotators(self, renumbered: Ints) -> None:
        for partition, (annotators, tally) in self._elsewhere.items():
            is_kept = renumbered.take(annotators) >= 0
            self._elsewhere[partition] = renumbered.take(annotators[is_kept]), tally[:, is_kept]

    def of_pairs(self, pairs: Ints, *, checks_only: bool = False) -> Floats:
        """Return pairs' tallies. `DUPLICATE` is the annotator's own, and is the same in all of their pairs."""
        fit = self._fit
        fit.refresh_cards()
        tally = np.zeros((len(Tally), len(pairs)))
        for report, at in fit.reports(self._graph.pairs.context.take(pairs)):
            tally[:, at] = report.tallies(pairs[at], checks_only=checks_only)
        standing = get(fit.pairs.standing, pairs)
        tally[Tally.LABELS] = standing[Outcome.READABLE] + standing[Outcome.PREDICTION]
        tally[Tally.SKIPS] = standing[Outcome.SKIP]
        tally[[Tally.RESAMPLED, Tally.CONSISTENT]] = fit.consistency.of_pairs(pairs)
        excluded = np.flatnonzero(fit.labels.exclusions.of_pair.take(pairs))
        if len(excluded) and not checks_only:
            tally[:, excluded] += self._of_excluded(pairs[excluded])
        tally[Tally.DUPLICATE] = self.partners.have_any_here(self._graph.pairs.annotator.take(pairs))
        if not checks_only:
            tally[RECENCY_ROWS] = self.recency.of_pairs(pairs, tally)
        return tally

    def _with_recency(self, annotators: Ints, tally: Floats, share: Floats | float = 1) -> Floats:
        """Add each annotator's recency over all contexts here to a tally of that `share` of their pairs."""
        right, wrong, drifted, since = self.recency.of_annotators(annotators)
        is_found = right + wrong > 0
        tally[Tally.RECENT_RIGHT, is_found] = (right * share)[is_found]
        tally[Tally.RECENT_WRONG, is_found] = (wrong * share)[is_found]
        tally[Tally.DRIFTED] += drifted
        tally[Tally.DRIFTED_SINCE] += since
        return tally

    def have_copies(self, annotators: Ints) -> Bools:
        """Tell which annotators have a near-copy on any instance."""
        is_elsewhere: Bools = self.annotators.elsewhere[Tally.DUPLICATE].take(annotators) > 0
        return self.partners.have_any_here(annotators) | is_elsewhere

    def labels_of_pairs(self) -> Floats:
        """Return the row `LABELS` of every pair."""
        labels: Floats = self._fit.pairs.standing[Outcome.READABLE :, : self._graph.pairs.size].sum(axis=0, dtype=float)
        if len(excluded := np.flatnonzero(self._fit.labels.exclusions.of_pair[: len(labels)])):
            labels[excluded] += self._of_excluded(excluded)[Tally.LABELS]
        return labels

    def overall(self, annotators: Ints, *, checks_only: bool = False) -> Floats:
        """Return annotators' tallies over all contexts."""
        pairs, owner = self._graph.pairs.of_annotator.grouped(annotators)
        here = totals(self.of_pairs(pairs, checks_only=checks_only), owner, len(annotators))
        here = here if checks_only else self._with_recency(annotators, here)
        return here + get(self.annotators.elsewhere, annotators)

    def in_contexts(self, contexts: Ints) -> tuple[Ints, Floats]:
        """Return the annotators of some contexts, in order, and their tallies there."""
        pairs = self._graph.pairs.of_context.members(contexts)
        pairs = pairs[self._graph.pairs.annotator[pairs] != GOLD]
        annotators, owner = numbered(self._graph.pairs.annotator[pairs])
        share = np.bincount(owner, minlength=len(annotators)) / self._graph.pairs.of_annotator.count.take(annotators)
        return annotators, self._with_recency(annotators, totals(self.of_pairs(pairs), owner, len(annotators)), share)

    def replace_elsewhere(self, partition: int, annotators: Ints, tally: Floats) -> None:
        """Replace some annotators' tallies in a partition that is held elsewhere."""
        former, former_tally = self._elsewhere.get(partition, (NO_ROWS, np.zeros((len(Tally), 0))))
        is_replaced = is_among(former, annotators)
        self.annotators.elsewhere[:, former[is_replaced]] -= former_tally[:, is_replaced]
        self.annotators.elsewhere[:, annotators] += tally
        tallies = np.hstack([former_tally[:, ~is_replaced], tally])
        self._elsewhere[partition] = np.append(former[~is_replaced], annotators), tallies

    def forget_elsewhere(self, partition: int) -> None:
        """Stop counting the tallies of a partition."""
        self.partners.replace_elsewhere(partition, {})
        if partition in self._elsewhere:
            annotators, tally = self._elsewhere.pop(partition)
            self.annotators.elsewhere[:, annotators] -= tally

    def trust(self, annotators: Ints) -> Floats:
        """Return annotators' trust as one number from 0 to 1; 0.5 where nothing is known."""
        prior = np.full((2, len(annotators)), _NO_EVIDENCE)
        in_favour, against = sum((get(bank.trust(), annotators) for bank in self._fit.banks.values()), prior)
        trust: Floats = in_favour / (in_favour + against)
        if self._fit.settings.model == "robust" and len(tested := np.flatnonzero(self._have_met_gold(annotators))):
            different, place = numbered(annotators[tested])
            trust[tested] = verdicts.tested_trust(trust[tested], get(self.overall(different, checks_only=True), place))
        return trust

    def _have_met_gold(self, annotators: Ints) -> Bools:
        fit = self._fit
        have_met: Bools = self.annotators.elsewhere[Tally.GOLD_SCORED].take(annotators) > 0
        gold_pairs = self._graph.pairs.of_annotator.members(np.array([GOLD]))
        if fit.pairs.standing[Outcome.READABLE, gold_pairs].any():
            rows = fit.labels.of_item.members(np.flatnonzero(fit.items.has_gold[: fit.items.size]))
            have_met |= self._graph.annotators.among(fit.annotators_of(rows)).take(annotators)
            have_met |= fit.cold.with_mark(Mark.HAS_GOLD).any()  # who has met that is known only from their tallies
        return have_met

    def _of_excluded(self, pairs: Ints) -> Floats:
        """Count the excluded labels of some pairs, which no bank holds, and how they compare with gold."""
        counts, tally = self._excluded.of_pairs(pairs), np.zeros((len(Tally), len(pairs)))
        for row, counted in (
            (Tally.SKIPS, Excluded.SKIP),
            (Tally.LABELS, Excluded.READABLE),
            (Tally.ON_GOLD, Excluded.ON_GOLD),
            (Tally.GOLD_SCORED, Excluded.SCORED),
            (Tally.GOLD_RIGHT, Excluded.RIGHT),
            (Tally.GOLD_CHANCE, Excluded.RIGHT),  # so that these labels clear nobody
        ):
            tally[row] = counts[counted]
        return tally
