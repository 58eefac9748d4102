"""Feeds an engine in this process with messages and files, and keeps count of what became of them."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.columns.grouping import distinct
from streamctx.core.events import Events
from streamctx.core.fields import read_name
from streamctx.core.messages import Label, Rejection
from streamctx.core.values import class_key, spelling
from streamctx.engine import Engine
from streamctx.engine.fit import outranked
from streamctx.files.label_file import LabelFile
from streamctx.files.overwriting import Outranked
from streamctx.ingest import declarations, predictions
from streamctx.ingest.decode import Decoder
from streamctx.ingest.options import spread
from streamctx.ingest.parse import quote_event
from streamctx.ingest.validate import is_plainly_valid

_SOURCE = "python"
_BUFFER_SIZE = 50_000


class Writer:
    """Buffers messages that are plainly valid, since checking and applying them in bulk is far cheaper."""

    def __init__(self, engine: Engine, clock: Callable[[], float], received: int = 0) -> None:
        self.received = received  # the last time that `now` gave
        self.n_outranked = 0  # how many of the events applied so far lost to others
        self._clock = clock
        self._has_buffered_labels = False
        self.write_to(engine)

    def write_to(self, engine: Engine) -> None:
        """Switch to an engine, or to its new settings. The buffer must be empty."""
        self._engine, self._decoder = engine, Decoder(engine.settings, self._clock)

    def now(self) -> int:
        """Return microseconds that grow with every call, so that of two calls the later wins."""
        self.received = max(self.received + 1, int(self._clock() * 1e6))
        return self.received

    def flushed_engine(self) -> Engine:
        """Apply the buffered messages, and return the engine."""
        self._flush(first_new=len(self._decoder))
        return self._engine

    def add(self, message: Label) -> list[Rejection]:
        """Add one message, and return its rejection if there is one."""
        buffered = len(self._decoder)
        self._decoder.add_messages([message], source=_SOURCE, received=self.now(), offset=0)
        if (
            buffered < _BUFFER_SIZE
            and is_plainly_valid(message, self._engine.settings)
            and self._has_known_classes(message)
        ):
            self._has_buffered_labels |= message.op == "label"
            return []
        return self._flush(first_new=buffered)

    def add_many(self, messages: Iterable[Label | Mapping[str, Any]], context: str) -> list[Rejection]:
        """Apply messages, and return those that were refused."""
        self.flushed_engine()
        self._decoder.add_messages(messages, source=_SOURCE, received=self.now(), offset=0, context=context)
        return self._flush(first_new=0)

    def add_file(self, file: LabelFile, *, overwrite: bool) -> int:
        """Apply a file, and count its outranked rows. Raises `FileError` for mismatched predictions."""
        file.check_predictions(self.flushed_engine().contexts.classes_in_use)
        lost = Outranked([file], self._apply(Events.concat(file.events(keep=True))).tolist())
        if overwrite:
            lost.overwrite(self._apply_messages)
        self.n_outranked += len(lost.messages)
        return len(lost.messages)

    def _has_known_classes(self, message: Label) -> bool:
        """Tell cheaply that a message is no prediction, or one that will not be refused for its classes."""
        if message.op != "predict" or not isinstance(message.label, dict):
            return True
        in_use = set(map(class_key, self._engine.contexts.classes_in_use(read_name(message.context))))
        if not (in_use or self._has_buffered_labels):
            return True
        return not in_use.isdisjoint(class_key(spelling(name)) for name in message.label)

    def _flush(self, first_new: int) -> list[Rejection]:
        """Apply the buffered messages, and return the refusals. Those before `first_new` were accepted already."""
        if not len(self._decoder):
            return []
        events, rejections, messages, indexes = self._decoder.take_traced()
        self._has_buffered_labels = False
        settings = declarations.after(events, self._engine.settings)
        reasons = predictions.mismatches(events, settings, self._engine.contexts.classes_in_use)
        if refused := [row for row in reasons if messages[row] >= first_new]:
            for row in refused:
                index, payload = int(indexes[row]), quote_event(events, row)
                rejections.append(
                    Rejection(reason=reasons[row], source=_SOURCE, offset=0, index=index, payload=payload)
                )
            rejections.sort(key=lambda rejection: rejection.index or 0)
            events = events.take(np.delete(np.arange(len(events)), refused))
        self.n_outranked += len(self._apply(events))
        return rejections

    def _apply_messages(self, batches: list[list[Label]]) -> list[int]:
        self._decoder.add_messages(chain.from_iterable(batches), source=_SOURCE, received=self.now(), offset=0)
        decoded = self._decoder.take_traced()
        places: list[int] = decoded.indexes[self._apply(decoded.events)].tolist()
        return places

    def _apply(self, given: Events) -> Ints:
        """Apply events, and return the places of those that lose to others."""
        events, source = spread(given, declarations.after(given, self._engine.settings))
        self._engine.apply(events)
        self.write_to(self._engine)  # whose declarations may have changed
        lost = outranked.in_table(self._engine.labels, events)
        return distinct(source[outranked.without_own_corrections(lost, events)])
