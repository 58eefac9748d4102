"""Candidates' scores. A candidate is an item of the block with no labels, and its gold pins its score.

Each matchup adds terms to the sums of its two candidates, from which each one's *estimate* follows:

    estimate = (level + Σ (± gradient + damping · the score that the matchup read)) / (1 + Σ damping)

That is a damped Newton step, which stays valid however stale some terms are. Matchups read the score that a candidate
last passed on, and it passes on a new one only once that has drifted. So a label costs by how far its effects reach.
While a score keeps moving one way, it passes on more than its estimate, by momentum.

Only differences of scores can be known. A context's *level* is its mean score, which is taken off what is published;
or, if it has gold scores, their mean.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints, add, get, put
from streamctx.core.columns.queue import Flags, fair, within_budget
from streamctx.core.columns.table import Table, column
from streamctx.inference.hierarchy.agreement import AgreementReport
from streamctx.inference.hierarchy.block import Batch, Block, replace_terms
from streamctx.inference.hierarchy.constants import FIT
from streamctx.inference.hierarchy.report import ItemSummaries, ItemSummary
from streamctx.labeltypes.base.codec import Unrestricted
from streamctx.labeltypes.pairwise.constants import PAIRWISE
from streamctx.labeltypes.pairwise.members import Members
from streamctx.labeltypes.pairwise.model import BradleyTerry, Neighbours
from streamctx.labeltypes.pairwise.widening import Widening


class _Sums(NamedTuple):
    """A candidate's sums over its matchups."""

    weighted_score: Floats
    damping: Floats
    curvature: Floats


class _Items(Table):
    def __init__(self) -> None:
        self.terms = column(float, len(_Sums._fields) + 1)  # of a matchup: as `_Sums`, with a score for each candidate
        self.sums = column(float, len(_Sums._fields))  # this one and the rest are a candidate's
        self.passed_on = column(float, 2)  # score and variance
        self.velocity = column(np.float32)  # the last move of that score, or 0 once it has come to rest
        self.in_level = column(float, 4)  # its free score, 1 if it has one, its gold score, 1 if it has one
        self.cold_matchups = column(np.int32)
        self.cold_score = column(np.float32)  # what it passed on when those were last revised
        self.changed = self.attach(Flags(), "changed")  # whose estimate may have changed since it was last checked


class _Contexts(Table):
    def __init__(self) -> None:
        self.sums = column(float, 4)  # of `in_level`
        self.level = column(float)
        self.is_pinned = column(bool)
        self.changed = self.attach(Flags(), "changed")


class CandidateScores(AgreementReport[Unrestricted]):
    """The part of the report that fits scores. A candidate's summary is its score and standard deviation."""

    model: BradleyTerry

    def __init__(self, block: Block, domains: Mapping[int, Unrestricted]) -> None:
        super().__init__(block, domains, ItemSummaries(2, float, np.uint8))
        self.members = Members(block)
        self._widening = Widening(block, self.model, self.members, lambda candidates: self._estimates(candidates)[1])
        self._items = block.items.attach(_Items(), "scores")
        self._contexts = block.contexts.attach(_Contexts(), "scores")
        self._threshold = block.common.settings.tolerance  # in log odds, so a quarter of it in probability

    def placed(self, items: Ints) -> None:
        self.members.place(items)

    def _estimates(self, candidates: Ints) -> Floats:
        """Return scores and their variances: (2, n)."""
        items, sums = self.block.items, _Sums(*get(self._items.sums, candidates))
        score = (self._contexts.level.take(items.context.take(candidates)) + sums.weighted_score) / (1 + sums.damping)
        has_gold = items.has_gold.take(candidates)
        return np.array([np.where(has_gold, items.gold[0].take(candidates), score), ~has_gold / (1 + sums.curvature)])

    def refresh(self) -> None:
        """Compute the summaries of the candidates whose matchups have changed. A matchup has none."""
        self._collect()
        stale = self.block.items.stale.peek()
        self.block.items.stale.clear(stale[self.members.is_matchup(stale)])
        super().refresh()

    def summarise(self, batch: Batch) -> ItemSummary:
        score, variance = self._estimates(batch.rows)
        offset = self._contexts.level.take(batch.context) * ~self._contexts.is_pinned.take(batch.context)
        return ItemSummary(np.array([score - offset, np.sqrt(variance * self._widening.factors(batch.rows))]))

    def forget(self, items: Ints) -> None:
        """Take matchups out of the sums of their candidates."""
        matchups = items[self.members.is_matchup(items)]
        self._set_terms(matchups, np.zeros((len(self._items.terms), len(matchups))))

    def drop(self, items: Ints) -> None:
        """Take candidates out of their contexts' levels."""
        self._set_in_level(items, np.zeros((len(self._items.in_level), len(items))))
        self._items.changed.clear(items)
        self.block.items.recently_updated.clear(items)

    def filled(self, items: Ints) -> None:
        """Give new candidates their first scores, and matchups those of their candidates."""
        is_matchup = self.members.is_matchup(items)
        candidates = items[~is_matchup]
        is_new = ~get(self._items.in_level, candidates).any(axis=0)
        self._pass_on(candidates[is_new], self._estimates(candidates[is_new]))
        self._items.changed.mark(candidates)
        self._copy_to_matchups(items[is_matchup])

    def restart(self, contexts: Ints) -> None:
        """Forget contexts' scores, which may have been learned upside down from their first few annotators."""
        items = self.block.items_in(contexts)
        is_matchup = self.members.is_matchup(items)
        candidates, matchups = items[~is_matchup], items[is_matchup]
        self.forget(matchups)
        self._contexts.level[contexts] = 0
        self._items.velocity[candidates] = 0
        for _ in range(PAIRWISE.first_steps):
            self._pass_on(candidates, self._estimates(candidates))
            self._set_levels(contexts)
            self._copy_to_matchups(matchups)
            self._update_terms(matchups)
        self.block.items.stale.mark(candidates)

    def _copy_to_matchups(self, matchups: Ints) -> None:
        """Copy to matchups the scores that their candidates last passed on."""
        (first, second), variances = get(self._items.passed_on, self.members.candidates_of(matchups))
        put(self.block.items.neighbours, matchups, np.array(Neighbours(first, second, *variances)))

    def _update_terms(self, matchups: Ints) -> None:
        """Recompute what matchups add to their candidates' sums."""
        for batch in self.block.batches(matchups):
            evidence = self.block.evidence(batch)
            derivatives, read = self.model.derivatives(evidence), Neighbours(*evidence.neighbours)
            damping = PAIRWISE.score_damping * derivatives.damping
            weighted = damping * read.first + derivatives.gradient, damping * read.second - derivatives.gradient
            self._set_terms(batch.rows, np.array([*weighted, damping, derivatives.curvature]))

    def _set_terms(self, matchups: Ints, terms: Floats) -> None:
        self._add_terms(matchups, replace_terms(self._items.terms, matchups, terms))
        candidates = self.members.candidates_of(matchups).ravel()
        self._items.changed.mark(candidates)
        self.block.items.stale.mark(candidates)
        self._widening.due.mark(self.block.items.context.take(matchups))

    def _add_terms(self, matchups: Ints, terms: Floats) -> None:
        for side, candidates in enumerate(self.members.candidates_of(matchups)):
            add(self._items.sums, candidates, terms[[side, -2, -1]])

    def _pass_on(self, candidates: Ints, estimates: Floats) -> None:
        """Store the estimates that matchups are to read, and count them in their contexts' levels."""
        put(self._items.passed_on, candidates, estimates)
        has_gold, score = self.block.items.has_gold.take(candidates), estimates[0]
        self._set_in_level(candidates, np.array([score * ~has_gold, ~has_gold, score * has_gold, has_gold]))

    def _set_in_level(self, candidates: Ints, terms: Floats) -> None:
        contexts = self.block.items.context.take(candidates)
        add(self._contexts.sums, contexts, replace_terms(self._items.in_level, candidates, terms))
        self._contexts.changed.mark(contexts)
        self._widening.due.mark(contexts)

    def _levels(self, contexts: Ints) -> tuple[Floats, Bools]:
        """Return the levels that follow from contexts' sums, and whether gold scores pin each."""
        free_scores, free, gold_scores, pinned = get(self._contexts.sums, contexts)
        return np.where(pinned > 0, gold_scores / np.maximum(pinned, 1), free_scores / np.maximum(free, 1)), pinned > 0

    def _set_levels(self, contexts: Ints) -> None:
        self._contexts.level[contexts], self._contexts.is_pinned[contexts] = self._levels(contexts)

    def _collect(self) -> None:
        """Bring candidates' sums up to date with the matchups that have been updated."""
        items = self.block.items.recently_updated.drain()
        items = items[self.block.items.alive[items]]
        self._update_terms(items[self.members.is_matchup(items)])

    def advance(self, budget: int | None, *, fit_is_idle: bool) -> None:
        """Pass on the scores and levels that have drifted."""
        self._collect()
        block, changed = self.block, self._items.changed
        candidates = changed.drain()
        drift = np.abs(self._estimates(candidates) - get(self._items.passed_on, candidates)).max(axis=0)
        drift += block.items.has_gold.take(candidates) != self._items.in_level[-1].take(candidates)
        drifted = np.flatnonzero(drift > self._threshold)
        chosen = within_budget(
            drifted,
            budget,
            lambda at: self.members.parts.composites.count.take(block.items.node.take(candidates[at])),
            lambda at: fair(drift[at], block.items.context.take(candidates[at])),
        )
        changed.mark(np.setdiff1d(candidates[drifted], candidates[chosen], assume_unique=True))
        self._items.velocity[candidates[drift <= self._threshold]] = 0
        self._step(candidates[chosen])
        matchups = self.members.matchups_of(candidates[chosen])
        self._copy_to_matchups(matchups)
        block.items.residual[matchups] = drift.max(initial=0)
        block.items.waiting.mark(matchups)
        self._pass_on_levels()
        self._widening.advance(budget, busy=self._with_scores_to_pass_on())

    def _step(self, candidates: Ints) -> None:
        """Pass on estimates, and with each free score a part of its last move, if that was in the same direction."""
        estimates, former = self._estimates(candidates), self._items.passed_on[0].take(candidates)
        velocity = self._items.velocity.take(candidates) * ~self.block.items.has_gold.take(candidates)
        estimates[0] += PAIRWISE.score_momentum * velocity * (velocity * (estimates[0] - former) > 0)
        self._items.velocity[candidates] = estimates[0] - former
        self._pass_on(candidates, estimates)

    def _pass_on_levels(self) -> None:
        table = self._contexts
        contexts = table.changed.drain()
        contexts = contexts[self.block.contexts.alive[contexts]]
        level, is_pinned = self._levels(contexts)
        has_drifted = np.abs(level - table.level[contexts]) > self._threshold
        contexts = contexts[has_drifted | (is_pinned != table.is_pinned[contexts])]
        self._set_levels(contexts)
        candidates = self.members.candidates(contexts)
        self._items.changed.mark(candidates)
        self.block.items.stale.mark(candidates)

    def unfinished(self) -> Ints:
        return np.append(self._with_scores_to_pass_on(), self._widening.due.peek())

    def _with_scores_to_pass_on(self) -> Ints:
        items = np.concatenate([self.block.items.recently_updated.peek(), self._items.changed.peek()])
        return np.concatenate([self.block.items.context[items], self._contexts.changed.peek()])

    def count_cold(self, items: Ints, sign: int) -> None:
        """Count each candidate's cold matchups, and give a woken matchup its candidates' present scores."""
        is_matchup = self.members.is_matchup(items)
        candidates = self.members.candidates_of(items[is_matchup]).ravel()
        if sign > 0:
            first = candidates[self._items.cold_matchups.take(candidates) == 0]
            self._items.cold_score[first] = self._items.passed_on[0].take(first)
        else:
            self._copy_to_matchups(items[is_matchup])
            self._items.changed.mark(items[~is_matchup])
        add(self._items.cold_matchups, candidates, np.full(len(candidates), sign))

    def has_cold_matchups(self, candidates: Ints) -> Bools:
        return self._items.cold_matchups.take(candidates) > 0

    def context_corrections(self, contexts: Ints) -> Floats:
        """Add the level, which is taken off every score."""
        corrections = super().context_corrections(contexts)
        corrections[1] = self._contexts.level.take(contexts)
        return corrections

    def review_cold(self) -> None:
        """Mark the candidates whose scores have moved far from those that their cold matchups read."""
        items, table = self.block.items, self._items
        candidates = np.flatnonzero((table.cold_matchups[: items.size] > 0) & items.alive[: items.size])
        moved = candidates[np.abs(table.passed_on[0, candidates] - table.cold_score[candidates]) > FIT.cold_drift]
        table.cold_score[moved] = table.passed_on[0, moved]
        self.block.common.updated.cold_of_parts.mark(items.node[moved])
