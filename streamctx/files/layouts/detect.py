"""Tell how a table holds its labels: as a platform exports them, with a column for each rater, or with a row each."""

from typing import Protocol

from streamctx.files.answers import Answers
from streamctx.files.columns import Naming, holds_messages
from streamctx.files.errors import MissingColumnError, NoLabelsError
from streamctx.files.formats.sources import Source
from streamctx.files.formats.table import Table
from streamctx.files.layouts import predictions, raters
from streamctx.files.layouts.items import Items
from streamctx.files.layouts.long import Long
from streamctx.files.layouts.wide import Wide
from streamctx.files.options import ReadOptions
from streamctx.files.parts import Part
from streamctx.files.platforms.detect import find_export, platform_of
from streamctx.files.report import count


class Layout(Protocol):
    """A table whose columns are understood."""

    @property
    def names_annotators(self) -> bool:
        """Whether the table says who gave each label."""

    @property
    def repeat_advice(self) -> str | None:
        """The advice to give if a guessed column leaves someone two labels for one item; `None` if none was guessed."""

    def read(self, answers: Answers) -> list[Part]:
        """Return the rows as parts, or add them to `answers`. Either way, describe the layout in the report."""


def find_layout(source: Source, options: ReadOptions) -> Layout:
    """Find a source's table and its layout. Raises `FileError`, or `NoLabelsError` if columns are missing."""
    naming = Naming.of(options)

    def score(header: list[str]) -> float:
        if options.items:
            return float(naming.has("item", header) or naming.has("id", header))
        if platform_of(header) or (not options.gold and raters.are_named_in(header, options)):
            return 1
        return naming.score(header)

    table = source.table(score, source.report)
    with source.report.failing_at(table.header_line):
        try:
            layout = _layout_of(table, options)
        except MissingColumnError as error:
            message = str(source.report.error(str(error), table.header_line))
            raise NoLabelsError(message, score(table.header)) from None
    if table.lines_above and not (isinstance(layout, Wide) and layout.table.header_line == 0):
        source.report.note(f"passed over {count(table.lines_above, source.report.unit)} above the header")
    return layout


def _layout_of(table: Table, options: ReadOptions) -> Layout:
    if options.predictions:
        return predictions.find(table, options)
    if options.items:
        return Items.find(table, options)
    if holds_messages(table.header) and not options.gold:
        return Long.of_messages(table, options)
    has_sides = Naming.of(options).has_sides(table.header)
    special = None if options.gold or has_sides else find_export(table, options) or Wide.find(table, options)
    return special or Long.find(table, options)
