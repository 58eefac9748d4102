"""Find the predictions that name none of their context's classes, as when a model numbers what annotators name."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import TypeAlias

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.columns.grouping import unique_pairs
from streamctx.core.events import Events, Kind
from streamctx.core.fields import shown
from streamctx.core.values import Tag, Value, class_key, class_keys, linked_keys, tag_of
from streamctx.ingest.validate import Checked

_SHOWN = 3  # classes of each side, in a reason

Rows: TypeAlias = Events | Checked


def predicted_contexts(rows: Rows) -> list[str]:
    """Return the contexts in which there are predictions."""
    if tuple not in map(type, rows.label.values):
        return []
    return sorted(set(rows.context.take(rows.label.mask(_is_prediction)).values))


def classes_named(batches: Iterable[Rows]) -> defaultdict[str, set[str]]:
    """Return the keys of the classes that labels and gold name, by context."""
    named: defaultdict[str, set[str]] = defaultdict(set)
    for rows in batches:
        answers = (rows.kind == Kind.LABEL) | (rows.kind == Kind.GOLD)
        contexts, labels, _ = unique_pairs(rows.context.codes[answers], rows.label.codes[answers])
        for context, code in zip(contexts.tolist(), labels.tolist(), strict=True):
            if not _is_prediction(label := rows.label.values[code]):
                named[rows.context.values[context]].update(class_keys(label))
    return named


def mismatches(rows: Rows, settings: ModelSettings, in_use: Callable[[str], Collection[str]]) -> dict[int, str]:
    """Return, by row, why a mismatched prediction is refused. `in_use` gives the classes of a context's labels."""
    contexts = [name for name in predicted_contexts(rows) if settings.for_context(name).has_open_classes]
    if not contexts:
        return {}
    at = np.flatnonzero(rows.label.numbers(_is_prediction))
    predicted: defaultdict[str, dict[int, frozenset[str]]] = defaultdict(dict)
    keys = rows.label.take(at).map(lambda label: frozenset(class_keys(label)))
    for row, context, own in zip(at.tolist(), rows.context.take(at).tolist(), keys.tolist(), strict=True):
        predicted[context][row] = own
    beside = classes_named([rows])
    reasons: dict[int, str] = {}
    for context in contexts:
        if labelled := beside[context] | set(map(class_key, in_use(context))):
            known = linked_keys(labelled, set(predicted[context].values()))
            reasons |= {row: _reason(own, labelled) for row, own in predicted[context].items() if known.isdisjoint(own)}
    return dict(sorted(reasons.items()))


def _is_prediction(label: Value) -> bool:
    return tag_of(label) == Tag.PREDICTION


def _reason(predicted: Collection[str], labelled: Collection[str]) -> str:
    ours, theirs = (", ".join(map(shown, sorted(keys)[:_SHOWN])) for keys in (predicted, labelled))
    return (
        f"the prediction's classes, such as {ours}, match none of the labels', such as {theirs}; "
        "name them as the labels do"
    )
