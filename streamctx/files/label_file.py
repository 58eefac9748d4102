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
from streamctx.files.report import FileReport
from streamctx.ingest import predictions
from streamctx.ingest.validate import Checked

_BATCH_CHARACTERS = 100_000  # well inside a broker's default record size, even if every one is escaped
_UNBOUNDED_FIELDS = attrgetter(
    *("context", "item", "annotator", "sample", "label", "id", "id_scope"),
    *("left", "right", "prompt", "text", "url", "tags", "settings"),
)


@dataclass
class LabelFile:
    """One or more files that have been read and checked. Their rows can be taken as events or as messages."""

    reports: list[FileReport]  # one for each file or sheet that was read
    n_events: int
    n_labels: int  # the events that are labels or skips
    contexts: set[str]
    questions: Questions
    _parts: list[Checked]
    _began: int

    def asked(self) -> set[str]:
        """Return the contexts, with each multi-select question in place of the contexts of its options."""
        multiple = self.questions.multiple()
        of_options = {context for name in multiple for context in self.questions.option_contexts(name).values()}
        return self.contexts - of_options | set(multiple)

    def compare_with(self, labels: "LabelFile", settings: ModelSettings) -> None:
        """Note in the report if these answers match none of the items or classes of `labels`. Call before `events`."""
        has_classes = all(settings.for_context(context).has_classes for context in self.contexts)
        suspects.warn_of_gold(self._parts, labels._parts, self.reports[0], has_classes=has_classes)

    def classes_named(self) -> defaultdict[str, set[str]]:
        """Return, by context, the keys of the classes that the labels and gold name."""
        return predictions.classes_named(self._parts)

    def check_predictions(self, in_use: Callable[[str], Collection[str]]) -> None:
        """Raise `FileError` if none of a model's predictions in a context names a class of that context's labels.

        Those are the classes of this file's own labels, and the classes that `in_use` returns for the context.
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
        """Yield the events in order, in batches. Without `keep`, each batch is freed and cannot be taken again."""
        parts = self._parts.copy() if keep else self._parts
        done = 0
        while parts:
            part = parts.pop(0)
            position = np.arange(done, done := done + len(part.kind))
            yield part.stamp(received=self._began, position=position, now=self._began)

    def messages(self, size: int) -> Iterator[list[Label]]:
        """Yield the events as input messages, in order, at most `size` at a time."""
        return in_batches(([message] for part in self._parts for message in _messages(part)), size)


def in_batches(groups: Iterable[list[Label]], size: int) -> Iterator[list[Label]]:
    """Join groups of messages into batches, each ending at `size` messages or before it outgrows a Kafka record."""
    batch: list[Label] = []
    characters = 0
    for group in groups:
        batch += group
        characters += sum(len(str(field or "")) for message in group for field in _UNBOUNDED_FIELDS(message))
        if len(batch) >= size or characters > _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _messages(part: Checked) -> Iterator[Label]:
    contents = (part.kind, part.variant, part.context, part.item, part.annotator, part.label, part.samples.stored())
    versions = (Column.of(part.time.tolist()).map(iso_time), part.backfill, part.id, part.id_scope, part.samples.name)
    rows = zip(*(column.tolist() for column in (*versions, *contents)), strict=True)
    for row, (moment, backfill, event_id, id_scope, sample, *fields) in enumerate(rows):
        if row not in part.problems:
            message = message_of(*fields)
            if message.op != "context":
                message.time, message.backfill, message.sample = moment, backfill, sample
            if event_id:
                message.id, message.id_scope = event_id, id_scope or None
            yield message
