"""Handing out work to many annotators at once. A lease promises a label, which counts as if it were on its way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from itertools import compress
from typing import TypeAlias

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints, highest_first, pack
from streamctx.core.columns.grouping import is_among
from streamctx.core.composites import MARK
from streamctx.core.events import Column, Events, Kind
from streamctx.engine.assign.suggestions import Choice
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish import questions
from streamctx.engine.publish.decisions import annotator_ranges
from streamctx.inference.protocols import Offers

Key: TypeAlias = tuple[str, str]
"""The names of a context and an item."""

_LEFT_BY_A_PROMISE = 0.4
"""The share of an item's gain that is expected to be left once a promised label has come."""

_SPARE = 20  # times as many offers are ranked as are wanted, since comparisons can use up each other's candidates


def assign(
    fit: Fit, choice: Choice, annotator: str, limit: int, rng: np.random.Generator, taken: Collection[Key]
) -> Offers:
    """Choose an annotator's questions: those that they still hold, and then the best that have room for a label.

    `taken` are those that they have just been given by the owners of a question's other options.
    """
    leased, is_own = _outstanding(fit, annotator)
    held = questions.one_for_each_question(fit, _held(fit, choice, leased[is_own]), choice.context)
    held = _without(fit, choice, held, taken).take(slice(limit))
    offers = _without(fit, choice, choice.offers(), taken)
    promised = np.bincount(fit.graph.items.with_parts(leased), minlength=fit.graph.items.size)
    new = _best(fit, offers, promised, leased[is_own], limit - len(held.items))
    new = _with_tests(fit, choice, new, leased[is_own], rng)
    held.gain[:] = offers.gain.max(initial=0)  # one for all, so that it does not give away the tests
    return Offers.join(held, questions.one_for_each_question(fit, new, choice.context))


def _without(fit: Fit, choice: Choice, offers: Offers, taken: Collection[Key]) -> Offers:
    if not taken:
        return offers
    asked = questions.asked_in(fit, offers.items, choice.context).tolist()
    keys = zip(asked, fit.graph.items.names_at(offers.items), strict=True)
    return offers.take(np.array([key not in taken for key in keys], bool))


def leases(fit: Fit, choice: Choice, offers: Offers, annotator: str, until: int) -> Events:
    """Return the events that reserve some offers: in a question with options, in each of those.

    An item that was made known before its question had options becomes known in them.
    """
    items = fit.graph.items.questions(offers.items, offers.partners, add=True)
    asked = questions.asked_in(fit, items, choice.context).tolist()
    own_contexts, names = fit.graph.item_keys(items)
    keys = [
        (context, name)
        for question, own, name in zip(asked, own_contexts, names, strict=True)
        for context in dict.fromkeys([own, *fit.settings.with_options(question)[1:]])
    ]
    context, item = Column.of([context for context, _ in keys]), Column.of([name for _, name in keys])
    holder = Column.full(annotator, len(keys))
    reserving = Events.of(Kind.LEASE, [until] * len(keys), context=context, item=item, annotator=holder)
    return Events.concat([reserving, questions.descriptions_for_options(fit, items)])


def _outstanding(fit: Fit, annotator: str) -> tuple[Ints, Bools]:
    """Forget the leases that have been answered. Return the item of each other, and whether it is this annotator's."""
    graph, labels, ends = fit.graph, fit.labels, fit.labels.leases.ends
    items = np.array([item for item, _ in ends], np.intp)
    holders = np.array([graph.annotators.names.number.get(name, graph.annotators.size) for _, name in ends], np.intp)
    is_own = np.array([name == annotator for _, name in ends], bool)
    rows = labels.of_item.members(np.unique(items))
    rows = rows[labels.stands[rows]]
    is_answered = is_among(pack(items, holders), pack(labels.item[rows], graph.pairs.annotator[labels.pair[rows]]))
    for key in list(compress(ends, is_answered)):
        del ends[key]
    return items[~is_answered], is_own[~is_answered]


def _held(fit: Fit, choice: Choice, own: Ints) -> Offers:
    """Return those of an annotator's leases that are still worth answering."""
    own = own[is_among(fit.graph.items.context.take(own), choice.contexts)]
    own = own[~questions.has_moved_to_options(fit, own)]
    items, partners = fit.graph.items.sides(own)
    is_wanted = fit.items.has_gold.take(own) | choice.is_open(items) | ((partners >= 0) & choice.is_open(partners))
    return Offers(items, partners, np.zeros(len(own))).take(is_wanted)


def _best(fit: Fit, offers: Offers, promised: Ints, own: Ints, limit: int) -> Offers:
    sides = np.array([offers.items, np.where(offers.partners < 0, offers.items, offers.partners)])
    room = (annotator_ranges(fit, sides.ravel())[1] - fit.items.sources(sides.ravel())).reshape(2, -1) - promised[sides]
    at = np.flatnonzero((room >= 1).all(axis=0))
    worth = offers.gain[at] * _LEFT_BY_A_PROMISE ** promised[sides[:, at]].mean(axis=0)
    at = at[highest_first(worth, _SPARE * limit + len(own))]
    at = at[~is_among(fit.graph.items.questions(offers.items[at], offers.partners[at]), own)]

    chosen: dict[frozenset[int], int] = {}
    taken: Counter[int] = Counter()
    for place, (first, second), (first_room, second_room) in zip(
        at.tolist(), sides[:, at].T.tolist(), room[:, at].T.tolist(), strict=True
    ):
        if len(chosen) == limit:
            break
        if (
            (both := frozenset((first, second))) not in chosen
            and taken[first] < first_room
            and taken[second] < second_room
        ):
            chosen[both] = place
            taken.update(both)
    return offers.take(np.array(list(chosen.values()), np.intp))


def _with_tests(fit: Fit, choice: Choice, offers: Offers, own: Ints, rng: np.random.Generator) -> Offers:
    """Put gold items in place of each context's `gold_share` of its offers. They keep those offers' gains."""
    graph = fit.graph
    contexts = graph.items.context.take(offers.items)
    for context in np.unique(contexts).tolist():
        settings, places = graph.contexts.settings(context), np.flatnonzero(contexts == context)
        if not (count := int((settings.gold_share or 0) * len(places) + rng.random())):
            continue
        gold = graph.items.of_context.members(np.array([context]))
        gold = gold[fit.items.has_gold.take(gold) & ~is_among(gold, np.concatenate([choice.answered, own]))]
        if settings.has_sides:  # only a comparison with no prompt can be asked
            gold = gold[np.strings.endswith(graph.items.name.take(gold), MARK)]
        tests = rng.permutation(gold)[:count]
        places = rng.permutation(places)[: len(tests)]
        offers.items[places], offers.partners[places] = graph.items.sides(tests)
    return offers
