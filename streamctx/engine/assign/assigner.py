"""Suggest items to annotators, lease them, and draw audits.

An unanswered lease counts toward its item's annotator limit and lowers the item's priority.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Ints, highest_first
from streamctx.core.columns.grouping import is_among
from streamctx.core.composites import MARK
from streamctx.core.events import Column, Events, Kind
from streamctx.core.id_keys import id_key
from streamctx.core.messages import AuditItem, Suggestion
from streamctx.engine.assign.audits import AuditDraw
from streamctx.engine.assign.cold_work import ColdWork
from streamctx.engine.assign.offers import BIT, AnnotatorOffers, open_to
from streamctx.engine.assign.qualification import Trial, trials
from streamctx.engine.cards.scorecards import Scorecards
from streamctx.engine.clock import Clock
from streamctx.engine.cold.waking import Waker
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish import questions
from streamctx.engine.status.decisions import annotator_ranges
from streamctx.engine.status.publication_table import PublicationTable
from streamctx.inference.protocols import Offers
from streamctx.store.archive import Archive
from streamctx.store.cold import Mark

_DECIMALS = 6


@dataclass(frozen=True)
class _Constants:
    """All are set by judgement."""

    lease_discount: float = 0.4  # multiplies an item's gain for each lease. Higher: annotators crowd onto fewer items.
    shortlist: int = 20  # offers ranked for each one wanted, as composites share parts. Higher: fuller, slower answers.
    woken: int = 4  # cold items that are woken for each one wanted. Higher: better choices, and more churn.
    attempts: int = 4  # at choosing composites that are not cold. Higher: fewer are asked twice, in slower answers.


_TUNED = _Constants()


class Assigner:
    """Chooses the items to be labelled next. `apply` applies the leases that it makes."""

    def __init__(
        self,
        fit: Fit,
        table: PublicationTable,
        scorecards: Scorecards,
        archive: Archive,
        waker: Waker,
        apply: Callable[[Events], None],
        clock: Clock,
        rng: "np.random.Generator | None",
    ) -> None:
        self._fit, self._graph, self._table = fit, fit.graph, table
        self._scorecards = scorecards
        self._archive, self._waker, self._cold = archive, waker, ColdWork(fit, archive, waker)
        self._apply, self._clock, self._given_rng = apply, clock, rng

    @cached_property
    def _rng(self) -> "np.random.Generator":
        return self._given_rng or np.random.default_rng()  # slow to import, and a fit does not need it

    def suggest(self, annotator: str, *, context: str | None = None, limit: int = 10) -> list[Suggestion]:
        """Return the open items, or pairs of them, on which an annotator's label is expected to tell most."""
        self._wake_work(annotator, context, limit)
        for _ in range(_TUNED.attempts):
            offers = AnnotatorOffers(self._fit, self._table, annotator, context).find(shuffled=True)  # none is reserved
            if not self._wake_composites(best := offers.take(highest_first(offers.gain, limit))):
                break
        return self._suggestions(best, annotator, context)

    def _wake_work(self, annotator: str, context: str | None, limit: int, within: Sequence[str] | None = None) -> None:
        """Wake an annotator, and the cold items that could be among the best for them."""
        if self._archive:
            self._graph.items.now = now = self._clock.microseconds()
            self._waker.annotators([annotator])
            contexts = open_to(self._fit, annotator, context, within)
            self._cold.wake_open(annotator, contexts, _TUNED.woken * limit, now, self._rng)

    def _wake_composites(self, offers: Offers) -> bool:
        """Wake the composites that some offers ask about. Tell whether any was cold: it may have been answered."""
        offers = offers.take(offers.partners >= 0)
        contexts, _ = self._graph.item_keys(offers.items)
        return self._waker.items(contexts, self._graph.items.question_names(offers.items, offers.partners))

    def assign(
        self,
        annotator: str,
        *,
        context: str | None = None,
        limit: int = 10,
        seconds: float,
        taken: Collection[tuple[str, str]] = (),
        within: Sequence[str] | None = None,
    ) -> tuple[list[Suggestion], Events]:
        """Lease questions to an annotator: those that they still hold, and then the best that have room for a label.

        Where they have yet to qualify, or are flagged, they get only tests. `within` has patterns of contexts.
        `taken` are the (context, item) that the owners of a question's other options have just given them.
        Return the questions and the events of their leases, which are already applied for the contexts held here.
        """
        fit, now = self._fit, self._clock.microseconds()
        self._wake_work(annotator, context, limit, within)
        self._cold.wake_leased(annotator, now)
        on_trial = trials(fit, self._scorecards, annotator, open_to(fit, annotator, context, within))
        if self._archive and on_trial:
            self._cold.wake_tests(annotator, np.concatenate([each.contexts for each in on_trial]), _TUNED.woken * limit)
        for _ in range(_TUNED.attempts):
            available = AnnotatorOffers(fit, self._table, annotator, context, within)
            leased, holders, _ = fit.labels.unanswered_leases(now, available.contexts)
            own = leased[np.array([holder == annotator for holder in holders], bool)]
            tests, barred = self._tests(on_trial, available, own)
            own_work = own[~is_among(fit.contexts_of(own), barred)]
            held = self._without(Offers.join(tests, self._still_wanted(available, own_work)), taken, context)
            held = held.take(slice(limit))
            offers = self._without(available.find(), taken, context)
            work = offers.take(~is_among(fit.contexts_of(offers.items), barred))
            if not self._wake_composites(new := self._best(work, leased, own, limit - len(held.items))):
                break
        self._insert_gold(new, np.concatenate([available.answered, own]))
        held.gain[:] = offers.gain.max(initial=0)  # the same for all, so that it does not give away the gold
        chosen = Offers.join(held, questions.one_for_each_question(fit, new, context))

        leases = self._lease_events(chosen, annotator, context, now + round(seconds * 1e6))
        is_here = leases.context.numbers(lambda name: self._graph.partitions == 1 or self._graph.contexts.has(name))
        suggestions = self._suggestions(chosen, annotator, context)  # first, since events can renumber the items
        self._apply(leases.take(is_here.astype(bool)))
        return suggestions, leases

    def audit(self, context: str, limit: int, pair_by: str | None = None) -> list[AuditItem]:
        """Draw items at random: see `AuditDraw`. Raises `QueryError`."""
        return AuditDraw(self._fit, self._archive, context, self._rng).items(limit, pair_by)

    def _still_wanted(self, available: AnnotatorOffers, leased: Ints) -> Offers:
        """Return an offer for each of an annotator's leased items that is still open, or has gold."""
        fit = self._fit
        leased = leased[~questions.has_moved_to_options(fit, leased)]
        items, partners = self._graph.items.sides(leased)
        is_open = available.is_open(items) | ((partners >= 0) & available.is_open(partners))
        offers = Offers(items, partners, np.zeros(len(leased))).take(is_open | fit.items.has_gold.take(leased))
        return questions.one_for_each_question(fit, offers, available.context)

    def _without(self, offers: Offers, taken: Collection[tuple[str, str]], context: str | None) -> Offers:
        if not taken:
            return offers
        asked = questions.asked_in(self._fit, offers.items, context).tolist()
        keys = zip(asked, self._graph.items.names_at(offers.items), strict=True)
        return offers.take(np.array([key not in taken for key in keys], bool))

    def _best(self, offers: Offers, leased: Ints, own: Ints, limit: int) -> Offers:
        """Choose the offers of most gain whose items have room for a label, given all leases and this annotator's."""
        fit, items = self._fit, self._graph.items
        sides = np.array([offers.items, np.where(offers.partners < 0, offers.items, offers.partners)])
        of_leases = np.sort(items.with_parts(leased))
        leases = of_leases.searchsorted(sides, "right") - of_leases.searchsorted(sides)
        room = (annotator_ranges(fit, sides.ravel())[1] - fit.items.sources(sides.ravel())).reshape(2, -1) - leases
        at = np.flatnonzero((room >= 1).all(axis=0))
        worth = offers.gain[at] * _TUNED.lease_discount ** leases[:, at].mean(axis=0)
        at = at[highest_first(worth, _TUNED.shortlist * limit + len(own))]
        at = at[~is_among(items.questions(offers.items[at], offers.partners[at]), own)]

        chosen: dict[frozenset[int], int] = {}
        uses: Counter[int] = Counter()
        ranked = zip(at.tolist(), sides[:, at].T.tolist(), room[:, at].T.tolist(), strict=True)
        for place, (first, second), (first_room, second_room) in ranked:
            if len(chosen) == limit:
                break
            both = frozenset((first, second))
            if both not in chosen and uses[first] < first_room and uses[second] < second_room:
                chosen[both] = place
                uses.update(both)
        return offers.take(np.array(list(chosen.values()), np.intp))

    def _gold_in(self, contexts: Ints) -> Ints:
        """Return the items in memory that can be given as tests. Of composites, only those with no prompt can."""
        gold = self._fit.items_in(contexts)
        gold = gold[self._fit.items.has_gold.take(gold)]
        if self._graph.contexts.settings(contexts[0]).has_sides:
            gold = gold[np.strings.endswith(self._graph.items.name.take(gold), MARK)]
        return gold

    def _tests(self, on_trial: list[Trial], available: AnnotatorOffers, own: Ints) -> tuple[Offers, Ints]:
        """Return the tests that an annotator owes, their `own` first, and the contexts in which they get no work."""
        fit, tests, barred = self._fit, [Offers(NO_ROWS, NO_ROWS, np.zeros(0))], [NO_ROWS]
        cold_gold = fit.cold.with_mark(Mark.HAS_GOLD)
        for trial in on_trial:
            gold = self._gold_in(trial.contexts)
            n_gold = len(set(self._graph.items.names_at(gold))) + int(cold_gold[trial.contexts].max())
            unseen = self._rng.permutation(gold[~is_among(gold, available.answered)])
            unseen = unseen[np.argsort(~is_among(unseen, own), kind="stable")]
            offers = Offers(*self._graph.items.sides(unseen), np.zeros(len(unseen)))
            offers = questions.one_for_each_question(fit, offers, available.context)
            if (owed := trial.tests_owed(n_gold, len(unseen))) is not None:
                tests.append(offers.take(slice(int(min(owed, len(unseen))))))
                barred.append(trial.contexts)
        return Offers.join(*tests), np.concatenate(barred)

    def _insert_gold(self, offers: Offers, seen: Ints) -> None:
        """Overwrite each context's `gold_share` of some offers with gold items not yet `seen`. The gains stay."""
        contexts = self._fit.contexts_of(offers.items)
        for context in np.unique(contexts).tolist():
            settings, places = self._graph.contexts.settings(context), np.flatnonzero(contexts == context)
            if not (count := int((settings.gold_share or 0) * len(places) + self._rng.random())):
                continue
            gold = self._gold_in(np.array([context]))
            tests = self._rng.permutation(gold[~is_among(gold, seen)])[:count]
            places = self._rng.permutation(places)[: len(tests)]
            offers.items[places], offers.partners[places] = self._graph.items.sides(tests)

    def _lease_events(self, offers: Offers, annotator: str, context: str | None, until: int) -> Events:
        """Return the events that lease some offers, and describe them, in every option of their questions."""
        asked = questions.asked_in(self._fit, offers.items, context).tolist()
        contexts, _ = self._graph.item_keys(offers.items)
        items = self._graph.items.question_names(offers.items, offers.partners)
        keys = [
            (option, name)
            for question, own, name in zip(asked, contexts, items, strict=True)
            for option in dict.fromkeys([own, *self._fit.settings.with_options(question)[1:]])
        ]
        options, names = Column.of([option for option, _ in keys]), Column.of([name for _, name in keys])
        holder = Column.full(annotator, len(keys))
        leases = Events.of(Kind.LEASE, [until] * len(keys), context=options, item=names, annotator=holder)
        return Events.concat([leases, questions.descriptions_for_options(self._fit, offers.items[offers.partners < 0])])

    def _in_any_order(self, offers: Offers, annotator: str) -> Offers:
        """Swap the sides of half of the comparisons, so that a bias toward a side does not pass for a score."""
        at = np.flatnonzero(offers.partners >= 0)
        sides = np.array([offers.items, offers.partners])
        names = self._graph.items.question_names(*sides[:, at])
        labels = self._fit.items.labels(sides[:, at]).sum(axis=0).tolist()
        is_swapped = [id_key(repr((annotator, *each))) % 2 for each in zip(names, labels, strict=True)]
        sides[:, at] = np.where(is_swapped, np.sort(sides[:, at], axis=0)[::-1], np.sort(sides[:, at], axis=0))
        return offers._replace(items=sides[0], partners=sides[1])

    def _suggestions(self, offers: Offers, annotator: str, context: str | None) -> list[Suggestion]:
        """Turn offers into messages. An option's is about its question, unless that option is the `context`."""
        items, labels, offers = self._graph.items, self._fit.labels, self._in_any_order(offers, annotator)
        contexts, names = questions.asked_in(self._fit, offers.items, context).tolist(), items.names_at(offers.items)
        in_question = items.find(self._graph.contexts.find(contexts), names)
        is_described = labels.descriptions.has(offers.items) | (in_question < 0)
        descriptions = labels.descriptions.of(np.where(is_described, offers.items, in_question)).whole()
        bits = (offers.gain / BIT).round(_DECIMALS).tolist()
        rows = zip(contexts, names, offers.partners.tolist(), descriptions, bits, strict=True)
        return [
            Suggestion(context=asked, item=name, text=text or None, url=url or None, gain=gain)
            if partner < 0
            else Suggestion(context=asked, left=name, right=items.name[partner], gain=gain)
            for asked, name, partner, (text, url, _), gain in rows
        ]
