"""What labels say: each distinct answer in a context, and the classes or vector length that they add up to."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from streamctx import values
from streamctx.arrays import Ints, add, distinct
from streamctx.events import Column, id_key
from streamctx.state.graph import Children, Graph
from streamctx.state.tables import Names, column
from streamctx.values import Value

NOTHING = 0
"""The answer, and the term, of a label that is retracted or does not stand."""
SKIP = 1
IGNORED = 2
"""The term of an answer that the context's settings cannot read."""


@dataclass(frozen=True)
class Layout:
    """What a context's truth ranges over: classes, or `dimensions` real numbers, or as yet nothing."""

    keys: tuple[str, ...] = ()  # what identifies each class, sorted
    names: tuple[str, ...] = ()  # how each is published
    dimensions: int = 0

    @cached_property
    def tags(self) -> Ints:
        """A number for each class that is the same in every process, and that a float holds exactly."""
        return np.array([_tag(key) for key in self.keys], np.int64)

    @cached_property
    def name_of_tag(self) -> dict[int, str]:
        """Published names by tag."""
        return dict(zip(self.tags.tolist(), self.names, strict=True))


class Terms(Children):
    """A context's different spellings or, for real values, its different vector lengths."""

    def __init__(self) -> None:
        """Start with the terms `NOTHING`, `SKIP` and `IGNORED`."""
        super().__init__()
        self.count = column(np.int64)  # standing labels, gold included
        self.place = column(np.int32)  # of its class in the context's layout
        self.tag = column(np.int64)  # of its class
        self.counts = column(bool)  # whether it is in the layout at all
        self.rows(np.zeros(3, np.int32), np.arange(3))


class Answers(Children):
    """Reads each distinct (context, label as given) once, and keeps every context's layout current."""

    def __init__(self, graph: Graph) -> None:
        """Start with the answer `NOTHING`."""
        super().__init__()
        self.term = column(np.int32)
        self.given = Names[Value](None)
        self.reading: list[str | tuple[float, ...] | None] = [None]  # by answer
        self.terms = Terms()
        self.layouts: dict[int, Layout] = {}  # by context
        self._term_names = Names[str | int](-1, -2, -3)
        self._contested: set[int] = set()  # contexts whose layout depends on which term is commonest
        self._graph = graph
        self.rows(np.zeros(1, np.int32), np.zeros(1, np.int32))

    def read(self, context: Ints, labels: Column[Value]) -> Ints:
        """Return each row's answer, adding the new ones."""
        rows = self.rows(context, self.given.numbers(labels.values)[labels.codes])
        self.terms.of_context.reach(len(self._graph.contexts))
        new = np.arange(len(self.reading), self.size)
        readable, names = [], list[str | int]()
        for row, number, label in zip(new, self.context[new].tolist(), self.given.at(self.name[new]), strict=True):
            try:
                reading = self._graph.settings[number].read(label)
            except ValueError:
                reading, self.term[row] = None, IGNORED
            else:
                self.term[row] = SKIP
            self.reading.append(reading)
            if reading is not None:
                readable.append(row)
                names.append(reading if isinstance(reading, str) else len(reading))
        if readable:
            self.term[readable] = self.terms.rows(self.context[readable], self._term_names.numbers(names))
        return rows

    def replace(self, old: Ints, new: Ints) -> dict[int, Layout]:
        """Count labels that changed their answer. Return the former layout of each context whose layout moved."""
        terms, old, new = self.terms, self.term[old], self.term[new]
        touched = distinct(np.concatenate([old, new]))
        touched = touched[touched > IGNORED]
        stood = terms.count[touched] > 0
        add(terms.count, old, np.full(len(old), -1))
        add(terms.count, new, np.full(len(new), 1))
        review = set(terms.context[touched[stood != (terms.count[touched] > 0)]].tolist())
        review |= self._contested.intersection(terms.context[touched].tolist())
        former = {context: self.layout(context) for context in sorted(review)}
        for context in former:
            self._review(context)
        return {context: layout for context, layout in former.items() if layout != self.layout(context)}

    def layout(self, context: int) -> Layout:
        """Return a context's layout."""
        return self.layouts.get(context, _EMPTY)

    def published(self, answer: int) -> str | tuple[float, ...]:
        """Return the class name, or the numbers, of an answer that counts."""
        reading = self.reading[answer]
        if isinstance(reading, tuple):
            return reading
        return self.layout(int(self.context[answer])).names[int(self.terms.place[self.term[answer]])]

    def class_key(self, term: int) -> str:
        """Return what identifies a spelling's class, whether or not any standing label has it."""
        name = str(self._term_names.names[self.terms.name[term]])
        return name if self._graph.settings[self.terms.context[term]].class_names else values.class_key(name)

    def _review(self, context: int) -> None:
        terms, settings = self.terms, self._graph.settings[context]
        rows = terms.of_context.members(np.array([context]))
        terms.counts[rows] = False
        rows = rows[terms.count[rows] > 0]
        counts, names = terms.count[rows].tolist(), self._term_names.at(terms.name[rows])
        ranked = sorted(zip((-count for count in counts), names, rows.tolist(), strict=True))
        if not ranked:
            layout = _EMPTY
        elif settings.real:
            layout = Layout(dimensions=int(ranked[0][1]))
            terms.counts[ranked[0][2]] = True
        else:
            key_of = _keys(settings.class_names or [str(name) for _, name, _ in ranked], bool(settings.class_names))
            name_of = {key: name for name, key in reversed(key_of.items())}  # the commonest spelling comes last
            keys = tuple(sorted(name_of))
            layout = Layout(keys, tuple(name_of[key] for key in keys))
            place = {key: number for number, key in enumerate(keys)}
            terms.place[rows] = [place[key_of[str(name)]] for name in names]
            terms.tag[rows] = [_tag(keys[number]) for number in terms.place[rows].tolist()]
            terms.counts[rows] = True
        if len(ranked) > max(len(layout.keys), 1):
            self._contested.add(context)
        else:
            self._contested.discard(context)
        self.layouts[context] = _shared(layout)

    @property
    def nbytes(self) -> int:
        """The memory in use."""
        return super().nbytes + self.terms.nbytes + self.given.nbytes + self._term_names.nbytes


_EMPTY = Layout()


@lru_cache(maxsize=64)
def _shared(layout: Layout) -> Layout:
    """Return one object for equal layouts, which many contexts have."""
    return layout


@lru_cache(maxsize=2**14)
def _tag(key: str) -> int:
    return id_key(key) % 2**52


def _keys(names: tuple[str, ...] | list[str], declared: bool) -> dict[str, str]:
    """Map spellings to class keys. Declared classes that differ only in case stay apart."""
    keys = {name: values.class_key(name) for name in names}
    if declared and len(set(keys.values())) < len(keys):
        return {name: name for name in names}
    return keys
