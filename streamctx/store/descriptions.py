"""Each item's text and URL, and its tags. The two have versions of their own, so that each can be sent alone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints
from streamctx.core.columns.searching import found_in
from streamctx.core.descriptions import Description, Tags, tags_of
from streamctx.core.events import Column, Events, Kind, where
from streamctx.core.times import NO_TIME
from streamctx.core.values import Value
from streamctx.store.bundle import Bundle, Part
from streamctx.store.graph import Graph
from streamctx.store.notes import Notes
from streamctx.store.values import Values
from streamctx.store.versions import Versions

TEXTS, TAGS = "descriptions", "tags"
"""The names of their parts in a bundle."""


class Described(NamedTuple):
    """The descriptions of some items, in memory or cold."""

    texts: Part
    tags: Part

    @classmethod
    def of(cls, bundle: Bundle) -> "Described":
        return cls(bundle[TEXTS], bundle[TAGS])

    def take(self, items: Ints) -> "Described":
        return Described(self.texts.take(items), self.tags.take(items))

    def only_tags(self) -> list[Tags]:
        """Return each item's tags."""
        return tags_of(_current(self.tags).tolist())

    def whole(self) -> list[Description]:
        """Return each item's description."""
        texts, tags = (_current(part).map(Description.of).tolist() for part in self)
        return [own._replace(encoded_tags=tagged.encoded_tags) for own, tagged in zip(texts, tags, strict=True)]

    def have_tags(self, wanted: Mapping[str, str]) -> Bools:
        return np.array([wanted.items() <= own.items() for own in self.only_tags()], bool)

    def match_search(self, search: str) -> Bools:
        """Tell which items a search finds by their text or URL."""
        texts = _current(self.texts).map(Description.of)
        return found_in([f"{each.text}\n{each.url}" for each in texts.values], search).take(texts.codes)

    def events(self, context: Column[str], item: Column[str]) -> Events:
        """Return one event for each item, with the later of its two times."""
        time = np.full(len(item.codes), NO_TIME)
        for part in self:
            np.maximum.at(time, part.segments.owner, part.numbers("time"))
        values = Column.of([description.value for description in self.whole()])
        return Events.of(Kind.ITEM, time, context=context, item=item, label=values)


def _current(notes: Part) -> Column[Value]:
    """Return each item's note, or `None` if it has none or has been retracted since."""
    nothing: Column[Value] = Column.full(None, len(notes.segments))
    if not len(notes):
        return nothing
    if len(notes) == len(notes.segments) and not notes.numbers("is_retracted", bool).any():
        of_all: Column[Value] = notes["note"]
        return of_all
    row = np.maximum(notes.segments.count.cumsum() - 1, 0)
    return where(notes.any_by_node(~notes.numbers("is_retracted", bool)), notes["note"].take(row), nothing)


class Descriptions:
    """The descriptions of the items in memory. A retraction of an item takes those that are older."""

    def __init__(self, graph: Graph, values: Values, item_retractions: Versions) -> None:
        self.texts, self.tags = Notes(graph, values, Kind.ITEM), Notes(graph, values, Kind.ITEM)
        self._retractions = item_retractions

    def __bool__(self) -> bool:
        """Whether any item may have one."""
        return bool(self.texts.size or self.tags.size)

    def record(self, events: Events) -> Ints:
        """Keep each item's latest text and latest tags, and return the items for which either changed."""
        given = events.label.map(Description.of)
        texts = replace(events, label=given.map(lambda each: each.text_value))
        tags = replace(events, label=given.map(lambda each: each.tags_value))
        with_text = self.texts.record(texts.take(given.mask(lambda each: each.sets_text)))
        return np.append(with_text, self.tags.record(tags.take(given.mask(lambda each: each.sets_tags))))

    def has(self, items: Ints) -> Bools:
        """Tell which items have been made known, and not retracted since."""
        return self._is_current(self.texts, items) | self.has_tags(items)

    def has_tags(self, items: Ints) -> Bools:
        return self._is_current(self.tags, items)

    def _is_current(self, notes: Notes, items: Ints) -> Bools:
        is_current = notes.has(items)
        at = np.flatnonzero(is_current & (items < self._retractions.size))
        is_current[at] = self._retractions.are_older_than(items[at], notes.time[items[at]], notes.order[items[at]])
        return is_current

    def of(self, items: Ints) -> Described:
        """Return the descriptions of some items, as a bundle holds them."""
        parts = [notes.part(items) for notes in (self.texts, self.tags)]
        for notes, part in zip((self.texts, self.tags), parts, strict=True):
            part.columns["is_retracted"] = ~self._is_current(notes, part.segments.spread(items))
        return Described(*parts)

    def tags_of(self, items: Ints) -> list[Tags]:
        return self.of(items).only_tags()

    def events(self, items: Ints, *, only_current: bool = False) -> Events:
        """Return the events that hold the texts and the tags of some items."""
        both = self.texts, self.tags
        return Events.concat(
            notes.events(items[self._is_current(notes, items)] if only_current else items) for notes in both
        )

    def contradict(self, items: Ints, given: Column[Value]) -> Bools:
        """Tell where what is known of an item differs from the label of an event that describes it."""
        is_same = [
            (not new.sets_text or (new.text, new.url) == (known.text, known.url))
            and (not new.sets_tags or new.encoded_tags == known.encoded_tags)
            for new, known in zip(given.map(Description.of).tolist(), self.of(items).whole(), strict=True)
        ]
        differs: Bools = ~(self.has(items) & np.array(is_same, bool))
        return differs

    @property
    def nbytes(self) -> int:
        return self.texts.nbytes + self.tags.nbytes
