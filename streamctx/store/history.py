"""Who gave gold, ruled on annotators and declared contexts. Like labels, changes may come in any order, and again."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.events import Column, Events, Kind, Variant, event_time, only
from streamctx.core.limits import MAX_CHANGES
from streamctx.core.times import NO_TIME
from streamctx.store.graph import Graph
from streamctx.store.notes import Notes
from streamctx.store.values import Values

_RECORDED = (Kind.GOLD, Kind.EXCLUDE, Kind.INCLUDE, Kind.DECLARE)
_SAMPLED = 128  # is added to a change's variant, which is otherwise the kind of its event. It is stored.
_ENTRY_BYTES = 300  # beside its text


class Entry(NamedTuple):
    """One change. Its fields are stored, in this order."""

    time: int
    order: int
    variant: int
    by: str
    label: Any


def changes_of(events: Events, by: str) -> Events:
    """Return a `CHANGE` for each of some events that history records. `by` is blank if their author is unknown."""
    if not (is_recorded := np.isin(events.kind, _RECORDED)).any():
        return Events.empty()
    changes = events.take(is_recorded)
    changes = changes.take((changes.kind != Kind.DECLARE) | changes.label.mask(lambda fields: fields != "{}"))
    return Events.of(
        Kind.CHANGE,
        changes.time,
        order=changes.order,
        context=changes.context,
        item=changes.item,
        annotator=only(np.isin(changes.kind, (Kind.EXCLUDE, Kind.INCLUDE)), changes.annotator, ""),
        label=changes.label,
        variant=changes.kind + _SAMPLED * (changes.variant == Variant.SAMPLED),
        sample=Column.full(by, len(changes)),
    )


def originals(changes: Events) -> Events:
    """Return the events of which some changes tell."""
    variant = np.where(changes.variant >= _SAMPLED, Variant.SAMPLED, Variant.PLAIN).astype(np.uint8)
    return replace(changes, kind=changes.variant % _SAMPLED, variant=variant, sample=Column.full("", len(changes)))


def entries_in(note: str) -> list[Entry]:
    """Read the changes of one subject."""
    rows = msgspec.json.decode(note)
    return [Entry(*row[:-1], tuple(row[-1]) if isinstance(row[-1], list) else row[-1]) for row in rows]  # type: ignore[call-arg]


def _note(entries: Iterable[Entry]) -> str:
    """Spell the latest of one subject's changes, each once."""
    texts = {(event_time(entry.time), entry.order, msgspec.json.encode(entry).decode()) for entry in entries}
    return f"[{','.join(text for *_, text in sorted(texts)[-MAX_CHANGES:])}]"


def _newest(entries: list[Entry]) -> tuple[int, int]:
    return max(((event_time(entry.time), entry.order) for entry in entries), default=(0, 0))


def may_be_by(person: str, note: str) -> bool:
    """Tell, without reading a note, whether it could have a change by somebody."""
    return msgspec.json.encode(person).decode() in note


def as_events(notes: Iterable[tuple[str, str, str, str]]) -> Events:
    """Return the changes in some notes, each of which comes after its context, item and annotator."""
    rows = [(*subject, *entry) for *subject, note in notes for entry in entries_in(note)]
    if not rows:
        return Events.empty()
    context, item, annotator, time, order, variant, by, label = zip(*rows, strict=True)
    names = {"context": context, "item": item, "annotator": annotator, "sample": by, "label": label}
    columns: dict[str, Any] = {field: Column.of(values) for field, values in names.items()}
    return Events.of(Kind.CHANGE, time, order=order, variant=variant, **columns)


def _entries(changes: Events) -> Iterator[Entry]:
    columns = changes.time, changes.order, changes.variant, changes.sample, changes.label
    return map(Entry, *(column.tolist() for column in columns))


class History:
    """A note for each subject, with its changes in JSON.

    An item's goes to the cold store with it. Its version is the time and order of its newest change, as listed.
    """

    def __init__(self, graph: Graph, values: Values) -> None:
        self.of_items = Notes(graph, values, Kind.CHANGE)
        self._of_contexts: dict[str, dict[str, str]] = {}  # then by annotator, who is blank for declarations
        self._graph, self._text_bytes = graph, 0

    def record(self, changes: Events) -> None:
        """Add some `CHANGE` events."""
        if not len(changes):
            return
        is_gold = changes.item.mask(bool)
        gold, others = changes.take(is_gold), changes.take(~is_gold)
        if len(gold):
            items = self._graph.items.numbers(self._graph.contexts.numbers(gold.context), gold.item)
            by_item: defaultdict[int, list[Entry]] = defaultdict(list)
            for item, entry in zip(items.tolist(), _entries(gold), strict=True):
                by_item[item].append(entry)
            for item, note in self._notes_of(np.array(list(by_item))):
                by_item[item] += entries_in(note)
            self._set_items(by_item)
        subjects = zip(others.context.tolist(), others.annotator.tolist(), strict=True)
        for (context, annotator), entry in zip(subjects, _entries(others), strict=True):
            known = entries_in(self._of_contexts.get(context, {}).get(annotator, "[]"))
            self._set(context, annotator, [*known, entry])

    def _notes_of(self, items: Ints) -> Iterator[tuple[int, str]]:
        items = items[self.of_items.has(items)]
        return zip(items.tolist(), self.of_items.at(items), strict=True)

    def _set_items(self, by_item: dict[int, list[Entry]]) -> None:
        table, items = self.of_items, np.array(list(by_item), np.intp)
        time, order = np.array([_newest(entries) for entries in by_item.values()], np.int64).T
        table.ensure_size(self._graph.items.size)
        table.time[items] = NO_TIME  # so that any version replaces it
        table.record_for(items, time, order, Column.of(list(map(_note, by_item.values()))))

    def _set(self, context: str, annotator: str, entries: list[Entry]) -> None:
        notes = self._of_contexts.setdefault(context, {})
        if annotator in notes:
            self._text_bytes -= _ENTRY_BYTES + len(notes.pop(annotator))
        if entries:
            notes[annotator] = _note(entries)
            self._text_bytes += _ENTRY_BYTES + len(notes[annotator])
        elif not notes:
            del self._of_contexts[context]

    def of_rules(self, contexts: Iterable[str]) -> Events:
        """Return the declarations and rulings in some contexts. The blank one has the rulings that hold in all."""
        notes = ((context, "", *each) for context in contexts for each in self._of_contexts.get(context, {}).items())
        return as_events(notes)

    def forget_contexts(self, contexts: Collection[str]) -> None:
        """Forget the declarations and rulings in some contexts."""
        for context in self._of_contexts.keys() & set(contexts):
            for annotator in list(self._of_contexts[context]):
                self._set(context, annotator, [])

    def forget_people(self, is_erased: Callable[[str], bool], kept_in: Collection[str]) -> None:
        """Forget the changes in memory that are by some people or about them, but for those in some contexts."""
        for context in self._of_contexts.keys() - set(kept_in):
            for annotator, note in list(self._of_contexts[context].items()):
                kept = [entry for entry in entries_in(note) if not (is_erased(annotator) or is_erased(entry.by))]
                self._set(context, annotator, kept)
        graph, changed = self._graph, {}
        for item, note in self._notes_of(np.arange(self.of_items.size)):
            entries = entries_in(note)
            kept = [entry for entry in entries if not is_erased(entry.by)]
            if len(kept) < len(entries) and graph.contexts.names.names[graph.items.context[item]] not in kept_in:
                changed[item] = kept
        if changed:
            self._set_items(changed)

    @property
    def nbytes(self) -> int:
        return self.of_items.nbytes + self._text_bytes


def authors_in(notes: Iterable[str]) -> set[str]:
    """Return those who made the changes in some notes."""
    return {entry.by for entry in chain.from_iterable(map(entries_in, notes))}
