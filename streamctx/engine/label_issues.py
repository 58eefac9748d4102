"""Rank labels that name a class by their chance of being wrong, which is 1 less the probability of that class."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple, TypeAlias

import msgspec
import numpy as np

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import NO_ROWS, Bools, Floats, Ints
from streamctx.core.columns.grouping import unique_pairs
from streamctx.core.events import Column, Events
from streamctx.core.label_issues import LabelIssue
from streamctx.core.messages import Posterior
from streamctx.core.values import Value, class_key, has_probabilities, names_and_probabilities
from streamctx.engine.core import Engine
from streamctx.engine.event_messages import messages_of
from streamctx.engine.fit.readings import Outcome, read_value
from streamctx.engine.state.listing import Listing, Rows
from streamctx.store.cold import MESSAGES, WITH_POSTERIOR

Position: TypeAlias = tuple[float, int, int]
"""Where a label comes in the ranking: minus its chance of being wrong, its item's serial, and its place in the item."""

_DECIMALS = 6  # as probabilities are published
_DECODE = msgspec.json.Decoder(Posterior).decode


class Issues(NamedTuple):
    """Some labels, with what their items' posteriors say of them."""

    p_wrong: Floats
    serial: Ints
    place: Ints
    given: Column[str]  # the class of each label, as it is published
    suggested: Column[str]
    events: Events

    @staticmethod
    def join(parts: "list[Issues]") -> "Issues":
        p_wrong, serial, place, given, suggested, events = map(list, zip(*parts, strict=True))
        numbers = np.concatenate(p_wrong), np.concatenate(serial), np.concatenate(place)
        return Issues(*numbers, Column.concat(given), Column.concat(suggested), Events.concat(events))

    def take(self, at: Ints) -> "Issues":
        numbers = self.p_wrong[at], self.serial[at], self.place[at]
        return Issues(*numbers, self.given.take(at), self.suggested.take(at), self.events.take(at))

    def positions(self) -> list[Position]:
        return list(zip((-self.p_wrong).tolist(), self.serial.tolist(), self.place.tolist(), strict=True))

    def messages(self) -> list[LabelIssue]:
        rows = zip(messages_of(self.events), self.suggested.tolist(), self.p_wrong.tolist(), strict=True)
        return [LabelIssue(**msgspec.structs.asdict(label), suggested=result, p_wrong=p) for label, result, p in rows]


def likeliest_mistakes(
    engine: Engine, listing: Listing, limit: int | None = None, start: Position | None = None
) -> Callable[[], Issues]:
    """Rank the listed labels that are in memory. Return a function that adds the cold ones, and needs no lock."""
    settings, nothing = engine.settings, Column.full("", 0)
    none = Issues(np.zeros(0), NO_ROWS, NO_ROWS, nothing, nothing, Events.empty())
    hot = listing.hot_pieces(engine.labels)
    judged = (_judged(rows, engine.posteriors.reviewed(items), settings) for items, rows in hot)
    in_memory = _first(chain([none], judged), limit, start)
    cold_pieces = listing.cold_pieces(engine.labels, engine.archive)

    def cold() -> Iterator[Issues]:
        for stored, listed, rows in cold_pieces:
            nodes = listed[stored.marked(WITH_POSTERIOR)[listed]]
            posteriors = list(map(_DECODE, stored.bundle[MESSAGES].take(nodes)["message"].tolist()))
            for posterior, names in zip(posteriors, stored.names(nodes), strict=True):
                posterior.context, posterior.item = names
            yield _judged(rows, posteriors, settings)

    return lambda: _first(chain([in_memory], cold()), limit, start)


def _first(parts: Iterable[Issues], limit: int | None, start: Position | None) -> Issues:
    """Return the first `limit` labels from a position on, holding few more than that at a time."""
    held: list[Issues] = []
    for part in parts:
        held.append(part if start is None else part.take(np.flatnonzero(_are_from(start, part))))
        if limit is not None and sum(len(each.serial) for each in held) > 2 * limit:
            held = [_in_order(held, limit)]
    return _in_order(held, limit)


def _in_order(parts: list[Issues], limit: int | None) -> Issues:
    issues = Issues.join(parts)
    return issues.take(np.lexsort((issues.place, issues.serial, -issues.p_wrong))[:limit])


def _are_from(start: Position, issues: Issues) -> Bools:
    rank, serial, place = start
    is_later_in_a_tie = (issues.serial > serial) | ((issues.serial == serial) & (issues.place >= place))
    is_later: Bools = (-issues.p_wrong > rank) | ((-issues.p_wrong == rank) & is_later_in_a_tie)
    return is_later


def class_of(settings: ContextSettings, value: Value) -> str | None:
    """Return the class that a label names, or the likeliest of a soft label's; or `None` if it names none."""
    outcome, reading, _ = read_value(settings, value)
    if not settings.has_classes or outcome != Outcome.READABLE:
        return None
    if has_probabilities(value):
        likeliest, _ = max(zip(*names_and_probabilities(value), strict=True), key=lambda pair: pair[1])
        _, reading, _ = read_value(settings, likeliest)
    return str(reading)


def _judged(rows: Rows, posteriors: list[Posterior], settings: ModelSettings) -> Issues:
    """Judge each different label of each item once. Skips, predictions and labels that name no class are left out."""

    named = cache(lambda context, value: class_of(settings.for_context(context), value))
    events = rows.events
    of_item = {(each.context, each.item): each for each in posteriors if each.probabilities}
    *_, place = unique_pairs(np.unique(rows.serial, return_inverse=True)[1], events.label.codes)
    distinct = events.take(np.unique(place, return_index=True)[1])
    given, suggested, p_wrong = [], [], []
    columns = distinct.context.tolist(), distinct.item.tolist(), distinct.label.tolist()
    for context, item, value in zip(*columns, strict=True):
        posterior, name = of_item.get((context, item)), named(context, value)
        published, probability = _find(name, posterior.probabilities or {}) if posterior and name else ("", np.nan)
        given.append(published)
        suggested.append(str(posterior.label) if posterior else "")
        p_wrong.append(round(1 - probability, _DECIMALS))
    names = Column.of(given).take(place), Column.of(suggested).take(place)
    issues = Issues(np.array(p_wrong, float)[place], rows.serial, rows.place, *names, events)
    return issues.take(np.flatnonzero(~np.isnan(issues.p_wrong)))


def _find(name: str, probabilities: dict[str, float]) -> tuple[str, float]:
    """Return a class's published name and its probability. One that is too unlikely to be listed has none."""
    if name not in probabilities:
        name = next((listed for listed in probabilities if class_key(listed) == class_key(name)), name)
    return name, probabilities.get(name, 0.0)
