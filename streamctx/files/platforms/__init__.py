"""Recognise and read the exports of labelling platforms."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeAlias

from streamctx.config.model import ModelSettings
from streamctx.files.parts import Part, from_messages
from streamctx.files.platforms import label_studio, mturk, toloka, zooniverse
from streamctx.files.platforms.answers import Answers
from streamctx.files.records import Record
from streamctx.files.report import Report
from streamctx.files.table import Table

Importer: TypeAlias = Callable[[Table, Answers], None]

_PART = 50_000


def of_table(header: list[str]) -> Importer | None:
    """Return the importer of the platform that writes this header, if one does."""
    for platform in (mturk, toloka, zooniverse):
        if platform.recognises(header):
            importer: Importer = platform.read
            return importer
    return None


def read_table(importer: Importer, table: Table, settings: ModelSettings) -> Iterator[Part]:
    """Read a platform's table."""
    answers = Answers(settings, table.report)
    importer(table, answers)
    return _parts(answers)


def is_label_studio(objects: Iterable[dict[str, Any]]) -> bool:
    """Tell whether JSON objects are the tasks of a Label Studio export."""
    return any(map(label_studio.is_task, objects))


def read_label_studio(records: Iterable[Record], settings: ModelSettings, report: Report) -> Iterator[Part]:
    """Read the tasks of a Label Studio export."""
    answers = Answers(settings, report)
    label_studio.read(records, answers)
    return _parts(answers)


def _parts(answers: Answers) -> Iterator[Part]:
    messages = answers.messages()
    while some := list(islice(messages, _PART)):
        yield from_messages(some, answers.report)
