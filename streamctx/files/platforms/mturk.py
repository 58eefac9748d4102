"""Mechanical Turk's batch results CSV: one assignment a row, with any number of answers."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from streamctx.files.platforms.answers import Answers, Source, event_id, item_of, rename
from streamctx.files.table import Table
from streamctx.ingest.fields import shown
from streamctx.ingest.parse import parse_json

_NAMES = ("HITId", "WorkerId", "AssignmentId", "AssignmentStatus", "SubmitTime", "Reject", "Answer.taskAnswers")
_PREFIXES = ("Input.", "Answer.")
_NUMBERED = re.compile(r"(.*?)[_.-]?(\d{1,9})(\D*)")
_FREE_TEXT = re.compile(r"comment|feedback", re.IGNORECASE)
_BLANK = ("", "{}")  # an empty text box is written as {}
_BOOLEANS = {"true": True, "false": False}


def recognises(header: list[str]) -> bool:
    """Tell whether Mechanical Turk wrote this header."""
    names = rename(header, _NAMES, _PREFIXES)
    return {"HITId", "WorkerId"} <= set(names) and any(name.startswith("Answer.") for name in names)


def read(table: Table, answers: Answers) -> None:
    """Read every answer's name as a context, and the HIT as the item, unless answers and inputs are numbered alike."""
    names = rename(table.header, _NAMES, _PREFIXES)
    inputs = sorted(name for name in names if name.startswith("Input."))
    assignments = []
    for line, row in table.rows(names, needed=max(map(names.index, ("HITId", "WorkerId"))) + 1):
        source = Source(
            line, row["HITId"], row["WorkerId"], row.get("SubmitTime"), event_id("mturk", row.get("AssignmentId"))
        )
        if row.get("AssignmentStatus", "").lower() == "rejected" or row.get("Reject"):
            answers.report.left_out["rejected assignments"] += 1
            if source.id:
                answers.retract(source)
            continue
        try:
            assignments.append((source, {name: row[name] for name in inputs}, _grouped(dict(_fields(row)))))
        except ValueError as error:
            answers.report.skip(line, f"`Answer.taskAnswers` {error}")

    pairs = _pairs({name for _, _, given in assignments for name in given}, inputs)
    for context in sorted({context for context, _ in pairs.values()}):
        answers.report.note(f"the numbered answers {shown(context)} are paired with the inputs of the same number")
    for source, shown_to_worker, given in assignments:
        for name, value in sorted(given.items()):
            context, about = pairs.get(name, (name, None))
            item = source.item if about is None else item_of(shown_to_worker[column] for column in about)
            if item or value is not None:
                _add(answers, source._replace(item=item), context, value)


def _fields(row: dict[str, str]) -> Iterator[tuple[str, Any]]:
    """Yield the answers under dotted names, whether they have a column each or share a cell of JSON."""
    for name, cell in row.items():
        if name == "Answer.taskAnswers":
            pending = parse_json(cell or "[]")
            pending = [("", form) for form in (pending if isinstance(pending, list) else [pending])]
            if not all(isinstance(form, dict) for _, form in pending):
                raise ValueError("is not a list of objects")
            for path, value in pending:
                if isinstance(value, dict):
                    pending += [(f"{path}.{key}".lstrip("."), inner) for key, inner in value.items()]
                else:
                    yield path, value
        elif name.startswith("Answer."):
            value = None if cell in _BLANK else _BOOLEANS.get(cell.lower(), cell)
            if value and cell.startswith(("[", "{")):
                with suppress(ValueError):
                    value = parse_json(cell)
            yield name.removeprefix("Answer."), value


class _Boxes(dict[str, bool]):
    """A group of radio buttons or check boxes, and whether each is ticked."""


def _grouped(fields: dict[str, Any]) -> dict[str, Any]:
    """Undo the dotted names of Crowd HTML elements: `x.label`, `x.labels`, `x.on`, and `x.<option>` for boxes."""
    given: dict[str, Any] = {}
    for name, value in fields.items():
        stem, _, last = name.rpartition(".")
        if stem and (last.lower() in ("label", "labels") or (last.lower() == "on" and f"{stem}.off" not in fields)):
            given[stem] = value
        elif stem and isinstance(value, bool) and isinstance(given.setdefault(stem, _Boxes()), _Boxes):
            given[stem][last] = value
        elif not stem or value is not None:
            given[name] = value
    return given


def _pairs(names: Collection[str], inputs: list[str]) -> dict[str, tuple[str, list[str]]]:
    """Pair `label1`, `label2` with `image1`, `image2`: return each such answer's context and inputs."""
    numbers = {name: int(match[2]) for name in inputs if (match := _NUMBERED.fullmatch(name))}
    series = defaultdict(list)
    for name in names:
        if match := _NUMBERED.fullmatch(name):
            series[(match[1] + match[3]).strip("_.-") or "answer"].append((name, int(match[2])))
    return {
        name: (context, [column for column in inputs if numbers.get(column, number) == number])
        for context, members in series.items()
        if len(members) > 1 and all(number in numbers.values() for _, number in members)
        for name, number in members
    }


def _add(answers: Answers, source: Source, context: str, value: Any) -> None:
    declared = answers.settings.for_context(context)
    if _FREE_TEXT.search(context) and not (declared.type or declared.classes):
        if value:
            answers.unsupported(context, "free-text answers")
    elif isinstance(value, _Boxes):
        answers.question(context).offer(value)
        answers.choose(source, context, [option for option, ticked in value.items() if ticked])
    elif isinstance(value, str) and ("|" in value or declared.options or not (declared.real or declared.classes)):
        answers.choose(source, context, value.split("|"))  # a plain HTML form joins ticked boxes with a bar
    else:
        answers.add_json(source, context, value)
