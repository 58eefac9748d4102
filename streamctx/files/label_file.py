"""The events of files that have been read, as the engine takes them or as messages."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.events import Column, Events
from streamctx.files import suspects
from streamctx.files.questions import Questions
from streamctx.files.report import Report
from streamctx.ingest.validate import Checked
from streamctx.messages import Label
from streamctx.restating import message_of
from streamctx.times import iso_time

_BATCH_CHARACTERS = 100_000  # well inside a broker's default record size, even if every one is escaped


@dataclass
class LabelFile:
    """One or more files, read and checked to their ends. The rows can be taken once, as events or as messages."""

    reports: list[Report]
    """One for each file, or each sheet that was read."""
    n_events: int
    n_labels: int
    """The events that are labels or skips."""
    contexts: set[str]
    questions: Questions
    _parts: list[Checked]
    _began: int

    def asked(self) -> set[str]:
        """Return the contexts, with each multi-select question in place of its options'."""
        multiple = self.questions.multiple()
        of_options = {context for name in multiple for context in self.questions.option_contexts(name).values()}
        return self.contexts - of_options | set(multiple)

    def compare_with(self, labels: "LabelFile", settings: ModelSettings) -> None:
        """Note in the report if this gold does not match the labels. Neither file's rows may have been taken."""
        real = not all(settings.for_context(context).has_classes for context in self.contexts)
        suspects.warn_of_gold(self._parts, labels._parts, self.reports[0], real=real)

    def preview(self, size: int) -> list[Label]:
        """Return the first messages, with only the times that the file gave. The rows can still be taken."""
        first = list(islice(chain.from_iterable(map(_messages, self._parts)), size))
        for message in first:
            if message.backfill and message.time == iso_time(self._began):
                message.time, message.backfill = None, False
        return first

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
                names = (
                    message.context,
                    message.item,
                    message.annotator,
                    message.id,
                    message.label,
                    message.left,
                    message.right,
                    message.prompt,
                    message.text or "",
                    message.url or "",
                    message.settings or "",
                )
                characters += sum(map(len, map(str, names)))
                batch.append(message)
                if len(batch) == size or characters > _BATCH_CHARACTERS:
                    yield batch
                    batch, characters = [], 0
        if batch:
            yield batch


def _messages(part: Checked) -> Iterator[Label]:
    said = (part.kind, part.variant, part.context, part.item, part.annotator, part.label)
    versions = (Column.of(part.time.tolist()).map(iso_time), part.id, part.backfill)
    rows = zip(*(column.tolist() for column in (*versions, *said)), strict=True)
    for row, (moment, event_id, backfill, *fields) in enumerate(rows):
        if row not in part.problems:
            message = message_of(*fields)
            if message.op != "context":
                message.time, message.id, message.backfill = moment, event_id or None, backfill
            yield message
