"""Suggest items to annotators, lease them, and draw audits.

An unanswered lease counts toward its item's annotator limit and lowers the item's priority.
"""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints, highest_first, pack
from streamctx.core.columns.grouping import is_among
from streamctx.core.composites import MARK
from streamctx.core.events import Column, Events, Kind
from streamctx.core.messages import AuditItem, Suggestion
from streamctx.engine.assign.offers import BIT, AnnotatorOffers
from streamctx.engine.clock import Clock
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish import questions
from streamctx.engine.publish.decisions import annotator_ranges
from streamctx.engine.publish.publication_table import PublicationTable
from streamctx.inference.protocols import Offers

_DECIMALS = 6


@dataclass(frozen=True)
class _Constants:
    """Both are set by judgement."""

    lease_discount: float = 0.4  # multiplies an item's gain for each lease. Higher: annotators crowd onto fewer items.
    shortlist: int = 20  # offers ranked for each one wanted, as composites share parts. Higher: fuller, slower answers.


_TUNED = _Constants()


class Assigner:
    """Chooses the items to be labelled next. `apply` applies the leases that it makes."""

    def __init__(
        self,
        fit: Fit,
        table: PublicationTable,
        apply: Callable[[Events], None],
        clock: Clock,
        rng: "np.random.Generator | None",
    ) -> None:
        self._fit, self._graph, self._table = fit, fit.graph, table
        self._apply, self._clock, self._given_rng = apply, clock, rng

    @cached_property
    def _rng(self) -> "np.random.Generator":
        return self._given_rng or np.random.default_rng()  # slow to import, and a fit does not need it

    def suggest(self, annotator: str, *, context: str | None = None, limit: int = 10) -> list[Suggestion]:
        """Return the open items, or pairs of them, on which an annotator's label is expected to tell most."""
        offers = AnnotatorOffers(self._fit, self._table, annotator, context).find(shuffled=True)  # nothing is reserved
        return self._suggestions(offers.take(highest_first(offers.gain, limit)), context)

    def assign(
        self,
        annotator: str,
        *,
        context: str | None = None,
        limit: int = 10,
        seconds: float,
        taken: Collection[tuple[str, str]] = (),
    ) -> tuple[list[Suggestion], Events]:
        """Lease questions to an annotator: those that they still hold, and then the best that have room for a label.

        `taken` are the (context, item) that the owners of a question's other options have just given them.
        Return the questions and the events of their leases, which are already applied for the contexts held here.
        """
        fit, now = self._fit, self._clock.microseconds()
        fit.labels.leases.expire(now)
        available = AnnotatorOffers(fit, self._table, annotator, context)
        leased, is_own = self._unanswered_leases(annotator)
        held = self._without(self._still_wanted(available, leased[is_own]), taken, context).take(slice(limit))
        offers = self._without(available.find(), taken, context)
        new = self._best(offers, leased, leased[is_own], limit - len(held.items))
        self._insert_gold(new, np.concatenate([available.answered, leased[is_own]]))
        held.gain[:] = offers.gain.max(initial=0)  # the same for all, so that it does not give away the gold
        chosen = Offers.join(held, questions.one_for_each_question(fit, new, context))

        leases = self._lease_events(chosen, annotator, context, now + round(seconds * 1e6))
        is_here = leases.context.numbers(lambda name: self._graph.partitions == 1 or self._graph.contexts.has(name))
        self._apply(leases.take(is_here.astype(bool)))
        return self._suggestions(chosen, context), leases

    def audit(self, context: str, limit: int) -> list[AuditItem]:
        """Draw at random from the items with a posterior and no gold: of a context, or of its first option."""
        first_option = self._fit.settings.with_options(context)[:2][-1]
        items = self._fit.items_in(self._graph.contexts.named(first_option))
        items = items[self._fit.items.is_present(items) & ~self._fit.items.has_gold.take(items)]
        drawn = self._rng.choice(items, min(limit, len(items)), replace=False)
        rows = zip(self._graph.items.names_at(drawn), self._fit.labels.text_and_url(drawn), strict=True)
        return [AuditItem(context=context, item=item, text=text, url=url) for item, (text, url) in rows]

    def _unanswered_leases(self, annotator: str) -> tuple[Ints, Bools]:
        """Forget the answered leases. Return the item of each of the rest, and whether this annotator holds it."""
        labels, ends = self._fit.labels, self._fit.labels.leases.ends
        items = np.array([item for item, _ in ends], np.intp)
        holders = np.array([self._fit.annotator_number(name) for _, name in ends], np.intp)
        is_own = np.array([name == annotator for _, name in ends], bool)
        rows = labels.of_item.members(np.unique(items))
        rows = rows[labels.stands[rows]]
        is_answered = is_among(pack(items, holders), pack(labels.item[rows], self._fit.annotators_of(rows)))
        for key in list(compress(ends, is_answered)):
            del ends[key]
        return items[~is_answered], is_own[~is_answered]

    def _still_wanted(self, available: AnnotatorOffers, leased: Ints) -> Offers:
        """Return an offer for each of an annotator's leased items that is still open, or has gold."""
        fit = self._fit
        leased = leased[is_among(fit.contexts_of(leased), available.contexts)]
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
        leases = np.bincount(items.with_parts(leased), minlength=items.size)[sides]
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

    def _insert_gold(self, offers: Offers, seen: Ints) -> None:
        """Overwrite each context's `gold_share` of some offers with gold items not yet `seen`. The gains stay."""
        contexts = self._fit.contexts_of(offers.items)
        for context in np.unique(contexts).tolist():
            settings, places = self._graph.contexts.settings(context), np.flatnonzero(contexts == context)
            if not (count := int((settings.gold_share or 0) * len(places) + self._rng.random())):
                continue
            gold = self._fit.items_in(np.array([context]))
            gold = gold[self._fit.items.has_gold.take(gold) & ~is_among(gold, seen)]
            if settings.has_sides:  # only a composite with no prompt can be asked
                gold = gold[np.strings.endswith(self._graph.items.name.take(gold), MARK)]
            tests = self._rng.permutation(gold)[:count]
            places = self._rng.permutation(places)[: len(tests)]
            offers.items[places], offers.partners[places] = self._graph.items.sides(tests)

    def _lease_events(self, offers: Offers, annotator: str, context: str | None, until: int) -> Events:
        """Return the events that lease some offers, and describe them, in every option of their questions."""
        items = self._graph.items.questions(offers.items, offers.partners, add=True)
        asked = questions.asked_in(self._fit, items, context).tolist()
        keys = [
            (option, name)
            for question, own, name in zip(asked, *self._graph.item_keys(items), strict=True)
            for option in dict.fromkeys([own, *self._fit.settings.with_options(question)[1:]])
        ]
        options, names = Column.of([option for option, _ in keys]), Column.of([name for _, name in keys])
        holder = Column.full(annotator, len(keys))
        leases = Events.of(Kind.LEASE, [until] * len(keys), context=options, item=names, annotator=holder)
        return Events.concat([leases, questions.descriptions_for_options(self._fit, items)])

    def _suggestions(self, offers: Offers, context: str | None) -> list[Suggestion]:
        """Turn offers into messages. An option's is about its question, unless that option is the `context`."""
        items, labels = self._graph.items, self._fit.labels
        contexts, names = questions.asked_in(self._fit, offers.items, context).tolist(), items.names_at(offers.items)
        in_question = items.find(self._graph.contexts.find(contexts), names)
        is_described = labels.is_described(offers.items) | (in_question < 0)
        descriptions = labels.text_and_url(np.where(is_described, offers.items, in_question))
        bits = (offers.gain / BIT).round(_DECIMALS).tolist()
        rows = zip(contexts, names, offers.partners.tolist(), descriptions, bits, strict=True)
        return [
            Suggestion(context=asked, item=name, text=text, url=url, gain=gain)
            if partner < 0
            else Suggestion(context=asked, left=name, right=items.name[partner], gain=gain)
            for asked, name, partner, (text, url), gain in rows
        ]
