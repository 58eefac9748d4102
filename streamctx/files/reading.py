"""Read files of labels, in any of their forms, into events."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.events import CLOCK_SKEW, NO_TIME, Column, Kind
from streamctx.core.fields import shown
from streamctx.files import repeats
from streamctx.files.answers import Answers
from streamctx.files.cells import lists, probabilities
from streamctx.files.cells.normalize import normalize_values
from streamctx.files.checks import classes, input_limits, overlaps, suspects
from streamctx.files.formats.sources import File, load
from streamctx.files.inputs import Input, open_inputs
from streamctx.files.label_file import LabelFile
from streamctx.files.layouts.sides import side_columns
from streamctx.files.options import ReadOptions
from streamctx.files.parts import Part
from streamctx.files.questions import Questions
from streamctx.files.report import count
from streamctx.ingest import declarations
from streamctx.ingest.extras import Extras
from streamctx.ingest.validate import Checked, check

_NEEDS_A_TYPE = ("--type categorical", "--type vector")


def read(
    files: str | Sequence[str | File],
    settings: ModelSettings,
    options: ReadOptions | None = None,
    *,
    progress: Callable[[float], None] = lambda share: None,
    began: int | None = None,
    questions: Questions | None = None,
) -> LabelFile:
    """Read files, or stdin for `-`. Rows with no time become backfill, timed at `began` microseconds, or now.

    Gold takes the labels' `questions`. A bad row is skipped and reported. Raises `FileError` if a file is ambiguous
    or most of it is bad.
    """
    options = replace(options or ReadOptions(), sides=side_columns(*settings.layers), free_text=settings.may_be_text)
    began = began or time.time_ns() // 1000
    questions = questions or Questions(settings)
    given = [files] if isinstance(files, str) else files
    inputs = open_inputs([load(f, options) if isinstance(f, str) else f for f in given], options, questions, progress)
    overlaps.check(inputs)
    settings = questions.settings = _with_declarations(inputs, settings)
    _gather_answers(inputs, questions)
    checked = [part for one in inputs for part in _checked(one, began)]
    reports = [one.answers.report for one in inputs]
    if cause := input_limits.excess(checked, settings):
        raise reports[-1].error(cause)
    suspects.warn_of_look_alikes(checked, reports[-1], labels=not settings.is_free_text)
    n_events = sum(len(part.kind) - len(part.problems) for part in checked)
    n_labels = sum(int(np.sum(np.delete(part.kind, list(part.problems)) == Kind.LABEL)) for part in checked)
    contexts = set().union(*(report.contexts for report in reports))
    file = LabelFile(reports, n_events, n_labels, contexts, questions, checked, began)
    file.check_predictions(lambda context: ())
    return file


def _with_declarations(inputs: list[Input], settings: ModelSettings) -> ModelSettings:
    """Return the settings that the files' own declarations leave, but with no further context closed."""
    declared = settings
    for one in inputs:
        for part in (part for part in one.parts if "context" in part.rows.op.values):
            rows, lines = part.take(part.rows.op.numbers(lambda op: op == "context").astype(bool))
            checked = check(rows, declared, Column.full(one.answers.options.context, len(rows)))
            for row, reason in checked.problems.items():  # without it, the other rows would be misread
                raise one.answers.report.error(reason, int(lines[row]))
            events = checked.stamp(received=0, position=np.arange(len(rows)), now=0)
            declared = settings.with_declared(declarations.after(events, declared).declared, settings.closed)
    return declared


def _gather_answers(inputs: list[Input], questions: Questions) -> None:
    """Complete each input's parts with its answers, now that every file has shown which options there are."""
    for one in inputs:
        one.parts[:] = [probabilities.read_cells(part, one.answers) for part in one.parts]
    with_lists = set().union(*(lists.contexts_with_lists(one.parts, one.answers) for one in inputs))
    if diverted := with_lists | set(questions.multiple()):
        for one in inputs:
            one.parts[:] = [lists.divert(part, diverted, one.answers) for part in one.parts]
    lists.explain(with_lists, inputs[0].answers)
    for one in inputs:
        one.parts.extend(one.answers.parts())


def _checked(one: Input, began: int) -> list[Checked]:
    options, report = one.answers.options, one.answers.report
    parts = [part for part in one.parts if len(part.lines)]
    one.parts.clear()
    if options.columns.get("time") == "":
        parts = [part.filled("time", None) for part in parts]
    if options.predictions:
        parts = [part.filled("op", "predict") for part in parts]
    if options.sampled:
        parts = [part.filled("extras", Extras(sampled=True)) for part in parts]
    if not (one.answers.is_message_log and report.form == "JSON"):
        normalize_values(parts, one.answers)
    checked = []
    while parts:
        checked.append(_check(parts.pop(0), one.answers, began))
    n_events = sum(len(part.kind) - len(part.problems) for part in checked)
    if report.n_skipped and (options.strict or report.n_skipped > n_events):
        line, reason = report.skipped[0]
        raise report.error(f"{reason} ({count(report.n_skipped, 'row')} cannot be used, and {n_events:,} can)", line)
    checked = [_as_backfill(part, began) for part in _with_samples(checked, one.answers)]
    report.contexts = input_limits.contexts(checked)
    report.is_empty = not n_events or (bool(report.left_out) and all(map(input_limits.only_skips, checked)))
    if report.is_empty:
        report.note("there are no labels in it")
    classes.warn(checked, one.answers.settings, report)
    suspects.warn_of_missing_names(checked, report)
    suspects.warn_of_durations(checked, report)
    return checked


def _check(part: Part, answers: Answers, began: int) -> Checked:
    options, report = answers.options, answers.report
    checked = check(part.rows, answers.settings, Column.full(options.context, len(part.lines)))
    problems = checked.problems | ({} if answers.is_message_log else suspects.corrupted_cells(part))
    for row, reason in problems.items():
        line = int(part.lines[row])
        if reason.endswith(_NEEDS_A_TYPE):  # its whole-numbered neighbours would be misread as classes
            context = checked.context.values[checked.context.codes[row]]
            raise report.error(reason if context == options.context else f"in {shown(context)}, {reason}", line)
        report.skip(line, f"{reason}; --time-column '' ignores times" if reason.startswith("`time`") else reason)
    return replace(checked, time=np.where(checked.time > began + CLOCK_SKEW, NO_TIME, checked.time), problems=problems)


def _with_samples(parts: list[Checked], answers: Answers) -> list[Checked]:
    report = answers.report
    own_name = ":".join(filter(None, (PurePath(report.file).name, report.sheet)))  # the same wherever it is kept
    try:
        parts, n_assumed = repeats.with_samples(parts, answers.settings, own_name)
    except ValueError as error:
        raise report.error(str(error)) from None
    if n_assumed:
        assumed = f"rows that repeat an item and annotator all count, as samples ({n_assumed:,})"
        report.note(f"{assumed}; if they are corrections, pass --repeats last; {repeats.if_questions_differ(parts)}")
    return parts


def _as_backfill(part: Checked, began: int) -> Checked:
    """Make backfill of the rows that have no time."""
    untimed = part.time == NO_TIME
    return replace(part, time=np.where(untimed, began, part.time), backfill=part.backfill | untimed)
