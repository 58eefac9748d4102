"""Annotators' scorecards: making them, and telling which have changed."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Floats, Ints, mixed, totals
from streamctx.core.columns.grouping import distinct, is_among
from streamctx.core.events import partition_of
from streamctx.core.messages import AnnotatorCard, AnnotatorFlag
from streamctx.core.times import iso_time
from streamctx.engine.cards import verdicts
from streamctx.engine.cards.change_points import RECENT
from streamctx.engine.cards.change_tracker import CardChangeTracker
from streamctx.engine.cards.tallies import Tallies
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.fields import set_fields
from streamctx.inference.estimates import CARD_DECIMALS, beta_estimates, share_estimates
from streamctx.inference.tally import Tally
from streamctx.store.graph import GOLD, NO_CONTEXT

_COUNTS = [Tally.LABELS, Tally.SKIPS, Tally.ON_GOLD, Tally.GOLD_RIGHT]  # a card is published again when one changes
_NO_LABELS, _LEAST_COUNT = 1e-6, 0.5
_ANNOTATORS_A_LOOK = 10  # and as many pairs, that are examined for a fall in accuracy
_LOOKS = 8  # most waiting cards have not moved, so `changed` looks at this many times as many as it can return


class Subjects(NamedTuple):
    """Whom some cards are about: annotators over all contexts or, if `pairs` are given, each in one."""

    annotators: Ints
    pairs: Ints | None = None

    def take(self, at: Ints | Bools | slice) -> "Subjects":
        """Select some."""
        return Subjects(self.annotators[at], None if self.pairs is None else self.pairs[at])


class Scorecards:
    """Describes annotators."""

    def __init__(self, fit: Fit) -> None:
        self.tallies = Tallies(fit)
        self._fit = fit
        self._graph = fit.graph
        self._shown_pairs = fit.graph.pairs.attach(CardChangeTracker(measures=4))
        self._shown_annotators = fit.graph.annotators.attach(CardChangeTracker(measures=4))
        self._copies_are_due = False
        self._yet_to_be_examined = NO_ROWS  # for copies
        self._may_have_fallen = NO_ROWS

    def of_pairs(self, pairs: Ints) -> Subjects:
        """Return the subjects of pairs' cards."""
        return Subjects(self._graph.pairs.annotator[pairs], pairs)

    def look_for_copies(self, wanted: Ints = NO_ROWS) -> None:
        """Bring the `duplicate` flags of the `wanted` annotators up to date, and those of a few more."""
        copies = [bank.find_copies(wanted) for bank in self._fit.banks.values()]
        found, due, self._yet_to_be_examined = map(np.concatenate, zip(*copies, strict=True))
        self._copies_are_due = bool(len(due))
        has_copy = self.tallies.annotators.has_copy
        changed = np.setxor1d(np.flatnonzero(has_copy), found)
        has_copy[changed] ^= True
        self._fit.updated.pairs.mark(self._graph.pairs.of_annotator.members(changed))

    def bring_up_to_date(self, annotators: Ints) -> None:
        """Do for some annotators what is otherwise done a few at a time."""
        self.look_for_copies(annotators)
        self.tallies.recency.examine(distinct(annotators))

    def look_for_falls(self) -> None:
        """Bring the recent accuracy of a few annotators up to date, of those whose cards may have changed."""
        touched = self._graph.pairs.annotator.take(self._shown_pairs.peek())
        due = distinct(np.concatenate([touched, self._may_have_fallen]))
        self._may_have_fallen = self.tallies.recency.examine(due, _ANNOTATORS_A_LOOK)

    def cards(self, subjects: Subjects, time: str) -> list[AnnotatorCard]:
        """Return the subjects' cards."""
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

        def fill(at: Ints, fields: dict[str, list[object]]) -> None:
            set_fields([cards[place] for place in at.tolist()], fields)

        for flag, flagged in self._flags(subjects, tally).items():
            for place in np.flatnonzero(flagged):
                cards[place].flags += (flag,)
        if len(tested := np.flatnonzero(tally[Tally.GOLD_GRADED])):
            fill(
                tested, {"gold_accuracy": [*share_estimates(*tally[[Tally.GOLD_RIGHT, Tally.GOLD_GRADED]][:, tested])]}
            )
        resampled = np.flatnonzero(tally[Tally.RESAMPLED].round())
        fill(resampled, {"consistency": verdicts.consistency(tally[:, resampled]).round(CARD_DECIMALS).tolist()})
        if subjects.pairs is not None:
            for report, at in self._fit.reports(contexts):
                fill(at, report.annotators(subjects.pairs[at]))
        elif len(graded := np.flatnonzero(tally[Tally.GRADED])):
            fill(graded, {"accuracy": [*beta_estimates(*verdicts.overall_beta(tally[:, graded]))]})
        self._add_recency(cards, tally)
        return cards

    @staticmethod
    def _add_recency(cards: list[AnnotatorCard], tally: Floats) -> None:
        right, wrong = tally[[Tally.RECENT_RIGHT, Tally.RECENT_WRONG]]
        is_known, is_all = right + wrong > _NO_LABELS, tally[Tally.LABELS] <= RECENT
        for place in np.flatnonzero(is_known & is_all).tolist():
            cards[place].recent_accuracy = cards[place].accuracy
        if len(at := np.flatnonzero(is_known & ~is_all)):
            estimates = beta_estimates(*np.maximum([right[at], wrong[at]], _LEAST_COUNT))
            set_fields([cards[place] for place in at.tolist()], {"recent_accuracy": [*estimates]})
        for place in np.flatnonzero(verdicts.flags(tally)["drifted"]).tolist():
            cards[place].drifted_since = iso_time(
                round(tally[Tally.DRIFTED_SINCE, place] / tally[Tally.DRIFTED, place])
            )

    def _tally(self, subjects: Subjects) -> Floats:
        if subjects.pairs is None:
            return self.tallies.overall(subjects.annotators)
        return self.tallies.of_pairs(subjects.pairs)

    def _contexts(self, subjects: Subjects) -> Ints:
        if subjects.pairs is None:
            return np.full(len(subjects.annotators), NO_CONTEXT)
        return self._graph.pairs.context[subjects.pairs]

    def trust(self, subjects: Subjects) -> Floats:
        """Return the trust on the subjects' cards."""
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
        """Rule out, quickly, those of whom too little is known for any flag."""
        annotators, table = subjects.annotators, self.tallies.annotators
        has_copy = table.has_copy.take(annotators) | (table.elsewhere[Tally.DUPLICATE].take(annotators) > 0)
        is_excluded = self._fit.labels.exclusions.excludes(self._contexts(subjects), annotators)
        may_be: Bools = (self.labels(subjects) >= verdicts.FEWEST_TO_FLAG) | has_copy | is_excluded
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
        self._shown_pairs.mark(pairs)
        self._shown_annotators.mark(self._graph.pairs.annotator.take(pairs))
        self._shown_annotators.mark(annotators[annotators != GOLD])

    def changed(self, limit: int, owned: Collection[int], time: str) -> list[AnnotatorCard]:
        """Return at most `limit` cards that have moved since they were last returned, overall ones first."""
        graph, waiting = self._graph, self._shown_annotators.peek()
        is_foreign = [partition_of(name, graph.partitions) not in owned for name in graph.annotators.names.at(waiting)]
        self._shown_annotators.clear(waiting[is_foreign])
        cards: list[AnnotatorCard] = []
        for shown, subjects_of in ((self._shown_annotators, Subjects), (self._shown_pairs, self.of_pairs)):
            for _ in range(_LOOKS):
                nodes = shown.next(limit - len(cards))
                nodes = nodes[~is_among(subjects_of(nodes).annotators, self._yet_to_be_examined)]
                if not len(nodes):
                    break
                moved = shown.moved(nodes, *self._summary(subjects_of(nodes)))
                cards += self.cards(subjects_of(moved), time) if len(moved) else []
        return cards

    def _summary(self, subjects: Subjects) -> tuple[Ints, Floats]:
        """Return what `CardChangeTracker` compares."""
        tally = self._tally(subjects)
        exact = mixed(*tally[_COUNTS].round(), *self._flags(subjects, tally).values())
        right, wrong = verdicts.overall_beta(tally)
        recent = tally[Tally.RECENT_RIGHT] / np.maximum(tally[Tally.RECENT_RIGHT] + tally[Tally.RECENT_WRONG], 1)
        return exact, np.array([self.trust(subjects), right / (right + wrong), recent, verdicts.consistency(tally)])

    @property
    def waiting(self) -> bool:
        """Whether `changed` has left cards to look at."""
        return bool(self._shown_annotators or self._shown_pairs or self._copies_are_due or len(self._may_have_fallen))
