"""Read files of labels, in any of their forms, into events."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.events import CLOCK_SKEW, Column, Kind
from streamctx.core.fields import read_time, shown
from streamctx.core.problems import Problems
from streamctx.core.times import NO_TIME
from streamctx.files.answers import Answers
from streamctx.files.checks import classes, input_limits, overlaps, rankings, repeats, scores, suspects
from streamctx.files.formats.sources import File, load
from streamctx.files.inputs import open_inputs
from streamctx.files.label_file import LabelFile
from streamctx.files.layouts import tags
from streamctx.files.normalize import normalize_values
from streamctx.files.options import ReadOptions
from streamctx.files.parts import Part
from streamctx.files.platforms import marks
from streamctx.files.questions import Questions
from streamctx.files.report import FileReport, count
from streamctx.files.sides import side_columns
from streamctx.files.structures import read_structures
from streamctx.ingest import declarations
from streamctx.ingest.extras import ExtraFields
from streamctx.ingest.validate import Checked, check


def read(
    files: str | Sequence[str | File],
    settings: ModelSettings,
    options: ReadOptions | None = None,
    *,
    progress: Callable[[float], None] = lambda share: None,
    began: int | None = None,
    questions: Questions | None = None,
) -> LabelFile:
    """Read and check files, or stdin for `-`. Rows with no time become backfill, at `began` microseconds or now.

    A file of gold should be given the labels' `questions`. A bad row is skipped and reported. Raises `FileError` if a
    file is ambiguous or mostly bad.
    """
    options = replace(options or ReadOptions(), sides=side_columns(*settings.layers), settings=settings)
    began = began or time.time_ns() // 1000
    questions = replace(questions, settings=settings) if questions else Questions(settings)
    given = [files] if isinstance(files, str) else files
    inputs = open_inputs([load(f, options) if isinstance(f, str) else f for f in given], options, questions, progress)
    overlaps.check_overlaps(inputs)
    if implied := marks.declarations(questions):
        inputs[0].parts.insert(0, Part.of([0] * len(implied), implied))
    settings = questions.settings = _with_declarations(inputs, settings)
    tagged = list(map(tags.of_items, inputs))
    rankings.check_for_rankings(inputs)
    read_structures(inputs)
    for one, own in zip(inputs, tagged, strict=True):
        one.finish()
        tags.add_items(one, own)
    checked = [part for one in inputs for part in _check_input(one, began)]
    reports = [one.report for one in inputs]
    if cause := input_limits.excess(checked, settings):
        raise reports[-1].error(cause)
    if not (options.keep_scores or options.gold or any(one.is_message_log for one in inputs)):
        with (reports[0] if len(reports) == 1 else FileReport("the files")).failing_at(None):
            scores.check_scores(checked, settings, options)
    suspects.warn_of_look_alikes(checked, reports[-1], labels=not settings.is_free_text)
    n_labels = sum(int(np.sum(np.delete(part.kind, list(part.problems)) == Kind.LABEL)) for part in checked)
    contexts = set().union(*(report.contexts for report in reports))
    file = LabelFile(reports, _n_usable(checked), n_labels, contexts, questions, checked, began)
    file.check_predictions(lambda context: ())
    return file


def _n_usable(parts: list[Checked]) -> int:
    return sum(len(part.kind) - len(part.problems) for part in parts)


def _with_declarations(inputs: list[Answers], settings: ModelSettings) -> ModelSettings:
    """Return the settings after the files' own declarations, ignoring those that close a context."""
    declared = settings
    for one in inputs:
        for part in (part for part in one.parts if "context" in part.rows.op.values):
            rows, lines = part.take(part.where("op", lambda op: op == "context"))
            checked = check(rows, declared, Column.full(one.options.context, len(rows)))
            for row, reason in checked.problems.items():  # without it, the other rows would be misread
                raise one.report.error(reason, int(lines[row]))
            events = checked.stamp(received=0, position=np.arange(len(rows)), now=0)
            declared = settings.with_declared(declarations.after(events, declared).declared, settings.closed)
    return declared


def _check_input(one: Answers, began: int) -> list[Checked]:
    options, report = one.options, one.report
    if options.columns.get("time") == "":
        one.fill("time", None)
    if options.predictions:
        one.fill("op", "predict")
    if options.sampled:
        one.parts = [part.with_column("extras", part.rows.extras.map(_as_sampled)) for part in one.parts]
    parts = [part for part in one.parts if len(part.lines)]
    one.parts.clear()
    if not (one.is_message_log and report.form == "JSON"):
        normalize_values(parts, one)
    checked = []
    while parts:
        checked.append(_check_part(parts.pop(0), one, began))
    n_events = _n_usable(checked)
    if report.n_skipped and (options.strict or report.n_skipped > n_events):
        line, reason = report.skipped[0]
        raise report.error(f"{reason} ({count(report.n_skipped, 'row')} cannot be used, and {n_events:,} can)", line)
    checked = [_as_backfill(part, began) for part in _with_samples(checked, one)]
    report.contexts = input_limits.contexts(checked)
    report.is_empty = not n_events or (bool(report.left_out) and all(map(input_limits.only_skips, checked)))
    if report.is_empty:
        report.note("there are no labels in it")
    classes.warn_of_classes(checked, one.settings, report)
    suspects.warn_of_names_and_times(checked, report)
    return checked


def _as_sampled(extras: ExtraFields) -> ExtraFields:
    return extras._replace(sampled=True)


def _check_part(part: Part, answers: Answers, began: int) -> Checked:
    options, report = answers.options, answers.report
    checked = check(part.rows, answers.settings, Column.full(options.context, len(part.lines)))
    corrupted = {} if answers.is_message_log else suspects.corrupted_cells(part)
    problems = checked.problems | corrupted
    if problems:
        bad_times = Problems()
        bad_times.read("time", part.rows.time, read_time, NO_TIME)
        problems |= {row: f"{reason}; --time-column '' ignores times" for row, reason in bad_times.reasons.items()}
    for row, reason in problems.items():
        line = int(part.lines[row])
        if row in checked.wrong_type and row not in corrupted:  # whole numbers beside it would be misread as classes
            context = checked.context.values[checked.context.codes[row]]
            raise report.error(reason if context == options.context else f"in {shown(context)}, {reason}", line)
        report.skip(line, reason)
    return replace(checked, time=np.where(checked.time > began + CLOCK_SKEW, NO_TIME, checked.time), problems=problems)


def _with_samples(parts: list[Checked], answers: Answers) -> list[Checked]:
    report = answers.report
    with report.failing_at(None):
        parts, n_assumed = repeats.with_samples(parts, answers.settings, report.own_name)
    if n_assumed:
        assumed = f"rows that repeat an item and annotator all count, as samples ({n_assumed:,})"
        report.note(f"{assumed}; if they are corrections, pass --repeats last; {repeats.advice_on_questions(parts)}")
    return parts


def _as_backfill(part: Checked, began: int) -> Checked:
    """Make backfill of the rows that have no time."""
    untimed = part.time == NO_TIME
    return replace(part, time=np.where(untimed, began, part.time), backfill=part.backfill | untimed)
