"""Read the label cells that give probabilities, such as `{"cat": 0.8, "dog": 0.2}`."""

from typing import Any

from streamctx.core.events import where
from streamctx.core.fields import shown
from streamctx.core.values import LARGEST_REAL, from_probabilities, has_probabilities
from streamctx.files.answers import Answers
from streamctx.files.parts import Part
from streamctx.files.values import structure


def read_probabilities(part: Part, answers: Answers) -> Part:
    """Turn the cells that spell an object of numbers into probabilities, where labels name classes.

    Among such cells, one that was cut short or mangled skips its row.
    """
    settings, label = answers.settings, part.rows.label
    if not (settings.has_classes or settings.varies_by_context):
        return part
    if not any("{" in cell for cell in label.values if isinstance(cell, str)):
        return part
    declared = {name for rules in settings.layers for name in rules.class_names}
    read = label.map(lambda cell: cell if cell in declared else _probabilities(cell))
    has_classes = part.where("context", lambda given: answers.settings_of(given).has_classes)
    part = part.with_column("label", where(has_classes, read, label))
    if not any(map(has_probabilities, read.values)):
        return part
    is_broken = has_classes & read.mask(lambda cell: cell not in declared and _is_broken(cell))
    for line, cell in part.take(is_broken).cells("label"):
        answers.report.skip(line, f"`label` {shown(cell)} begins like probabilities, but is not valid JSON")
    return part.take(~is_broken)


def _is_broken(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lstrip().startswith("{") and isinstance(structure(cell), str)


def _probabilities(cell: Any) -> Any:
    given = structure(cell) if isinstance(cell, str) else None
    if not (given and isinstance(given, dict) and all(map(_is_number, given.values()))):
        return cell
    return from_probabilities({name: float(number) for name, number in given.items()})


def _is_number(value: object) -> bool:
    return isinstance(value, float) or (type(value) is int and abs(value) <= LARGEST_REAL)
