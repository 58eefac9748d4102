"""Choose the tables to read from files and sheets, and read each by the layout that it has."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath

from streamctx.core.fields import listed, shown
from streamctx.files.answers import Answers, Layout
from streamctx.files.errors import MissingColumnError, NoLabelsError
from streamctx.files.formats.sources import File, Source
from streamctx.files.formats.table import Table
from streamctx.files.layouts import long, predictions, raters, tags, wide
from streamctx.files.layouts.columns import Naming, holds_messages, words
from streamctx.files.mapped import formats
from streamctx.files.mapped.finding import find_mapped
from streamctx.files.options import ReadOptions
from streamctx.files.platforms.detect import find_export, platform_of
from streamctx.files.questions import Questions
from streamctx.files.report import FileReport, count

_GOLD_SHEET = frozenset({"gold", "truth"})
_PLACEHOLDER = re.compile(r"\{(file|sheet)\}")


def open_inputs(
    files: Sequence[File], options: ReadOptions, questions: Questions, progress: Callable[[float], None]
) -> list[Answers]:
    """Read every table. Among several, one with no annotator column is credited to its sheet's or file's name."""
    inputs, options = [], replace(options, is_one_of_several=sum(len(file.sources) for file in files) > 1)
    for file, file_name in zip(files, _names(files), strict=True):
        layouts = _layouts(file, options)
        n_nameless = sum(not layout.names_annotators for layout in layouts)
        if n_nameless > 1 and len(files) > 1 and options.annotator is None:
            cause = "either its sheets or the file could be named after the annotator"
            raise FileReport(file.name).error(f"{cause}; pass --annotator '{{sheet}}' or --annotator '{{file}}'")
        for layout in layouts:
            report = layout.table.report
            names = {"file": file_name, "sheet": report.sheet or file_name}
            answers = Answers(questions, _with_names(options, names), report)
            answers.repeat_advice = layout.repeat_advice
            is_one_of_several = len(files) > 1 or len(layouts) > 1
            if not answers.default_annotator and (is_one_of_several or options.predictions or options.questions):
                answers.default_annotator = names["sheet" if len(layouts) > 1 else "file"]
            if is_one_of_several:
                report.row_prefix = f"{file_name}:{report.sheet}:" if len(layouts) > 1 else f"{file_name}:"
            report.progress = progress
            layout.read(answers)
            inputs.append(answers)
    return inputs


def _names(files: Sequence[File]) -> list[str]:
    """Return a distinct name for each file: its stem or, if two stems are equal, its path."""
    paths = [PurePath(file.name.removesuffix(".gz")) for file in files]
    names = [path.stem for path in paths]
    if len(set(names)) == len(names):
        return names
    names = [str(path.parent / path.stem) for path in paths]
    return names if len(set(names)) == len(names) else [file.name for file in files]


def _with_names(options: ReadOptions, names: dict[str, str]) -> ReadOptions:
    def filled(template: str) -> str:
        return _PLACEHOLDER.sub(lambda match: names[match[1]], template)

    return replace(options, context=filled(options.context), annotator=options.annotator and filled(options.annotator))


def _layouts(file: File, options: ReadOptions) -> list[Layout]:
    """Return the layout of a file's table or, of a workbook, of each sheet that holds labels."""
    if len(file.sources) == 1 or options.sheets:
        return [_find_layout(source, options) for source in file.sources]
    found, failures = {}, []
    for source in file.sources:
        try:
            found[source.report.sheet or ""] = _find_layout(source, options)
        except NoLabelsError as error:
            failures.append(error)
    if not found:
        raise max(failures, key=lambda error: error.score)
    if options.gold:
        kept = [sheet for sheet in found if _GOLD_SHEET & set(words(sheet))] or list(found)
        if len(kept) > 1:
            cause = f"the sheets {shown(kept[0])} and {shown(kept[1])} could each be the gold"
            raise FileReport(file.name).error(f"{cause}; choose with --gold-sheet")
    else:
        kept = [sheet for sheet in found if found[sheet].names_annotators] or list(found)
        kept = [sheet for sheet in kept if not raters.is_summary(sheet)] or kept
    if passed_over := [source.report.sheet or "" for source in file.sources if source.report.sheet not in kept]:
        found[kept[0]].table.report.note(f"passed over the sheets {listed(passed_over)}; {options.sheet_flag} chooses")
    return [found[sheet] for sheet in kept]


def _find_layout(source: Source, options: ReadOptions) -> Layout:
    """Find a source's table and its layout. Raises `FileError`, or `NoLabelsError` if columns are missing."""
    naming = Naming.of(options)

    def score(header: list[str]) -> float:
        if options.items:
            return float(naming.has("item", header) or naming.has("id", header) or tags.are_in(header, options))
        if platform_of(header) or (not options.gold and (formats.of(header) or raters.are_named_in(header, options))):
            return 1
        return naming.score(header)

    table = source.table(score, source.report)
    with source.report.failing_at(table.header_line):
        try:
            layout = _layout_of(table, options)
        except MissingColumnError as error:
            failure = NoLabelsError(source.report.error(error.cause, table.header_line).cause, error.readings)
            failure.score = score(table.header)
            raise failure from None
    if layout.table.lines_above:
        source.report.note(f"passed over {count(table.lines_above, source.report.unit)} above the header")
    return layout


def _layout_of(table: Table, options: ReadOptions) -> Layout:
    if options.predictions:
        return predictions.find(table, options)
    if options.items:
        return long.of_items(table, options)
    if options.tag_columns:
        if not options.gold and (holds_messages(table.header) or platform_of(table.header)):
            raise ValueError("--tag-columns reads plain tables; give the tags in a file of their own, with --items")
        table = table.whole()
    if holds_messages(table.header) and not options.gold:
        return long.of_messages(table, options)
    has_sides = Naming.of(options).has_sides(table.header)
    if export := (None if has_sides else find_export(table, options)) or find_mapped(table, options):
        return export
    return (None if options.gold or has_sides else wide.find(table, options)) or long.find(table, options)
