"""The forms of Amazon's Crowd HTML elements, which Mechanical Turk and SageMaker share."""

import re
from collections.abc import Iterator
from typing import Any

from streamctx.files.answers import Answers, Origin
from streamctx.files.cells.values import structure

_FREE_TEXT = re.compile(r"comment|feedback", re.IGNORECASE)
_IMAGE_SIZE = "inputImageProperties"


class _Boxes(dict[str, bool]):
    """A group of radio buttons or check boxes, and whether each is ticked."""


class _Chosen(str):
    """The label from a classifier element, which cannot be free text."""

    __slots__ = ()


def fields(form: Any) -> Iterator[tuple[str, Any]]:
    """Yield the answers in a form's JSON under dotted names. A `ValueError` has a message that follows its name."""
    parsed = structure(form) if isinstance(form, str) else form
    pending = [("", part) for part in (parsed if isinstance(parsed, list) else [parsed])]
    if not all(isinstance(part, dict) for _, part in pending):
        raise ValueError("is not the JSON of an object or of a list of objects")
    for path, value in pending:
        if isinstance(value, dict):
            pending += [(f"{path}.{key}".lstrip("."), inner) for key, inner in value.items() if key != _IMAGE_SIZE]
        else:
            yield path, value


def grouped(dotted: dict[str, Any]) -> dict[str, Any]:
    """Return one answer for each element, joining its dotted fields: `x.label`, `x.labels`, `x.on` or `x.<option>`."""
    given: dict[str, Any] = {}
    for name, value in dotted.items():
        stem, _, last = name.rpartition(".")
        if stem and (last.lower() in ("label", "labels") or (last.lower() == "on" and f"{stem}.off" not in dotted)):
            given[stem] = _Chosen(value) if isinstance(value, str) else value
        elif stem and isinstance(value, bool) and isinstance(given.setdefault(stem, _Boxes()), _Boxes):
            given[stem][last] = value
        elif not stem or value is not None:
            given[name] = value
    return given


def add(answers: Answers, origin: Origin, context: str, value: Any) -> None:
    """Add one of the answers that `grouped` returned."""
    declared = answers.settings.for_context(context)
    if _FREE_TEXT.search(context) and answers.questions.undeclared(context):
        if value:
            answers.free_text(context)
    elif isinstance(value, _Boxes):
        answers.questions[context].options.add(value)
        answers.choose(origin, context, [option for option, ticked in value.items() if ticked])
    elif isinstance(value, str) and ("|" in value or declared.options or declared.has_open_classes):
        ticked = value.split("|")  # a plain HTML form joins ticked boxes with a bar
        for text in () if isinstance(value, _Chosen) else ticked:
            answers.questions.count_text(context, text)
        answers.choose(origin, context, ticked)
    else:
        answers.add_json(origin, context, str(value) if isinstance(value, _Chosen) else value)
