"""Prodigy's JSON Lines, from `db-out`: one answer a line."""

from typing import Any

import msgspec

from streamctx.core.fields import shown
from streamctx.core.label_types import LabelType
from streamctx.core.messages import Mark
from streamctx.files.answers import Answers, Origin
from streamctx.files.formats.records import Records
from streamctx.files.platforms import marks
from streamctx.files.platforms.names import named_columns

_ANSWERS = ("accept", "reject", "ignore")
_WHO = ("_annotator_id", "_session_id")
_MARKED_VIEWS = {"ner_manual": "spans", "spans_manual": "spans", "pos_manual": "spans", "image_manual": "boxes"}
_EDITED_VIEWS = ("_manual", "text_input", "relations", "blocks")


class _Span(msgspec.Struct):
    label: str | int | None = None
    start: int | None = None
    end: int | None = None
    points: list[tuple[float, float]] | None = None
    type: str | None = None


class _MarkedTask(msgspec.Struct):
    spans: list[_Span] | None = None
    text: str | None = None
    image: str | None = None
    path: str | None = None
    width: float | None = None
    height: float | None = None


def recognises(header: list[str]) -> bool:
    return {"_task_hash", "answer"} <= set(header)


def read(table: Records, answers: Answers) -> str:
    """Read a choice task's picks, a manual one's `spans`, and the `answer` to a binary one under its `label`."""
    named = named_columns(table.header, answers.options)
    item, who = named.get("item", "_task_hash"), [named["annotator"]] if "annotator" in named else _WHO
    if answers.default_annotator is None and all(each.get(key) is None for each in table.first.objects for key in who):
        raise ValueError("its sessions have no names; name the one person with --annotator")
    shown_item = item
    for line, record in table.one_by_one():
        annotator = next((record[key] for key in who if record.get(key) is not None), answers.default_annotator)
        origin = Origin(line, record.get(item), annotator, record.get("_timestamp"))
        if record.get("answer") not in _ANSWERS:
            answers.report.skip(line, f"`answer` is not one of {', '.join(_ANSWERS)}")
        elif label_type := _type_of_marks(record):
            if "item" not in named and "_input_hash" in record:  # a task's hash also covers any suggested spans
                origin, shown_item = origin._replace(item=record["_input_hash"]), "_input_hash"
            _add_marks(answers, origin, label_type, record)
        else:
            _add(answers, origin, record)
    fallback = f", else {shown(answers.default_annotator)}" if answers.default_annotator else ""
    return f"item {shown(shown_item)}, annotator {' or '.join(map(shown, who))}{fallback}"


def _add(answers: Answers, origin: Origin, record: dict[str, Any]) -> None:
    label, picks = record.get("label"), record.get("accept")
    context = label if isinstance(label, str) and label.strip() else answers.options.context
    if "options" in record or isinstance(picks, list):
        if record["answer"] == "accept":
            _choose(answers, origin, context, record)
        else:
            answers.add(origin, context, None)
    elif _was_edited(record):
        answers.unsupported(context, "relations, marks in audio or typed answers")
    else:
        answers.add(origin, context, None if record["answer"] == "ignore" else record["answer"])


def _type_of_marks(record: dict[str, Any]) -> LabelType | None:
    """Return the label type of a task in which spans or boxes were to be marked."""
    if view := record.get("_view_id"):
        return _MARKED_VIEWS.get(str(view))
    is_manual = "tokens" in record and {"label", "options", "relations"}.isdisjoint(record)
    return "spans" if is_manual else None


def _add_marks(answers: Answers, origin: Origin, label_type: LabelType, record: dict[str, Any]) -> None:
    """Add what was marked, or a skip unless the task was accepted."""
    context = marks.own_context(answers, label_type)
    try:
        task = msgspec.convert(record, _MarkedTask)
        found = [_as_mark(span, label_type, answers) for span in task.spans or ()]
    except ValueError as error:
        answers.report.skip(origin.line, f"its `spans` cannot be read: {error}")
        return
    answers.add(origin, context, found if record["answer"] == "accept" else None)
    if label_type == "spans":
        marks.describe_text(answers, origin, context, task.text)
    else:
        url = task.path if (task.image or "").startswith("data:") else task.image
        marks.describe_image(answers, origin, context, url, task.width, task.height)


def _as_mark(span: _Span, label_type: LabelType, answers: Answers) -> Mark:
    """Return a span, whose positions are Python's already, or the box around a shape."""
    if label_type == "spans":
        if span.start is None or span.end is None:
            raise ValueError("one has no `start` or no `end`")
        return {"start": span.start, "end": span.end, "class": span.label}
    if not span.points:
        raise ValueError("one has no `points`")
    if span.type not in (None, "rect"):
        answers.report.note("a polygon or a freehand shape counts as the box around it")
    return {"box": marks.box_around(span.points), "class": span.label}


def _choose(answers: Answers, origin: Origin, context: str, record: dict[str, Any]) -> None:
    options, picks, config = (record.get(key) for key in ("options", "accept", "config"))
    ids = [str(o["id"]) for o in options if isinstance(o, dict) and "id" in o] if isinstance(options, list) else []
    multiple = isinstance(config, dict) and config.get("choice_style") == "multiple"
    chosen = map(str, picks if isinstance(picks, list) else ())
    answers.choose(origin, context, chosen, multiple=multiple, offered=ids or None)


def _was_edited(record: dict[str, Any]) -> bool:
    """Tell whether the task was to mark or type something, so that `accept` is not itself the answer."""
    if view := record.get("_view_id"):
        return str(view).endswith(_EDITED_VIEWS)
    return "label" not in record and not {"tokens", "relations", "user_input"}.isdisjoint(record)
