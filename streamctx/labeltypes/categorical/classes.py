"""A context's classes: which spellings mean the same, how each class is published, and which are too rare to fit."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from streamctx.core import values
from streamctx.core.id_keys import id_key
from streamctx.core.limits import MAX_MATRIX_CLASSES
from streamctx.inference.protocols import Scale
from streamctx.labeltypes.categorical.constants import RARE

_NEVER_RARE = 2  # the commonest classes
_TAG_BITS = 52

_class_key = lru_cache(maxsize=2**14)(values.class_key)


class Named(NamedTuple):
    """The classes to which a label gives probabilities: the part of it that bears on its context's domain."""

    spellings: tuple[str, ...]
    is_prediction: bool


class Soft(NamedTuple):
    """A parsed soft label or prediction."""

    named: Named
    probabilities: tuple[float, ...]  # of each spelling; their sum is near 1


def as_class(reading: str | Soft) -> str:
    """Return the spelling of the class that a label votes for: its likeliest, and of tied ones the first."""
    if isinstance(reading, str):
        return reading
    return reading.named.spellings[reading.probabilities.index(max(reading.probabilities))]


@lru_cache(maxsize=2**14)
def tag(key: str) -> int:
    """Return a number for a class that is the same in every process."""
    return id_key(key) % (1 << _TAG_BITS)


@dataclass(frozen=True)
class Classes:
    """The classes of a context. A *key* identifies a class, and a *name* is how it is published.

    A rare class, which is most often a typo, stays out of the fit and out of the posteriors of other items.
    """

    keys: tuple[str, ...]  # of the classes that are fitted; sorted, unless they are levels
    names: tuple[str, ...]
    rare: tuple[tuple[str, str], ...] = ()  # keys and names, sorted
    exact: bool = False  # whether keys are spellings, since declared classes differ only in case
    is_ordered: bool = False  # whether they are levels; the fitted ones then come in their order
    has_probabilities: bool = False  # whether any label gives some
    off_scale: frozenset[str] = frozenset()  # the names of the rare levels that belong to no scale, or to another

    @cached_property
    def name_of(self) -> dict[str, str]:
        """The name of every class, by key, in order."""
        return dict(sorted([*zip(self.keys, self.names, strict=True), *self.rare]))

    @cached_property
    def place_of(self) -> dict[str, int]:
        """The place of each fitted class, by key."""
        return {key: place for place, key in enumerate(self.keys)}

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The names of all classes."""
        return tuple(self.name_of.values())

    @cached_property
    def name_of_tag(self) -> dict[int, str]:
        """The name of every class, by tag."""
        return {tag(key): name for key, name in self.name_of.items()}

    @cached_property
    def level_of(self) -> dict[str, float]:
        """Each level's number, by name: its own if all are numbers, or else its place, from 1."""
        if all(map(values.is_number, self.classes)):
            return {name: float(name) for name in self.classes}
        return {name: float(place) for place, name in enumerate(self.names, 1)}

    def scale(self, names: tuple[str, ...]) -> Scale:
        """Return some of the classes, with their levels if they are ordered or are all numbers."""
        has_levels = self.is_ordered or all(map(values.is_number, self.classes))
        return Scale(names, tuple(map(self.level_of.__getitem__, names)) if has_levels else None)

    def key(self, spelling: str) -> str:
        """Return the key of a spelling's class."""
        return spelling if self.exact else _class_key(spelling)

    def accepts(self, term: str | Named) -> bool:
        """Accept every label, but a prediction only if it names a known class and the classes are few enough."""
        if isinstance(term, str) or not term.is_prediction:
            return True
        return len(self.keys) <= MAX_MATRIX_CLASSES and self.key(term.spellings[0]) in self.name_of

    def published(self, reading: str | Soft) -> str:
        """Return the name of the class that a label votes for."""
        spelling = as_class(reading)
        return self.name_of.get(self.key(spelling), spelling)


@lru_cache(maxsize=64)
def declared_classes(names: tuple[str, ...]) -> Classes:
    """Return classes that settings declare. None is rare."""
    exact = len(set(map(_class_key, names))) < len(names)
    keyed = sorted((name if exact else _class_key(name), name) for name in names)
    return Classes(tuple(key for key, _ in keyed), tuple(name for _, name in keyed), exact=exact)


def found_classes(spellings: Mapping[str, int], of_gold: Collection[str]) -> tuple[Classes, float]:
    """Return the classes that labels name, each under its commonest spelling, and by how many labels that holds.

    >>> found_classes({"yes": 90, "Yes": 9, "no": 50, "yse": 1}, of_gold=())[0]
    Classes(keys=('no', 'yes'), names=('no', 'yes'), rare=(('yse', 'yse'),), ...)
    """
    if min(spellings.values()) >= RARE.labels or len(spellings) <= _NEVER_RARE:
        plain = _one_class_each(frozenset(spellings))
        if plain:
            return plain, min(spellings.values()) - RARE.labels if len(spellings) > _NEVER_RARE else float("inf")

    margin = float("inf")
    name_of: dict[str, str] = {}
    labels_of = Counter[str]()
    for spelling in sorted(spellings, key=lambda spelling: (-spellings[spelling], spelling)):
        key = _class_key(spelling)
        commonest = name_of.setdefault(key, spelling)
        labels_of[key] += spellings[spelling]
        if commonest != spelling:
            margin = min(margin, spellings[commonest] - spellings[spelling] - 1)

    rare, rare_margin = _rare(labels_of, set(map(_class_key, of_gold)))
    keys = tuple(sorted(name_of.keys() - rare))
    names = tuple(map(name_of.__getitem__, keys))
    rare_names = tuple((key, name_of[key]) for key in sorted(rare))
    return _shared(Classes(keys, names, rare_names)), min(margin, rare_margin)


@lru_cache(maxsize=64)
def _one_class_each(spellings: frozenset[str]) -> Classes | None:
    """Return the classes of the usual context, in which no two spellings mean the same."""
    classes = declared_classes(tuple(spellings))
    return None if classes.exact else _shared(classes)


def _rare(labels_of: Counter[str], of_gold: set[str]) -> tuple[set[str], float]:
    """Return the keys of the rare classes, and how many labels can come or go without changing that."""
    if len(labels_of) <= _NEVER_RARE:
        return set(), float("inf")
    total = labels_of.total()
    ranked = sorted(labels_of, key=lambda key: (-labels_of[key], key))
    candidates = [key for key in ranked[_NEVER_RARE:] if key not in of_gold]
    rare = {key for key in candidates if labels_of[key] < RARE.labels and labels_of[key] * RARE.one_in <= total}
    rare_labels = sum(map(labels_of.__getitem__, rare))
    has_long_tail = rare_labels * RARE.long_tail_one_in > total
    # Any one label can tip a small class, so only contexts with none have a margin.
    margin = labels_of[ranked[-1]] - RARE.labels
    return set() if has_long_tail else rare, margin


@lru_cache(maxsize=64)
def _shared(classes: Classes) -> Classes:
    """Return one object for equal classes, which many contexts have."""
    return classes
