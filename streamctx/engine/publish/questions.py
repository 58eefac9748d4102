"""Present a question with `options` as one thing, though each option is a context, perhaps on another instance."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Bools, Ints, highest_first
from streamctx.core.columns.grouping import first_places, numbered, unique_pairs
from streamctx.core.events import Column, Events
from streamctx.core.label_types import DEFAULT_TYPE
from streamctx.core.messages import ContextCard, Rate, Suggestion
from streamctx.core.options import YES, option_context
from streamctx.engine.fit.fit import Fit
from streamctx.engine.status.decisions import STATUSES
from streamctx.inference.protocols import Offers

_SHARED_COUNTS = (
    "n_items",
    "n_annotators",
    "n_gold",
    "n_sampled",
    "n_unaudited",
    "n_unlabelled",
)  # alike in each option
_OWN_COUNTS = ("n_labels", "n_skips", "n_ignored", "n_predictions")


def question_card(question: str, cards: Sequence[ContextCard], settings: ModelSettings) -> ContextCard:
    """Merge the cards of a question and of its options, at least one in all, into the question's card."""
    counts = {name: max(getattr(card, name) or 0 for card in cards) for name in _SHARED_COUNTS}
    counts |= {name: sum(getattr(card, name) or 0 for card in cards) for name in _OWN_COUNTS}
    of_contexts = {card.context: card.rates or {} for card in cards}
    rates = {
        option: of_option[YES]
        for option in settings.for_context(question).option_names.values()
        if YES in (of_option := of_contexts.get(option_context(question, option), {}))
    }
    is_corrected = all(card.rates_corrected for card in cards if card.rates)
    rates = rates if is_corrected else {option: Rate(rate.mean) for option, rate in rates.items()}
    shown: dict[str, Any] = {name: count for name, count in counts.items() if count or getattr(cards[0], name) == 0}
    return ContextCard(
        context=question,
        type=DEFAULT_TYPE,
        **shown,
        statuses={status: sum(card.statuses[status] for card in cards) for status in STATUSES},
        rates=rates or None,
        rates_corrected=is_corrected if rates else None,
        settings=settings.for_context(question).given(),
        closed=question in settings.closed and all(card.closed for card in cards),
        converged=all(card.converged for card in cards),
        time=max(card.time for card in cards),
    )


def with_question_cards(cards: Iterable[ContextCard], settings: ModelSettings) -> list[ContextCard]:
    """Return cards in order of name, with one for each question that has an option among them."""
    by_name = {card.context: card for card in cards}
    for question in set(filter(None, map(settings.question_of, by_name))):
        own = [by_name[name] for name in settings.with_options(question) if name in by_name]
        by_name[question] = question_card(question, own, settings)
    return [by_name[name] for name in sorted(by_name)]


def asked_in(fit: Fit, items: Ints, exact: str | None = None) -> Column[str]:
    """Return the context in which each item is asked: its question, unless its option is the `exact` one wanted."""
    contexts, place = numbered(fit.contexts_of(items))
    names = fit.graph.contexts.names.at(contexts)
    asked = Column.of([name if name == exact else fit.settings.question_of(name) or name for name in names])
    return Column(asked.values, asked.codes.take(place))


def one_for_each_question(fit: Fit, offers: Offers, exact: str | None) -> Offers:
    """Keep only the best of an item's offers in a question's options, and give it the sum of their gains."""
    if not fit.settings.may_have_options:
        return offers
    asked = asked_in(fit, offers.items, exact)
    at = np.flatnonzero(asked.numbers(lambda name: bool(fit.settings.for_context(name).option_names)))
    if not len(at):
        return offers
    at = at[highest_first(offers.gain[at], len(at))]
    names = Column.of(fit.graph.items.names_at(offers.items[at]))
    different, _, group = unique_pairs(asked.codes[at], names.codes)
    best = at[first_places(group, len(different))]
    gain, is_kept = offers.gain.copy(), np.ones(len(offers.items), bool)
    gain[best] = np.bincount(group, offers.gain[at])
    is_kept[at] = False
    is_kept[best] = True
    return offers._replace(gain=gain).take(is_kept)


def descriptions_for_options(fit: Fit, items: Ints) -> Events:
    """Return the events that copy items' descriptions from their question to each of its options."""
    described = fit.labels.descriptions.events(items, only_current=True)
    options = [fit.settings.with_options(context)[1:] for context in described.context.tolist()]
    copies = described.take(np.arange(len(described)).repeat(np.array(list(map(len, options)), np.intp)))
    return replace(copies, context=Column.of(list(chain.from_iterable(options))))


def has_moved_to_options(fit: Fit, items: Ints) -> Bools:
    """Tell which items were described in a question before it had options, and now exist in an option."""
    graph, has_moved = fit.graph, np.zeros(len(items), bool)
    if not fit.settings.may_have_options:
        return has_moved
    contexts = fit.contexts_of(items)
    for context in np.unique(contexts).tolist():
        if graph.contexts.settings(context).option_names:
            at = np.flatnonzero(contexts == context)
            names = graph.items.names_at(items[at])
            for option in set(graph.contexts.with_options(graph.contexts.names.names[context]).tolist()) - {context}:
                has_moved[at] |= graph.items.find(np.full(len(at), option), names) >= 0
    return has_moved


def joined_suggestions(suggestions: Iterable[Suggestion]) -> list[Suggestion]:
    """Add up the suggestions of one item that the owners of a question's options have each made."""
    joined: dict[object, Suggestion] = {}
    for each in suggestions:
        key = each.context, each.item, each.left, each.right
        joined[key] = msgspec.structs.replace(each, gain=each.gain + joined[key].gain) if key in joined else each
    return list(joined.values())
