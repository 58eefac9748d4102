"""Recognise the exports of labelling platforms. Each is a module that is a `Platform`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from streamctx.files.answers import Answers
from streamctx.files.formats.records import Records
from streamctx.files.formats.table import Table
from streamctx.files.options import ReadOptions
from streamctx.files.parts import Part
from streamctx.files.platforms import appen, mturk, prodigy, sagemaker, toloka, zooniverse
from streamctx.files.platforms.label_studio import export, flat


class Platform(Protocol):
    """One platform's export."""

    NAME: str
    NAMEABLE: tuple[str, ...]  # the fields whose column a user may choose; choosing another's makes it a plain table

    def recognises(self, header: list[str], objects: Sequence[dict[str, Any]]) -> bool:
        """Tell whether the platform wrote a header or, if the file is JSON, its first objects."""

    def read(self, table: Any, answers: Answers) -> str:
        """Add a recognised table's answers to `answers`, and return a description of the columns that were used."""


PLATFORMS: tuple[Platform, ...] = (export, flat, mturk, toloka, zooniverse, appen, prodigy, sagemaker)


@dataclass(frozen=True)
class Export:
    """A table and the platform that wrote it."""

    platform: Platform
    table: Table
    names_annotators: bool = True
    repeat_advice: None = None

    def read(self, answers: Answers) -> list[Part]:
        with answers.report.failing_at(self.table.header_line):
            answers.report.layout = f"{self.platform.NAME} ({self.platform.read(self.table, answers)})"
        return []


def platform_of(header: list[str], objects: Sequence[dict[str, Any]] = ()) -> Platform | None:
    """Return the platform that writes this header, if one does."""
    return next((platform for platform in PLATFORMS if platform.recognises(header, objects)), None)


def find_export(table: Table, options: ReadOptions) -> Export | None:
    """Return a table as a platform's export, unless it is not one or the user's flags ask for a plain table."""
    platform = platform_of(table.header, table.first.objects if isinstance(table, Records) else ())
    if platform is None or options.rater_columns:
        return None
    for field in ("item", "annotator", "label", "context"):
        if options.columns.get(field) and field not in platform.NAMEABLE:
            table.report.note(f"read as a plain table, for --{field}-column; without it, it is read as {platform.NAME}")
            return None
    return Export(platform, table)
