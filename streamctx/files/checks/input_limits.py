"""Check the contexts and classes of a whole input against their limits."""

from collections import defaultdict
from collections.abc import Hashable
from typing import TypeVar

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.events import Column, Kind
from streamctx.core.fields import shown
from streamctx.core.limits import MAX_CLASSES, MAX_CONTEXTS
from streamctx.core.values import class_keys
from streamctx.ingest.validate import Checked

T = TypeVar("T", bound=Hashable)


def contexts(parts: list[Checked]) -> set[str]:
    """Return the contexts of the rows that were not refused."""
    return set().union(*(_usable(part, part.context).values for part in parts)) - {""}


def only_skips(part: Checked) -> bool:
    """Tell whether every usable row is a skip."""
    kinds = np.delete(part.kind, list(part.problems))
    return bool(np.all(kinds == Kind.LABEL)) and all(label is None for label in _usable(part, part.label).values)


def excess(parts: list[Checked], settings: ModelSettings) -> str | None:
    """Return a message that names the limit which the rows exceed, or `None`."""
    if (n_contexts := len(contexts(parts))) > MAX_CONTEXTS:
        return f"there are {n_contexts:,} contexts, more than the limit of {MAX_CONTEXTS:,}"
    named = sum(len(label) if isinstance(label, tuple) else 1 for part in parts for label in part.label.values)
    if not (settings.has_classes or settings.varies_by_context) or named <= MAX_CLASSES:
        return None
    classes = defaultdict(set)
    for part in parts:
        pairs = zip(_usable(part, part.context).tolist(), _usable(part, part.label).tolist(), strict=True)
        for context, label in set(pairs):
            classes[context].update(class_keys(label))
    for context, names in classes.items():
        if len(names) > MAX_CLASSES and settings.for_context(context).has_classes:
            cause = f"{shown(context)} has {len(names):,} classes, more than the limit of {MAX_CLASSES:,}"
            return f"{cause}; if they are numbers, pass --type scalar"
    return None


def _usable(part: Checked, column: Column[T]) -> Column[T]:
    return column.take(np.delete(np.arange(len(part.kind)), list(part.problems))) if part.problems else column
