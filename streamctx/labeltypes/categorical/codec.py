"""Labels that name a class, or a level of a scale."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Any, cast

from streamctx.config.model import ContextSettings
from streamctx.core import values
from streamctx.core.fields import WrongTypeError
from streamctx.core.limits import MAX_MATRIX_CLASSES
from streamctx.core.values import Value
from streamctx.labeltypes.base.codec import Codec, TermCounts
from streamctx.labeltypes.categorical.classes import Classes, Named, Soft, declared_classes, found_classes
from streamctx.labeltypes.categorical.scale import off_scale

_SHOWN_IN_ERROR = 10  # classes
_LONGEST_SHOWN = 60  # characters

_spelling = lru_cache(maxsize=2**12)(values.spelling)


class CategoricalCodec(Codec):
    """A reading, and its term, is the spelling of a class; or else they are `Soft` and `Named`."""

    def read(self, settings: ContextSettings, label: Value) -> str | Soft:
        """Return the class's spelling, as declared or else as given; or those of several, with their probabilities."""
        if values.has_probabilities(label):
            return _read_soft(settings, label)
        if values.tag_of(label):
            raise ValueError("is not a class, nor probabilities of classes")
        if label is None or isinstance(label, tuple):
            raise WrongTypeError(
                f"is an array, but the context is {settings.type or 'categorical'}; declare it with --type vector"
            )
        name = _read_class(settings, values.spelling(label))
        if settings.type is None and not settings.class_names:
            _check_is_no_number(name)
        return name

    def term(self, reading: str | Soft) -> str | Named:
        return reading if isinstance(reading, str) else reading.named

    def stored_term(self, stored: Any) -> str | Named:
        return stored if isinstance(stored, str) else Named(*stored)

    def reads_givers(self, settings: ContextSettings) -> bool:
        """Find the scale of ratings whose levels are not declared."""
        return settings.type == "ordinal" and not settings.class_names

    def domain(self, settings: ContextSettings, counts: TermCounts) -> tuple[Classes, float]:
        """Return the declared classes, or else those that labels name. One given a probability is never rare."""
        declared = settings.class_names
        terms = counts.labels if declared else _without_stray_predictions(counts.labels)
        soft = [term for term in terms if not isinstance(term, str)]
        if declared:
            classes, margin = declared_classes(declared), float("inf")
        else:
            never_rare = {*counts.of_gold, *chain.from_iterable(term.spellings for term in soft)}
            spellings = _spellings(terms) if soft else cast("Mapping[str, int]", terms)
            sole = {
                term: giver
                for term, giver in counts.sole_givers.items()
                if term in spellings and term not in never_rare
            }
            classes, margin = _found_on_scale(spellings, never_rare, off_scale(spellings, sole) if sole else set())
        if settings.type == "ordinal":
            classes = _as_levels(classes, declared)
        return _with_probabilities(classes) if soft else classes, margin


def _found_on_scale(spellings: Mapping[str, int], never_rare: set[str], off: set[str]) -> tuple[Classes, float]:
    """Return `found_classes`, with the levels that are `off` the scale among the rare ones."""
    if not off:
        return found_classes(spellings, never_rare)
    classes, margin = found_classes({name: n for name, n in spellings.items() if name not in off}, never_rare)
    rare = sorted([*classes.rare, *((classes.key(name), name) for name in off)])
    return replace(classes, rare=tuple(rare), off_scale=frozenset(off)), margin


@lru_cache(maxsize=64)
def _as_levels(classes: Classes, declared: tuple[str, ...]) -> Classes:
    """Put classes in order: as they are declared or, if they are not, by their numbers.

    >>> _as_levels(declared_classes(("10", "2", "1")), ()).names
    ('1', '2', '10')
    """
    names = declared or tuple(sorted(classes.names, key=float))
    return replace(classes, keys=tuple(map(classes.key, names)), names=names, is_ordered=True)


@lru_cache(maxsize=64)
def _with_probabilities(classes: Classes) -> Classes:
    return replace(classes, has_probabilities=True)


def _without_stray_predictions(terms: Mapping[str | Named, int]) -> Mapping[str | Named, int]:
    """Leave out the predictions whose classes have nothing in common with the labels', if there are labels."""
    predictions = {term: _keys(term) for term in terms if not isinstance(term, str) and term.is_prediction}
    if len(predictions) in (0, len(terms)):
        return terms
    labelled = chain.from_iterable(_keys(term) for term in terms if term not in predictions)
    linked = values.linked_keys(labelled, predictions.values())
    return {term: count for term, count in terms.items() if not linked.isdisjoint(_keys(term))}


def _keys(term: str | Named) -> set[str]:
    return set(map(values.class_key, (term,) if isinstance(term, str) else term.spellings))


def _spellings(terms: Mapping[str | Named, int]) -> Counter[str]:
    """Count the labels that use each spelling."""
    counts = Counter[str]()
    for term, labels in terms.items():
        for spelling in (term,) if isinstance(term, str) else term.spellings:
            counts[spelling] += labels
    return counts


def _read_class(settings: ContextSettings, name: str) -> str:
    if names := settings.class_names:
        if (declared := settings.declared_class(name)) is None:
            shown = ", ".join(names[:_SHOWN_IN_ERROR]) + (", …" if len(names) > _SHOWN_IN_ERROR else "")
            raise ValueError(f"is not one of the declared classes ({shown})")
        return declared
    if settings.type != "ordinal":
        return name
    if not values.is_number(name):
        raise ValueError(
            "is not a number, so its place on the scale is unknown; name the levels in order with --classes"
        )
    return values.spelling(float(name))


def _check_is_no_number(name: str) -> None:
    if values.is_fractional(name):
        raise WrongTypeError("is fractional; say what it is with --type scalar or --type categorical")
    if name.startswith("[") and _is_array(name):
        raise WrongTypeError("is an array; say what it is with --type vector or --type categorical")


def _read_soft(settings: ContextSettings, label: values.Tagged) -> Soft:
    names, probabilities = values.names_and_probabilities(label)
    is_prediction = values.tag_of(label) == values.Tag.PREDICTION
    if is_prediction and max(len(settings.class_names), len(names)) > MAX_MATRIX_CLASSES:
        raise ValueError(f"is a prediction among more classes than the limit of {MAX_MATRIX_CLASSES}")
    spellings = []
    for name in map(_spelling, names):
        if not name:
            raise ValueError("gives a probability to a class with a blank name")
        try:
            spellings.append(_read_class(settings, name))
        except ValueError as error:
            raise ValueError(f"names {name[:_LONGEST_SHOWN]!r}, which {error}") from None
    return Soft(Named(tuple(spellings), is_prediction), probabilities)


def _is_array(text: str) -> bool:
    try:
        values.as_reals(text)
    except ValueError:
        return False
    return True


CODEC = CategoricalCodec()
