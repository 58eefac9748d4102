"""Make annotators' cards, and tell which have changed."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Floats, Ints, mixed, totals
from streamctx.core.columns.grouping import distinct, is_among
from streamctx.core.events import partition_of
from streamctx.core.messages import AnnotatorCard, AnnotatorFlag
from streamctx.core.times import iso_time
from streamctx.engine.cards import verdicts
from streamctx.engine.cards.change_points import TUNED
from streamctx.engine.cards.change_tracker import CardChangeTracker
from streamctx.engine.cards.tallies import Tallies
from streamctx.engine.clock import Clock
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.fields import set_fields
from streamctx.inference.estimates import CARD_DECIMALS, accuracy_estimates, share_estimates
from streamctx.inference.protocols import Copies
from streamctx.inference.tally import Tally
from streamctx.store.contexts import NO_CONTEXT
from streamctx.store.graph import GOLD

_COUNTS = [Tally.LABELS, Tally.SKIPS, Tally.ON_GOLD, Tally.GOLD_RIGHT]  # a card is published again when one changes
_NO_LABELS, _LEAST_COUNT = 1e-6, 0.5
_LOOKS = 8  # most waiting cards have not moved, so `changed` looks at this many times as many as it can return


class Subjects(NamedTuple):
    """Whom some cards are about: annotators over all contexts or, if `pairs` are given, each in one."""

    annotators: Ints
    pairs: Ints | None = None

    def take(self, at: Ints | Bools | slice) -> "Subjects":
        return Subjects(self.annotators[at], None if self.pairs is None else self.pairs[at])


class Scorecards:
    """Makes the cards of annotators, overall or in a context."""

    def __init__(self, fit: Fit, tallies: Tallies, clock: Clock) -> None:
        self._fit, self._graph = fit, fit.graph
        self.tallies, self._clock = tallies, clock
        self._changed_pairs = fit.graph.pairs.attach(CardChangeTracker(measures=4))
        self._changed_annotators = fit.graph.annotators.attach(CardChangeTracker(measures=4))
        self._copies_are_due = False
        self._unsearched = NO_ROWS  # annotators whose cards wait for a first search for their copies
        self._stale_recency = NO_ROWS  # annotators who wait for a search for a change point
        fit.graph.annotators.on_keep(self._follow_annotators)

    def _follow_annotators(self, renumbered: Ints) -> None:
        unsearched, stale = renumbered.take(self._unsearched), renumbered.take(self._stale_recency)
        self._unsearched, self._stale_recency = unsearched[unsearched >= 0], stale[stale >= 0]

    def of_pairs(self, pairs: Ints) -> Subjects:
        return Subjects(self._graph.pairs.annotator[pairs], pairs)

    def look_for_copies(self, wanted: Ints = NO_ROWS) -> None:
        """Bring the `duplicate` flags of the `wanted` annotators up to date, and those of a few more."""
        copies = [bank.find_copies(wanted) for bank in self._fit.banks.values()]
        found, group, due, self._unsearched = map(np.concatenate, zip(Copies(), *copies, strict=True))
        self._copies_are_due = bool(len(due))
        changed = self.tallies.partners.replace(found, group)
        self._fit.updated.pairs.mark(self._graph.pairs.of_annotator.members(changed))

    def bring_up_to_date(self, annotators: Ints) -> None:
        """Update some annotators' `duplicate` flags and recent accuracy now, without waiting for their turn."""
        self.look_for_copies(annotators)
        self.tallies.recency.update(distinct(annotators))

    def learn_from_leaving(self, items: Ints) -> None:
        """Take what `duplicate` flags and recent accuracy need from some items, which are about to leave memory."""
        rows = self._fit.labels.of_item.members(items)
        self.look_for_copies(distinct(self._fit.annotators_of(rows)))
        self.tallies.recency.add_to_histories(rows)

    def update_recency(self) -> None:
        """Update the recent accuracy of a few of the annotators whose cards may have changed."""
        touched = self._graph.pairs.annotator.take(self._changed_pairs.peek())
        due = distinct(np.concatenate([touched, self._stale_recency]))
        self._stale_recency = self.tallies.recency.update(due, only_a_few=True)

    def cards(self, subjects: Subjects) -> list[AnnotatorCard]:
        time = self._clock.iso()
        graph, tally, contexts = self._graph, self._tally(subjects), self._contexts(subjects)
        counts = tally[[Tally.LABELS, Tally.SKIPS, Tally.ON_GOLD]].round().astype(int).tolist()
        names = graph.annotators.names.at(subjects.annotators), graph.contexts.names.at(contexts)
        cards = [
            AnnotatorCard(
                annotator=annotator,
                context=context or None,
                trust=trust,
                n_labels=labels,
                n_skips=skips,
                n_gold=on_gold,
                flags=(),
                time=time,
            )
            for annotator, context, trust, labels, skips, on_gold in zip(
                *names, self.trust(subjects).tolist(), *counts, strict=True
            )
        ]

        def fill(at: Ints, **fields: Sequence[Any]) -> None:
            set_fields([cards[place] for place in at.tolist()], fields)

        for flag, flagged in self._flags(subjects, tally).items():
            for place in np.flatnonzero(flagged):
                cards[place].flags += (flag,)
        if len(copies := np.flatnonzero(tally[Tally.DUPLICATE] > 0)):
            partners = self.tallies.partners.names(subjects.annotators[copies])
            fill(copies, duplicate_of=[names or None for names in partners])
        if len(tested := np.flatnonzero(tally[Tally.GOLD_SCORED])):
            fill(tested, gold_accuracy=[*share_estimates(*tally[[Tally.GOLD_RIGHT, Tally.GOLD_SCORED]][:, tested])])
        resampled = np.flatnonzero(tally[Tally.RESAMPLED].round())
        fill(resampled, consistency=verdicts.consistency(tally[:, resampled]).round(CARD_DECIMALS).tolist())
        if subjects.pairs is not None:
            for report, at in self._fit.reports(contexts):
                fill(at, **report.annotators(subjects.pairs[at]))
        elif len(scored := np.flatnonzero(tally[Tally.SCORED])):
            sided = np.flatnonzero(tally[Tally.SIDED] > _NO_LABELS)
            side_bias = tally[Tally.SIDE_BIAS, sided] / tally[Tally.SIDED, sided]
            fill(sided, side_bias=(side_bias.round(CARD_DECIMALS) + 0.0).tolist())
            right, wrong = verdicts.overall_beta(tally[:, scored])
            fill(scored, accuracy=accuracy_estimates(right, wrong, verdicts.mean_doubt(tally[:, scored])))
        self._add_recency(cards, tally)
        return cards

    @staticmethod
    def _add_recency(cards: list[AnnotatorCard], tally: Floats) -> None:
        right, wrong = tally[[Tally.RECENT_RIGHT, Tally.RECENT_WRONG]]
        is_known, is_all = right + wrong > _NO_LABELS, tally[Tally.LABELS] <= TUNED.recent
        for place in np.flatnonzero(is_known & is_all).tolist():
            cards[place].recent_accuracy = cards[place].accuracy
        if len(at := np.flatnonzero(is_known & ~is_all)):
            right, wrong = np.maximum([right[at], wrong[at]], _LEAST_COUNT)
            estimates = accuracy_estimates(right, wrong, verdicts.mean_doubt(tally[:, at]))
            set_fields([cards[place] for place in at.tolist()], {"recent_accuracy": [*estimates]})
        for place in np.flatnonzero(verdicts.flags(tally)["drifted"]).tolist():
            mean_time = tally[Tally.DRIFTED_SINCE, place] / tally[Tally.DRIFTED, place]
            cards[place].drifted_since = iso_time(round(mean_time))

    def _tally(self, subjects: Subjects) -> Floats:
        if subjects.pairs is None:
            return self.tallies.overall(subjects.annotators)
        return self.tallies.of_pairs(subjects.pairs)

    def _contexts(self, subjects: Subjects) -> Ints:
        if subjects.pairs is None:
            return np.full(len(subjects.annotators), NO_CONTEXT)
        return self._graph.pairs.context[subjects.pairs]

    def trust(self, subjects: Subjects) -> Floats:
        return self.tallies.trust(subjects.annotators).round(CARD_DECIMALS)

    def labels(self, subjects: Subjects) -> Floats:
        """Return the subjects' counts of labels, more quickly than their whole tallies."""
        here = self.tallies.labels_of_pairs()
        if subjects.pairs is not None:
            return here.take(subjects.pairs)
        overall = totals(here, self._graph.pairs.annotator[: len(here)], self._graph.annotators.size)
        labels: Floats = (overall + self.tallies.annotators.elsewhere[Tally.LABELS, : len(overall)]).round()
        return labels.take(subjects.annotators)

    def may_be_flagged(self, subjects: Subjects) -> Bools:
        """Tell cheaply which subjects could have a flag, without working out their tallies."""
        annotators = subjects.annotators
        has_copy = self.tallies.have_copies(annotators)
        is_excluded = self._fit.labels.exclusions.excludes(self._contexts(subjects), annotators)
        may_be: Bools = (self.labels(subjects) >= verdicts.TUNED.min_labels) | has_copy | is_excluded
        return may_be

    def flags(self, subjects: Subjects) -> dict[AnnotatorFlag, Bools]:
        """Tell who has each flag."""
        at = np.flatnonzero(self.may_be_flagged(subjects))
        some, flags = subjects.take(at), {}
        for flag, flagged in self._flags(some, self._tally(some)).items():
            flags[flag] = np.zeros(len(subjects.annotators), bool)
            flags[flag][at] = flagged
        return flags

    def _flags(self, subjects: Subjects, tally: Floats) -> dict[AnnotatorFlag, Bools]:
        excluded = self._fit.labels.exclusions.excludes(self._contexts(subjects), subjects.annotators)
        return verdicts.flags(tally) | {"excluded": excluded}

    def touch(self, pairs: Ints, annotators: Ints) -> None:
        """Note cards that may have changed."""
        pairs = pairs[self._graph.pairs.annotator.take(pairs) != GOLD]
        self._changed_pairs.mark(pairs)
        self._changed_annotators.mark(self._graph.pairs.annotator.take(pairs))
        self._changed_annotators.mark(annotators[annotators != GOLD])

    def changed(self, limit: int, owned: Collection[int]) -> list[AnnotatorCard]:
        """Return at most `limit` cards that have moved since they were last returned, overall ones first."""
        graph, waiting = self._graph, self._changed_annotators.peek()
        is_foreign = [partition_of(name, graph.partitions) not in owned for name in graph.annotators.names.at(waiting)]
        self._changed_annotators.clear(waiting[is_foreign])
        cards: list[AnnotatorCard] = []
        for tracker, subjects_of in ((self._changed_annotators, Subjects), (self._changed_pairs, self.of_pairs)):
            for _ in range(_LOOKS):
                nodes = tracker.next(limit - len(cards))
                nodes = nodes[~is_among(subjects_of(nodes).annotators, self._unsearched)]
                if not len(nodes):
                    break
                moved = tracker.moved(nodes, *self._summary(subjects_of(nodes)))
                cards += self.cards(subjects_of(moved)) if len(moved) else []
        return cards

    def _summary(self, subjects: Subjects) -> tuple[Ints, Floats]:
        """Return a digest of the subjects' counts and flags, and the measures that `CardChangeTracker` compares."""
        tally = self._tally(subjects)
        partners = self.tallies.partners.digests(subjects.annotators, tally[Tally.DUPLICATE] > 0)
        exact = mixed(*tally[_COUNTS].round(), *self._flags(subjects, tally).values(), partners)
        return exact, np.vstack([self.trust(subjects), verdicts.measures(tally)])

    @property
    def waiting(self) -> bool:
        """Whether `changed` has left cards to look at."""
        return bool(self._changed_annotators or self._changed_pairs or self._copies_are_due or len(self._stale_recency))
