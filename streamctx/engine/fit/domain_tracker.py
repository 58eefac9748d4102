"""Count each context's standing labels by term, and keep the domain that follows from the counts."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from streamctx import labeltypes
from streamctx.config.model import ContextSettings
from streamctx.core.columns.arrays import Bools, Ints, totals
from streamctx.core.columns.grouping import unique_pairs
from streamctx.core.columns.index import Names
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.table import renumber_keys
from streamctx.core.events import Column
from streamctx.core.options import NO, YES, is_yes_or_no
from streamctx.engine.fit.givers import Givers
from streamctx.engine.fit.readings import Outcome, Readings
from streamctx.inference.protocols import Domain
from streamctx.labeltypes.base.codec import TermCounts
from streamctx.store.bundle import Part
from streamctx.store.graph import GOLD, Graph

_OF_AN_OPTION = ContextSettings(classes=(NO, YES))  # an option has both classes, even before labels name them


@dataclass(slots=True)
class _Counts:
    labels: dict[Hashable, int] = field(default_factory=dict)  # gold included
    gold: dict[Hashable, int] = field(default_factory=dict)
    margin: float = -1  # labels that can yet come or go without changing the domain


class DomainTracker:
    """A context has a domain for as long as it has a readable label, or gold."""

    def __init__(self, graph: Graph) -> None:
        self.by_context: dict[int, Domain] = {}
        self._graph = graph
        self._counts: dict[int, _Counts] = {}
        self._changes: list[Ints] = []  # since the last review: rows of contexts, terms, labels and gold
        self._in_doubt: set[int] = set()  # the contexts whose domains may have changed since then
        self._terms = Names[Hashable]()  # numbers the terms in `_changes`
        self._givers = Givers(graph)
        self._rejects_some = graph.contexts.attach(Flags())  # has labels that its domain does not accept
        graph.contexts.on_keep(self._follow_contexts)

    def _follow_contexts(self, renumbered: Ints) -> None:
        renumber_keys(self.by_context, renumbered)
        renumber_keys(self._counts, renumbered)

    def count(self, readings: Readings, annotators: Ints, sign: int) -> None:
        """Note labels that have come or, with a sign of -1, gone. They are counted at the next review."""
        at = np.flatnonzero(readings.outcome >= Outcome.READABLE)
        terms = self._terms.numbers(readings.term.values).take(readings.term.codes[at])
        contexts, terms, place = unique_pairs(readings.context[at], terms)
        labels = np.bincount(place, minlength=len(terms))
        gold = np.bincount(place[annotators[at] == GOLD], minlength=len(terms))
        self._in_doubt.update(self._givers.count(readings, annotators, at, sign))
        self._changes.append(np.array([contexts, terms, sign * labels, sign * gold]))

    def _add_up_changes(self) -> None:
        """Bring the counts up to date, and note the contexts whose domains may have changed."""
        if not self._changes:
            return
        changes = np.concatenate(self._changes, axis=1)
        contexts, terms, place = unique_pairs(changes[0], changes[1])
        labels, gold = totals(changes[2:], place, len(terms)).astype(int).tolist()
        in_doubt = self._in_doubt
        for context, term, change, change_of_gold in zip(
            contexts.tolist(), self._terms.at(terms), labels, gold, strict=True
        ):
            counts = self._counts.get(context) or self._counts.setdefault(context, _Counts())
            counts.margin -= abs(change)
            if (change and _add(counts.labels, term, change)) or counts.margin < 0:
                in_doubt.add(context)
            if change_of_gold and _add(counts.gold, term, change_of_gold):
                in_doubt.add(context)
        self._changes, self._terms = [], Names()

    def review(self) -> dict[int, Domain | None]:
        """Return the domains that have changed, and `None` for each context that has lost its own."""
        changed: dict[int, Domain | None] = {}
        self._add_up_changes()
        in_doubt, self._in_doubt = self._in_doubt, set()
        for context in sorted(in_doubt):
            counts = self._counts[context]
            if not counts.labels:
                del self._counts[context]
                if self.by_context.pop(context, None):
                    changed[context] = None
                continue
            settings = self._graph.contexts.settings(context)
            if settings.has_open_classes and is_yes_or_no(self._graph.contexts.names.names[context], counts.labels):
                settings = _OF_AN_OPTION
            terms = TermCounts(counts.labels, counts.gold, self._givers.sole(context, counts.labels))
            domain, counts.margin = labeltypes.codec_of(settings).domain(settings, terms)
            self._rejects_some.marked[context] = not all(map(domain.accepts, counts.labels))
            if domain != self.by_context.get(context):
                changed[context] = self.by_context[context] = domain
        return changed

    def forget(self, contexts: Ints) -> None:
        """Drop all counts of some contexts. They lose their domains at the next review."""
        self._add_up_changes()
        for context in self._counts.keys() & contexts.tolist():
            self._counts[context] = _Counts()
            self._givers.forget(context)
            self._in_doubt.add(context)

    def dump(self, contexts: Ints) -> Part:
        """Return the counts of some contexts, as of the last review."""
        own = [self._counts.get(context) or _Counts() for context in contexts.tolist()]
        terms = zip(contexts.tolist(), own, strict=True)
        givers = [self._givers.sums(context, term) for context, counts in terms for term in counts.labels]
        keys, squares = np.array(givers, np.int64).reshape(-1, 2).T
        columns = {
            "giver_keys": keys,
            "giver_squares": squares,
            "term": Column.of([term for counts in own for term in counts.labels]),
            "labels": np.array([count for counts in own for count in counts.labels.values()], np.int64),
            "gold": np.array([counts.gold.get(term, 0) for counts in own for term in counts.labels], np.int64),
        }
        return Part(np.array([len(counts.labels) for counts in own], np.intp), columns)

    def load(self, contexts: Ints, part: Part) -> None:
        """Restore what `dump` returned. The contexts get their domains at the next review."""
        if len(part):
            columns = (
                part.segments.spread(contexts),
                part["term"],
                *map(part.numbers, ("labels", "gold", "giver_keys", "giver_squares")),
            )
            for context, stored, labels, gold, *of_givers in zip(*(each.tolist() for each in columns), strict=True):
                term = labeltypes.codec_of(self._graph.contexts.settings(context)).stored_term(stored)
                counts = self._counts.setdefault(context, _Counts())
                _add(counts.labels, term, labels)
                _add(counts.gold, term, gold)
                self._givers.add(context, term, *of_givers)
                self._in_doubt.add(context)

    def has_gold(self, context: int) -> bool:
        return context in self._counts and bool(self._counts[context].gold)

    def ignored_predictions(self, contexts: Ints) -> Ints:
        """Count the predictions that do not fit each context's classes. Classes reject no other kind of label."""
        ignored = np.zeros(len(contexts), np.int64)
        for place in np.flatnonzero(self._rejects_some.marked.take(contexts)).tolist():
            if (domain := self.by_context.get(context := int(contexts[place]))) and domain.classes:
                ignored[place] = sum(n for term, n in self._counts[context].labels.items() if not domain.accepts(term))
        return ignored

    def accepted(self, readings: Readings, set_aside: Flags) -> Bools:
        """Tell which labels count: they are readable, their context is not set aside, and its domain accepts them."""
        accepted: Bools = readings.outcome >= Outcome.READABLE
        if set_aside:
            accepted &= ~set_aside.marked.take(readings.context)
        at = np.flatnonzero(accepted & self._rejects_some.marked.take(readings.context))
        if not len(at):
            return accepted
        contexts, codes, place = unique_pairs(readings.context[at], readings.term.codes[at])
        terms = map(readings.term.values.__getitem__, codes.tolist())
        domains = map(self.by_context.__getitem__, contexts.tolist())
        accepted[at] = np.array([domain.accepts(term) for domain, term in zip(domains, terms, strict=True)]).take(place)
        return accepted

    def published(self, readings: Readings, at: Ints) -> list[str | float | list[float]]:
        """Return some readable labels, of contexts that have a domain, as users are shown them."""
        answers = readings.reading.take(at).tolist()
        domains = map(self.by_context.__getitem__, readings.context[at].tolist())
        return [domain.published(answer) for domain, answer in zip(domains, answers, strict=True)]


def _add(counts: dict[Hashable, int], term: Hashable, change: int) -> bool:
    """Add to a count, and drop it at 0. Tell whether the term came or went."""
    former = counts.pop(term, 0)
    if former + change:
        counts[term] = former + change
    return not (former and former + change)
