"""The events of files that have been read, as the engine takes them or as messages."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from operator import attrgetter

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.events import Column, Events
from streamctx.core.messages import Label
from streamctx.core.times import iso_time
from streamctx.engine.event_messages import message_of
from streamctx.files.checks import suspects
from streamctx.files.questions import Questions
from streamctx.files.report import Report
from streamctx.ingest import predictions
from streamctx.ingest.validate import Checked

_BATCH_CHARACTERS = 100_000  # well inside a broker's default record size, even if every one is escaped
_OF_ANY_LENGTH = attrgetter(
    *("context", "item", "annotator", "sample", "label", "id", "id_scope"),
    *("left", "right", "prompt", "text", "url", "settings"),
)


@dataclass
class LabelFile:
    """One or more files, read and checked to their ends. The rows can be had as events or as messages."""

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

    def classes_named(self) -> defaultdict[str, set[str]]:
        """Return the keys of the classes that its labels and gold name, by context."""
        return predictions.classes_named(self._parts)

    def check_predictions(self, in_use: Callable[[str], Collection[str]]) -> None:
        """Raise `FileError` if none of a model's predictions in a context names a class of the labels there.

        Those are the file's own labels, and others whose classes `in_use` gives.
        """
        if not any(map(predictions.predicted_contexts, self._parts)):
            return
        events = Events.concat(self.events(keep=True))
        reasons = predictions.mismatches(events, self.questions.settings, in_use)
        models = list(zip(events.context.tolist(), events.annotator.tolist(), strict=True))
        with_a_match = {model for row, model in enumerate(models) if row not in reasons}
        for row, reason in reasons.items():
            if models[row] not in with_a_match:
                raise self.reports[0].error(reason)

    def preview(self, size: int) -> list[Label]:
        """Return the first messages, with only the times that the file gave."""
        first = list(islice(chain.from_iterable(map(_messages, self._parts)), size))
        for message in first:
            if message.backfill and message.time == iso_time(self._began):
                message.time, message.backfill = None, False
            if message.op == "label":
                message.sample = message.sample or None
        return first

    def events(self, *, keep: bool = False) -> Iterator[Events]:
        """Yield the events in order, in batches. Unless told to `keep` the rows, it gives up each batch's memory."""
        parts = self._parts.copy() if keep else self._parts
        done = 0
        while parts:
            part = parts.pop(0)
            position = np.arange(done, done := done + len(part.kind))
            yield part.stamp(received=self._began, position=position, now=self._began)

    def messages(self, size: int) -> Iterator[list[Label]]:
        """Yield the same events as wire messages, in order, at most `size` at a time."""
        return in_batches(([message] for part in self._parts for message in _messages(part)), size)


def in_batches(groups: Iterable[list[Label]], size: int) -> Iterator[list[Label]]:
    """Join groups of messages into batches that end once they have `size`, or would soon be too long for a record."""
    batch: list[Label] = []
    characters = 0
    for group in groups:
        batch += group
        characters += sum(len(str(field or "")) for message in group for field in _OF_ANY_LENGTH(message))
        if len(batch) >= size or characters > _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _messages(part: Checked) -> Iterator[Label]:
    said = (part.kind, part.variant, part.context, part.item, part.annotator, part.label, part.samples.stored())
    versions = (Column.of(part.time.tolist()).map(iso_time), part.backfill, part.id, part.id_scope, part.samples.name)
    rows = zip(*(column.tolist() for column in (*versions, *said)), strict=True)
    for row, (moment, backfill, event_id, id_scope, sample, *fields) in enumerate(rows):
        if row not in part.problems:
            message = message_of(*fields)
            if message.op != "context":
                message.time, message.backfill, message.sample = moment, backfill, sample
            if event_id:
                message.id, message.id_scope = event_id, id_scope or None
            yield message
