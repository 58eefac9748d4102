"""Choose the tables to read from files and sheets, and imply an annotator for those that name none."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from streamctx.core.fields import shown
from streamctx.files.answers import Answers
from streamctx.files.columns import words
from streamctx.files.errors import NoLabelsError
from streamctx.files.formats.sources import File
from streamctx.files.layouts.detect import Layout, find_layout
from streamctx.files.layouts.raters import is_summary
from streamctx.files.options import ReadOptions
from streamctx.files.parts import Part
from streamctx.files.questions import Questions
from streamctx.files.report import FileReport, listed

_GOLD_SHEET = frozenset({"gold", "truth"})
_PLACEHOLDER = re.compile(r"\{(file|sheet)\}")


class Input(NamedTuple):
    """One file or sheet, as read: its rows, and the answers that are yet to become rows."""

    parts: list[Part]
    answers: Answers
    repeat_advice: str | None  # as in `Layout`


def open_inputs(
    files: Sequence[File], options: ReadOptions, questions: Questions, progress: Callable[[float], None]
) -> list[Input]:
    """Read every table. Among several, one with no annotator column is credited to its sheet's or file's name."""
    inputs = []
    for file, file_name in zip(files, _names(files), strict=True):
        tables = _tables(file, options)
        n_nameless = sum(not layout.names_annotators for _, layout in tables)
        if n_nameless > 1 and len(files) > 1 and options.annotator is None:
            cause = "either its sheets or the file could be named after the annotator"
            raise FileReport(file.name).error(f"{cause}; pass --annotator '{{sheet}}' or --annotator '{{file}}'")
        for report, layout in tables:
            names = {"file": file_name, "sheet": report.sheet or file_name}
            answers = Answers(questions, _with_names(options, names), report)
            if len(tables) > 1:
                answers.implied_annotator = names["sheet"]
            elif len(files) > 1 or options.predictions:
                answers.implied_annotator = names["file"]
            if len(files) > 1 or len(tables) > 1:
                report.row_prefix = f"{file_name}:{report.sheet}:" if len(tables) > 1 else f"{file_name}:"
            report.progress = progress
            inputs.append(Input(layout.read(answers), answers, layout.repeat_advice))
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


def _tables(file: File, options: ReadOptions) -> list[tuple[FileReport, Layout]]:
    """Return the file's table or, of a workbook, the sheets that hold labels."""
    if len(file.sources) == 1 or options.sheets:
        return [(source.report, find_layout(source, options)) for source in file.sources]
    found, failures = [], []
    for source in file.sources:
        try:
            found.append((source.report, find_layout(source, options)))
        except NoLabelsError as error:
            failures.append(error)
    if not found:
        raise max(failures, key=lambda error: error.score)
    kept = _gold_sheet(found, file) if options.gold else _label_sheets(found)
    reports = [report for report, _ in kept]
    if passed_over := [source.report.sheet or "" for source in file.sources if source.report not in reports]:
        reports[0].note(f"passed over the sheets {listed(passed_over)}; {options.sheet_flag} chooses")
    return kept


def _label_sheets(found: list[tuple[FileReport, Layout]]) -> list[tuple[FileReport, Layout]]:
    """Prefer sheets that name annotators, and then those that are not named as gold or as a summary."""
    found = [(report, layout) for report, layout in found if layout.names_annotators] or found
    return [(report, layout) for report, layout in found if not is_summary(report.sheet or "")] or found


def _gold_sheet(found: list[tuple[FileReport, Layout]], file: File) -> list[tuple[FileReport, Layout]]:
    gold = [(report, layout) for report, layout in found if _GOLD_SHEET & set(words(report.sheet or ""))] or found
    if len(gold) > 1:
        sheets = " and ".join(shown(report.sheet) for report, _ in gold[:2])
        raise FileReport(file.name).error(f"the sheets {sheets} could each be the gold; choose with --gold-sheet")
    return gold
