"""Read the label cells that hold a list or an object, so that none is taken for a class."""

import re
from typing import Any

from msgspec import UNSET

from streamctx.config.model import ContextSettings
from streamctx.core.events import where
from streamctx.core.fields import listed, shown
from streamctx.core.options import Options
from streamctx.core.values import (
    LARGEST_REAL,
    Tag,
    as_sent,
    from_probabilities,
    has_probabilities,
    is_blank,
    spelling,
    tag_of,
)
from streamctx.files.answers import Answers, Origin
from streamctx.files.cells.values import JOINERS, cell_text, structure
from streamctx.files.parts import Part

_OPENING = re.compile(r"\0\s*[\[{]")
_OF_AN_ORIGIN = ("item", "annotator", "sample", "time", "id", "id_scope", "op")


def read_structures(inputs: list[Answers]) -> None:
    """Read objects of numbers as probabilities, and turn the rows of contexts with options into answers."""
    for one in inputs:
        one.parts = [_read_probabilities(part, one) for part in one.parts]
    with_lists = set().union(*map(_contexts_with_lists, inputs))
    questions, report = inputs[0].questions, inputs[0].report
    if with_options := with_lists | set(questions.multiple()):
        for one in inputs:
            one.parts = [_move_to_answers(part, with_options, one) for part in one.parts]
    if multiple := sorted(filter(questions.is_multiple, with_lists)):
        report.note(f"the labels of {listed(multiple, 5)} are lists, so each option is a yes/no context")
    if single := sorted(name for name in with_lists.difference(multiple) if questions[name].options):
        advice = "for a yes/no context each, name the options with --options"
        report.note(f"no list in {listed(single, 5)} has two options, so they are classes; {advice}")


def _contexts_with_lists(answers: Answers) -> set[str]:
    """Return the contexts in which some label is a list of options, or an object."""
    found = set()
    for part in answers.parts:
        if may_hold_lists(part, answers):
            for given, label in set(zip(part.rows.context.tolist(), part.rows.label.tolist(), strict=True)):
                context = answers.context_of(given)
                if structure_of(label, answers.settings.for_context(context)) is not None:
                    found.add(context)
    return found


def _move_to_answers(part: Part, contexts: set[str], answers: Answers) -> Part:
    """Add the rows of `contexts` to `answers` as choices among options, and return the other rows."""
    is_moved = part.where("context", lambda given: answers.context_of(given) in contexts)
    about_item = part.where("item", lambda item: item not in (None, ""))
    names_context = part.where("context", bool)
    is_moved &= about_item | names_context
    is_moved &= ~part.where("label", has_probabilities)
    is_moved &= part.where("op", lambda op: op not in ("item", "context"))
    taken = part.take(is_moved)
    rows = taken.cells("context", "label", "extras", *_OF_AN_ORIGIN)
    for (line, context, label, extras, *cells), backfill in zip(rows, taken.rows.backfill.tolist(), strict=True):
        fields = dict(zip(_OF_AN_ORIGIN, cells, strict=True))
        origin = Origin(line, **fields, backfill=backfill, sampled=extras.sampled, since=extras.since)
        _add(answers, origin, answers.context_of(context), label)
    return part.take(~is_moved)


def _add(answers: Answers, origin: Origin, context: str, label: Any) -> None:
    value = structure_of(label, answers.settings.for_context(context))
    if label == () or (isinstance(value, list) and all(isinstance(option, str | int) for option in value)):
        answers.choose(origin, context, map(str, value or ()))
    elif value is not None:
        cause = "is an object or a nested list, and a label is a class, a number, probabilities or a list of options"
        answers.report.skip(origin.line, f"`label` {shown(label)} {cause}")
    elif label is UNSET or isinstance(label, tuple) or is_blank(label):
        answers.add(origin, context, None if isinstance(label, str) else label)
    else:
        answers.choose(origin, context, [spelling(label)])


def may_hold_lists(part: Part, answers: Answers) -> bool:
    """Tell cheaply whether some label could be a list of options."""
    settings = answers.settings
    if answers.is_message_log:
        return Tag.OPTIONS in map(tag_of, part.rows.label.values)
    if settings.may_have_options:
        return True
    if not (settings.has_classes or settings.varies_by_context):
        return False
    if any(tag_of(label) == Tag.OPTIONS for label in part.rows.label.values if isinstance(label, tuple)):
        return True
    texts = [label for label in part.rows.label.values if isinstance(label, str)]
    return _OPENING.search("\0".join(["", *texts])) is not None


def structure_of(label: Any, declared: ContextSettings) -> list[Any] | dict[str, Any] | None:
    """Return the list or object that a label spells, or `None`. A list of numbers counts only with `options`."""
    if not declared.has_classes or not isinstance(label, str | tuple) or label in declared.class_names:
        return None
    if has_probabilities(label):
        return None
    value = structure(label) if isinstance(label, str) else as_sent(label)
    if tag_of(label) == Tag.OPTIONS:
        return list(map(cell_text, value))
    if isinstance(value, str):
        return _joined_options(value, declared)
    if isinstance(value, dict) and list(value) == ["choices"] and isinstance(value["choices"], list):
        return value["choices"]
    if isinstance(value, list) and value and all(isinstance(part, int | float) for part in value):
        return list(map(cell_text, value)) if declared.options else None
    return value if isinstance(value, list | dict) else None


def _joined_options(label: str, declared: ContextSettings) -> list[str] | None:
    if not declared.options or not JOINERS.search(label):
        return None
    given = Options.of(JOINERS.split(label))
    return list(given.values()) if given and given.keys() <= declared.option_names.keys() else None


def _read_probabilities(part: Part, answers: Answers) -> Part:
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
