"""List what a label table holds, a page at a time, as the messages that would rebuild it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints
from streamctx.core.columns.grouping import is_among
from streamctx.core.columns.searching import scan
from streamctx.core.messages import Label, ListedOp, in_sending_order
from streamctx.engine.event_messages import messages_of
from streamctx.engine.publish.posteriors import page_from
from streamctx.store.as_events import label_events, rulings
from streamctx.store.graph import GOLD, NO_CONTEXT
from streamctx.store.table import Labels

Page: TypeAlias = tuple[list[Label], int | None]
"""Some messages, and the cursor of the next page."""

_EXPORT_PAGE = 5000


@dataclass(frozen=True, kw_only=True)
class Listing:
    """Which messages are wanted."""

    op: ListedOp = "label"
    context: str | None = None
    item: str | None = None
    annotator: str | None = None
    search: str | None = None  # among items, or the items of labels and gold
    excluded: bool = False  # whether to include the labels that an exclusion covers
    global_rulings: bool = True  # whether to include the exclusions that name no context

    def page(self, labels: Labels, cursor: int, limit: int) -> Page:
        """Return the messages from a cursor on. The first page is at 0."""
        if self.op == "context":
            contexts, following = page_from(self._contexts(labels), cursor, limit)
            return [_declaration(labels, context) for context in contexts.tolist()], following
        if self.op == "exclude":
            return self._rulings(labels, cursor, limit)
        if self.op == "item":
            items, following = page_from(self._described_items(labels), cursor, limit)
            return messages_of(labels.descriptions.events(items)), following
        if self.item is None:
            rows = scan(labels.size, lambda rows: rows[self._are_wanted(labels, rows)], cursor, limit + 1)
        else:
            rows = np.sort(labels.rows_involving(labels.graph.items.named(self._contexts(labels), self.item)))
            rows = rows[self._are_wanted(labels, rows)]
        rows, following = page_from(rows, cursor, limit)
        return messages_of(label_events(labels, rows)), following

    def all(self, labels: Labels) -> Iterator[Label]:
        cursor: int | None = 0
        while cursor is not None:
            page, cursor = self.page(labels, cursor, _EXPORT_PAGE)
            yield from page

    def _contexts(self, labels: Labels) -> Ints:
        return np.sort(labels.graph.contexts.with_options(self.context))

    def _described_items(self, labels: Labels) -> Ints:
        if self.item is None:
            items = labels.graph.items.of_context.members(self._contexts(labels))
        else:
            items = labels.graph.items.named(self._contexts(labels), self.item)
        items = np.sort(items[labels.is_described(items)])
        return items if self.search is None else items[labels.match_search(items, self.search)]

    def _are_wanted(self, labels: Labels, rows: Ints) -> Bools:
        graph, pairs = labels.graph, labels.pair.take(rows)
        annotators = graph.pairs.annotator.take(pairs)
        wanted: Bools = (annotators == GOLD) == (self.op == "gold")
        if self.annotator is not None:
            wanted &= annotators == graph.annotators.names.number.get(self.annotator, -1)
        if self.context is not None:
            wanted &= is_among(graph.pairs.context.take(pairs), self._contexts(labels))
        wanted[wanted] = labels.is_current(rows[wanted]) if self.excluded else labels.stands.take(rows[wanted])
        if self.search is not None:
            wanted[wanted] = labels.match_search(labels.item[rows[wanted]], self.search)
        if self.op == "gold":  # leave out gold that has been withdrawn
            wanted[wanted] = labels.with_values(rows[wanted]).values.numbers(lambda value: value is not None)
        return wanted

    def _rulings(self, labels: Labels, cursor: int, limit: int) -> Page:
        contexts = self._contexts(labels)
        events = rulings(labels, np.append(contexts, NO_CONTEXT) if self.global_rulings else contexts)
        is_wanted = events.annotator.numbers(lambda name: self.annotator in (None, name))
        places, following = page_from(np.flatnonzero(is_wanted), cursor, limit)
        return messages_of(events.take(places)), following


def _declaration(labels: Labels, context: int) -> Label:
    """Return the message that declares a context's settings, leaving out any that it inherits from its question."""
    contexts = labels.graph.contexts
    name, settings = contexts.names.names[context], contexts.model_settings
    given = settings.for_context(name).given()
    if (question := settings.question_of(name)) and question in settings.declared:
        inherited = settings.for_context(question).given()
        given = {field: value for field, value in given.items() if inherited.get(field) != value}
    return Label(op="context", context=name, settings=given, closed=name in settings.closed or None)


def export(labels: Labels, context: str | None) -> Iterator[Label]:
    """Yield all that a table holds, of one context or of all."""
    return in_sending_order(lambda op: Listing(op=op, context=context, excluded=True).all(labels))
