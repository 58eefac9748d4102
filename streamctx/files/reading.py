"""Read a file of labels, in any of its forms, into events."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.events import NO_TIME, Column, Events, Kind
from streamctx.files import census, ids, platforms, records, suspects
from streamctx.files.columns import Naming
from streamctx.files.mend import mend
from streamctx.files.options import ReadOptions
from streamctx.files.parts import Part, from_records, from_table, without
from streamctx.files.report import Report, count
from streamctx.files.table import Table
from streamctx.files.text import Source, load
from streamctx.ingest.fields import iso_time, shown
from streamctx.ingest.validate import OPS, Checked, check
from streamctx.messages import Label

_OP_OF = {kind: op for op, kind in OPS.items()} | {Kind.RETRACT_ITEM: "retract", Kind.RETRACT_ID: "retract"}
_NEEDS_A_TYPE = ("--type categorical", "--type vector")
_BATCH_CHARACTERS = 100_000  # well inside a broker's default record size, even if every one is escaped


@dataclass
class LabelFile:
    """A file that has been read and checked to its end. Its rows can be taken once, as events or as messages."""

    report: Report
    n_events: int
    n_labels: int
    """The events that are labels or skips."""
    contexts: set[str]
    _parts: list[Checked]
    _began: int

    def compare_with(self, labels: "LabelFile", settings: ModelSettings) -> None:
        """Note in the report if this gold does not match the labels. Neither file's rows may have been taken."""
        real = any(settings.for_context(context).real for context in self.contexts)
        suspects.warn_of_gold(self._parts, labels._parts, self.report, real=real)

    def events(self) -> Iterator[Events]:
        """Yield the events in order, in batches."""
        done = 0
        while self._parts:
            part = self._parts.pop(0)
            position = np.arange(done, done := done + len(part.kind))
            yield part.stamp(received=self._began, position=position, now=self._began)

    def messages(self, size: int) -> Iterator[list[Label]]:
        """Yield the same events as wire messages, in order, at most `size` at a time."""
        batch: list[Label] = []
        characters = 0
        while self._parts:
            for message in _messages(self._parts.pop(0)):
                names = (message.context, message.item, message.annotator, message.id, message.label)
                characters += sum(map(len, map(str, names)))
                batch.append(message)
                if len(batch) == size or characters > _BATCH_CHARACTERS:
                    yield batch
                    batch, characters = [], 0
        if batch:
            yield batch


def _messages(part: Checked) -> Iterator[Label]:
    columns = (
        part.context,
        part.item,
        part.annotator,
        part.label,
        part.id,
        Column.of(part.time.tolist()).map(iso_time),
    )
    rows = zip(part.kind.tolist(), part.backfill.tolist(), *(column.tolist() for column in columns), strict=True)
    for row, (kind, backfill, context, item, annotator, label, event_id, moment) in enumerate(rows):
        if row not in part.problems:
            message = Label(context=context or None, item=item or None, annotator=annotator or None)
            message.op, message.time, message.id, message.backfill = _OP_OF[kind], moment, event_id or None, backfill  # type: ignore[assignment]
            if kind in (Kind.LABEL, Kind.GOLD):
                message.label = list(label) if isinstance(label, tuple) else label
            yield message


def read(
    file: str | Source,
    settings: ModelSettings,
    options: ReadOptions | None = None,
    *,
    progress: Callable[[float], None] = lambda share: None,
    began: int | None = None,
) -> LabelFile:
    """Read a file, or stdin for `-`. Rows with no time become backfill, timed at `began` microseconds, or now.

    A bad row is skipped and reported. Raises `FileError` if the file is ambiguous or most of it is bad.
    """
    options = options or ReadOptions()
    began = began or time.time_ns() // 1000
    source = load(file, options.encoding) if isinstance(file, str) else file
    report = source.report
    report.progress = progress
    parts = [part for part in _parts(source, settings, options) if len(part.lines)]
    del source
    mend(parts, settings, options, report)
    checked = []
    while parts:
        checked.append(_check(parts.pop(0), settings, options, report, began))
    n_events = sum(len(part.kind) - len(part.problems) for part in checked)
    if report.n_skipped and (options.strict or report.n_skipped > n_events):
        line, reason = report.skipped[0]
        raise report.error(f"{reason} ({count(report.n_skipped, 'row')} cannot be used, and {n_events:,} can)", line)
    contexts = census.contexts(checked)
    if cause := census.excess(checked, settings):
        raise report.error(cause)
    suspects.warn(checked, report)
    n_labels = sum(int(np.sum(np.delete(part.kind, list(part.problems)) == Kind.LABEL)) for part in checked)
    return LabelFile(report, n_events, n_labels, contexts, checked, began)


def _parts(source: Source, settings: ModelSettings, options: ReadOptions) -> Iterable[Part]:
    text, report = source
    naming = Naming(options.columns, options.gold)
    plain = options.gold or not options.columns.keys().isdisjoint(naming.required)
    if not records.is_json(text, report.name):
        table = Table.find(text, report, lambda header: 1 if platforms.of_table(header) else naming.score(header))
        importer = None if plain else platforms.of_table(table.header)
        if importer is not None:
            return _as_asked(platforms.read_table(importer, table, settings), options)
        parts = from_table(table, naming)
        return parts if "id" in naming.named else ids.vet(parts, report, table=True)
    batches = records.batches(text, report)
    first = next(batches, None)
    if first is None:
        return ()
    batches = chain([first], batches)
    if not plain and platforms.is_label_studio(first.objects):
        return _as_asked(platforms.read_label_studio(records.one_by_one(batches), settings, report), options)
    parts = list(from_records(batches, naming, report))
    return parts if "id" in naming.named else ids.vet(parts, report, table=False)


def _as_asked(parts: Iterable[Part], options: ReadOptions) -> Iterable[Part]:
    """Do without a platform's times if told to."""
    return (without(part, "time") for part in parts) if options.columns.get("time") == "" else parts


def _check(part: Part, settings: ModelSettings, options: ReadOptions, report: Report, began: int) -> Checked:
    checked = check(part.rows, settings, Column.full(options.context, len(part.lines)))
    problems = checked.problems | suspects.spoilt(part)
    for row, reason in problems.items():
        line = int(part.lines[row])
        if reason.endswith(_NEEDS_A_TYPE):  # its whole-numbered neighbours would be misread as classes
            context = checked.context.values[checked.context.codes[row]]
            raise report.error(reason if context == options.context else f"in {shown(context)}, {reason}", line)
        report.skip(line, f"{reason}; --time-column '' ignores times" if reason.startswith("`time`") else reason)
    untimed = checked.time == NO_TIME
    times = np.where(untimed, began, checked.time)
    return replace(checked, time=times, backfill=checked.backfill | untimed, problems=problems)
