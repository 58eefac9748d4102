"""Labels that name a class, or a level of a scale."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from streamctx import values
from streamctx.families.categorical.classes import Classes, as_levels, declared_classes, found_classes
from streamctx.values import Value

if TYPE_CHECKING:
    from streamctx.config.model import ContextSettings, ModelSettings
    from streamctx.families.protocols import Bank, Updated
    from streamctx.labels.graph import Graph

_SHOWN_IN_ERROR = 10  # classes


class Categorical:
    """A reading, and its term, is the spelling of a class."""

    has_classes = True

    def read(self, settings: "ContextSettings", label: Value) -> str:
        """Return the class's spelling: as declared, or else as given."""
        if label is None or isinstance(label, tuple):
            raise ValueError("is an array, but the context is categorical; declare it with --type vector")
        name = values.spelling(label)
        if settings.class_names:
            return _read_declared(settings, name)
        if settings.type == "ordinal":
            return _read_level(name)
        if settings.type is None and values.is_fractional(name):
            raise ValueError("is fractional; say what it is with --type scalar or --type categorical")
        if settings.type is None and name.startswith("[") and _is_array(name):
            raise ValueError("is an array; say what it is with --type vector or --type categorical")
        return name

    def term(self, reading: str) -> str:
        """Return the spelling."""
        return reading

    def domain(
        self, settings: "ContextSettings", terms: Mapping[str, int], of_gold: Collection[str]
    ) -> tuple[Classes, float]:
        """Return the declared classes, or else those that labels name."""
        declared = settings.class_names
        classes, margin = (declared_classes(declared), float("inf")) if declared else found_classes(terms, of_gold)
        return as_levels(classes, declared) if settings.type == "ordinal" else classes, margin

    def can_settle(self, settings: "ContextSettings") -> bool:
        """Say yes: there is a default confidence."""
        return True

    def bank(self, graph: "Graph", settings: "ModelSettings", updated: "Updated", earlier: Sequence["Bank"]) -> "Bank":
        """Return an empty bank."""
        from streamctx.families.categorical.bank import CategoricalBank

        return CategoricalBank(graph, settings, updated, earlier)


def _read_declared(settings: "ContextSettings", name: str) -> str:
    found = settings.declared_class(name)
    if found is None:
        names = settings.class_names
        shown = ", ".join(names[:_SHOWN_IN_ERROR]) + (", …" if len(names) > _SHOWN_IN_ERROR else "")
        raise ValueError(f"is not one of the declared classes ({shown})")
    return found


def _read_level(name: str) -> str:
    if not values.is_number(name):
        raise ValueError(
            "is not a number, so its place on the scale is unknown; name the levels in order with --classes"
        )
    return values.spelling(float(name))


def _is_array(text: str) -> bool:
    try:
        values.as_reals(text)
    except ValueError:
        return False
    return True
