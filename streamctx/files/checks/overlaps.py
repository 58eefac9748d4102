"""Check that tables which are read together, or whose columns were guessed, do not merge different items."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from streamctx.core.fields import shown
from streamctx.core.values import is_blank
from streamctx.files.answers import Answers
from streamctx.files.cells.values import cell_text, label_key
from streamctx.files.layouts import ids
from streamctx.files.layouts.unmarked import QUESTIONS
from streamctx.files.report import FileReport


class _FirstLabel(NamedTuple):
    report: FileReport
    line: int
    label: Any


def check_overlaps(inputs: list[Answers]) -> None:
    """Raise `FileError` or add a note where one name stands for two items. Drop ids that annotators share."""
    if len(inputs) > 1:
        _check_contents(inputs)
        _check_unmarked([one for one in inputs if one.has_unmarked_raters])
        if "id" not in inputs[0].options.columns:
            ids.drop_shared_ids(inputs)
    if len(inputs) > 1 or inputs[0].repeat_advice:
        _check_labels(inputs)


def _check_contents(inputs: list[Answers]) -> None:
    first: dict[str, tuple[str, FileReport]] = {}
    for one in inputs:
        for item, content in one.item_contents.items():
            known, other = first.setdefault(f"{one.options.context}\0{item}", (content, one.report))
            if known and content and known != content:
                cause = f"the item {shown(item)} is {shown(content)} here, but {shown(known)} in {other.name}"
                fix = "name a column that tells them apart with --item-column, or read each alone"
                raise one.report.error(f"{cause}; {fix}")


def _check_unmarked(inputs: list[Answers]) -> None:
    """Raise `FileError` if two tables have the same item and column, which no rater's would."""
    first: dict[tuple[str, ...], FileReport] = {}
    for one in inputs:
        for key, line, _ in _untimed_labels(one):
            if (other := first.setdefault(key[1:3], one.report)) is not one.report:
                raters = {
                    "if each file is a question, with a column for each rater": ["--wide", "--context", "{sheet}"]
                }
                cause = f"{other.name} has the item {shown(key[1])} and the column {shown(key[2])} too"
                raise one.report.error(cause, line, {QUESTIONS: ["--questions"]} | raters)


def _check_labels(inputs: list[Answers]) -> None:
    """Look for an annotator with two labels for one item, and no times to say which is the later."""
    first: dict[tuple[str, ...], _FirstLabel] = {}
    noted = set()
    for one in inputs:
        report = one.report
        for key, line, label in _untimed_labels(one):
            earlier = first.setdefault(key, _FirstLabel(report, line, label))
            is_same = earlier.label == label or label_key(str(earlier.label)) == label_key(str(label))
            if is_same or (earlier.report, report) in noted:
                continue
            place = earlier.report.place(earlier.line)
            clash = f"{shown(key[2])} has another label for the item {shown(key[1])}"
            if earlier.report is report and one.repeat_advice:
                raise report.error(f"{clash} in {place}; {one.repeat_advice}", line)
            if earlier.report is not report and earlier.report.file == report.file and not one.options.sheets:
                fix = "choose with --sheet, or pass --context '{sheet}' if the sheets ask different questions"
                raise report.error(f"{clash} in the sheet {shown(earlier.report.sheet)}; {fix}", line)
            if earlier.report is not report and one.settings_of(key[0]).repeats != "all":
                fix = "if the files have different items or questions, pass --context '{file}'"
                report.note(f"{clash} in {earlier.report.name}, and the later counts; {fix}, or else --repeats all")
            noted.add((earlier.report, report))


def _untimed_labels(one: Answers) -> Iterator[tuple[tuple[str, ...], int, Any]]:
    default = one.options.context
    fields = ("context", "item", "annotator", "sample")
    for part in one.parts:
        names = (getattr(part.rows, field).map(cell_text).map(str.strip) for field in fields)
        rows = zip(*(column.tolist() for column in names), part.cells("label", "time", "op"), strict=True)
        for context, item, annotator, sample, (line, label, time, op) in rows:
            if item and annotator and op == "label" and not time and not is_blank(label):
                yield (context or default, item, annotator, sample), line, label
