"""Prodigy's JSON Lines, from `db-out`: one answer a line."""

from typing import Any

from streamctx.core.fields import shown
from streamctx.files.answers import Answers, Origin
from streamctx.files.formats.records import Records
from streamctx.files.platforms.names import named_columns

_ANSWERS = ("accept", "reject", "ignore")
_WHO = ("_annotator_id", "_session_id")
_EDITED_VIEWS = ("_manual", "text_input", "relations", "blocks")


def recognises(header: list[str]) -> bool:
    return {"_task_hash", "answer"} <= set(header)


def read(table: Records, answers: Answers) -> str:
    """Read the picks of a choice task, and the `answer` to a binary task under its `label`."""
    named = named_columns(table.header, answers.options)
    item, who = named.get("item", "_task_hash"), [named["annotator"]] if "annotator" in named else _WHO
    if answers.default_annotator is None and all(each.get(key) is None for each in table.first.objects for key in who):
        raise ValueError("its sessions have no names; name the one person with --annotator")
    for line, record in table.one_by_one():
        annotator = next((record[key] for key in who if record.get(key) is not None), answers.default_annotator)
        if record.get("answer") in _ANSWERS:
            _add(answers, Origin(line, record.get(item), annotator, record.get("_timestamp")), record)
        else:
            answers.report.skip(line, f"`answer` is not one of {', '.join(_ANSWERS)}")
    fallback = f", else {shown(answers.default_annotator)}" if answers.default_annotator else ""
    return f"item {shown(item)}, annotator {' or '.join(map(shown, who))}{fallback}"


def _add(answers: Answers, origin: Origin, record: dict[str, Any]) -> None:
    label, picks = record.get("label"), record.get("accept")
    context = label if isinstance(label, str) and label.strip() else answers.options.context
    if "options" in record or isinstance(picks, list):
        if record["answer"] == "accept":
            _choose(answers, origin, context, record)
        else:
            answers.add(origin, context, None)
    elif _was_edited(record):
        answers.unsupported(context, "spans or typed answers")
    else:
        answers.add(origin, context, None if record["answer"] == "ignore" else record["answer"])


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
