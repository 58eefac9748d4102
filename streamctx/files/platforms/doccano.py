"""doccano's JSON Lines for sequence labelling: a file for each member of a project, and a document a line."""

from typing import Any

import msgspec

from streamctx.core.fields import shown
from streamctx.core.messages import Mark
from streamctx.files.answers import Answers
from streamctx.files.formats.records import Records
from streamctx.files.layouts.columns import Naming
from streamctx.files.platforms import marks
from streamctx.files.platforms.names import named_columns

_SPANS = ("entities", "label", "labels")  # by the kind of project, and the release
_TEXTS = ("text", "data")


class _Entity(msgspec.Struct):
    """A span in a project that has relations."""

    start_offset: int
    end_offset: int
    label: str


def recognises(header: list[str]) -> bool:
    has_fields = "id" in header and not set(_TEXTS).isdisjoint(header) and not set(_SPANS).isdisjoint(header)
    return has_fields and not Naming({}).has("annotator", header)


def is_own(record: dict[str, Any]) -> bool:
    """Tell whether a document has a span."""
    spans = _first_of(_SPANS, record)
    first = spans[0] if isinstance(spans, list) and spans else None
    is_triple = isinstance(first, list) and list(map(type, first)) == [int, int, str]
    return is_triple or (isinstance(first, dict) and "start_offset" in first)


def read(table: Records, answers: Answers) -> str:
    """Read each document as an item."""
    context = marks.own_context(answers, "spans")
    item = named_columns(table.header, answers.options).get("item", "id")
    for line, record in table.one_by_one():
        origin = marks.origin_in_own_file(answers, line, record.get(item))
        try:
            text = msgspec.convert(_first_of(_TEXTS, record), str)
            spans = msgspec.convert(_first_of(_SPANS, record), list[tuple[int, int, str] | _Entity])
        except msgspec.ValidationError as error:
            answers.report.skip(line, f"not a doccano document with spans: {error}")
            continue
        if not spans:
            advice = "export only approved documents to leave out those that nobody read"
            answers.report.note(f"a document with no span says that there is nothing to mark; {advice}")
        answers.add(origin, context, _as_marks(spans, text))
        marks.describe_text(answers, origin, context, text)
    by = "" if answers.options.gold else f", all by {shown(answers.default_annotator)}"
    return f"item {shown(item)}{by}"


def _first_of(keys: tuple[str, ...], record: dict[str, Any]) -> Any:
    return next((record[key] for key in keys if key in record), None)


def _as_marks(spans: list[tuple[int, int, str] | _Entity], text: str) -> list[Mark]:
    """Convert spans, whose positions doccano counts as JavaScript does."""
    position = marks.from_utf16(text)
    triples = (span if isinstance(span, tuple) else msgspec.structs.astuple(span) for span in spans)
    return [{"start": position(start), "end": position(end), "class": name} for start, end, name in triples]
