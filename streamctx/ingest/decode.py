"""Turn the messages of Kafka, HTTP and Python callers into events and rejections."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, count, repeat
from operator import attrgetter, is_
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import NO_ROWS, Ints
from streamctx.core.events import Column, Events
from streamctx.core.id_keys import id_key
from streamctx.core.limits import MAX_MESSAGE_EVENTS
from streamctx.core.messages import Label, Rejection
from streamctx.ingest.changes import Change, dated_by_changes
from streamctx.ingest.parse import Refusal, parse_any, parse_plain, quote, to_label
from streamctx.ingest.validate import Unchecked, check

_INDEX_BITS = MAX_MESSAGE_EVENTS.bit_length()
_SOURCE_BITS = 8  # of a hash, to order messages of different partitions that have the same time and offset
_OFFSETS = 2 ** (62 - _SOURCE_BITS - _INDEX_BITS)
_LONGEST_BARE = 65_536  # bytes; a longer message takes the general path, which checks limits

_WEBHOOK = re.compile(r'"action":\s*"(ANNOTATION|TASK|PROJECT)S?_[A-Z]+"|"task_data_password"')
_MISDIRECTED = "a Label Studio webhook belongs at /v1/webhooks/label-studio; it is not quoted, as it can hold secrets"

_PLACEHOLDER = Label()
"""Keeps the place of an element that is not a label, so that a row's index in its array can be counted."""


class MessageRun(NamedTuple):
    """The origin of consecutive messages from one source. The lists have an entry for each."""

    source: str
    partition: int | None
    context: str  # for the events about an item that name none
    offsets: list[int]  # which order the messages of one source
    received: list[int]  # in microseconds since 1970
    as_of: list[int]  # a `time` is in the future if it is well after this; 0 stands for the clock

    def first(self, count: int) -> "MessageRun":
        """Return the same for only the first messages."""
        return self._replace(offsets=self.offsets[:count], received=self.received[:count], as_of=self.as_of[:count])


class ParsedMessage(NamedTuple):
    """A message that has been parsed already. `original` is what a rejection quotes, or `None` for an array."""

    elements: Sequence[Any]
    original: object
    change: Change | None = None  # which dates its events, whatever they say themselves


class Decoded(NamedTuple):
    """Events and rejections, and where the events came from."""

    events: Events
    rejections: list[Rejection]
    messages: Ints  # for each event, the number of its message
    indexes: Ints  # and its place in that array, or -1


class _BareLabel(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    item: str | int
    annotator: str | int
    label: str | int | float | None  # no boolean, which a dictionary would take for a number
    context: str | int | None = None
    time: str | int | float | None = None
    id: str | int | None = None


_FIELDS = _BareLabel.__struct_fields__
_DECODE = msgspec.json.Decoder(_BareLabel).decode


class _BareLabels:
    """A fast path for the commonest messages: one label in JSON, with only the usual fields.

    They become columns a few at a time, while their text is still in the processor's cache.
    """

    def __init__(self) -> None:
        self.payloads: list[Any] = []
        self._codes: dict[str, dict[Any, int]] = {field: defaultdict(count().__next__) for field in _FIELDS}
        self._rows: dict[str, list[Ints]] = {field: [] for field in _FIELDS}

    def add(self, payloads: Sequence[Any]) -> bool:
        """Take some messages if all are bare, and tell whether they were."""
        try:
            if max(map(len, payloads), default=0) > _LONGEST_BARE:
                return False
            labels = list(map(_DECODE, payloads))
        except (msgspec.DecodeError, ValueError, TypeError, RecursionError):
            return False
        for field, code in self._codes.items():
            values = map(attrgetter(field), labels)
            self._rows[field].append(np.fromiter(map(code.__getitem__, values), np.int32, len(labels)))
        self.payloads += payloads
        return True

    def columns(self) -> Unchecked:
        """Return the labels that were added, which must be at least one."""
        columns = {field: Column(list(self._codes[field]), np.concatenate(self._rows[field])) for field in _FIELDS}
        return Unchecked.of_columns(np.zeros(len(self.payloads), bool), **columns)


class Decoder:
    """Collects messages, then validates them together, which is far cheaper than one by one. Not thread-safe.

    >>> decoder = Decoder(ModelSettings())
    >>> payload = b'[{"item": 1, "annotator": "w", "label": "yes"}, {"item": 2}]'
    >>> decoder.add(payload, source="http", received=0, offset=0)
    >>> events, rejections = decoder.take()
    >>> events.item.tolist(), rejections[0].index, rejections[0].reason
    (['1'], 1, '`annotator` is missing or blank')
    """

    def __init__(self, settings: ModelSettings, clock: Callable[[], float] = time.time) -> None:
        """Check labels against `settings`, and times against `clock`."""
        self._settings = settings
        self._clock = clock
        self._clear()

    def _clear(self) -> None:
        self._bare = _BareLabels()  # which holds all the messages, or none
        self._labels: list[Label] = []
        self._runs: list[MessageRun] = []
        self._originals: list[object] = []  # for each message, what a rejection quotes; `None` for an array
        self._ends: list[int] = []  # for each message, the row after its last
        self._refused: dict[int, tuple[str, str | None]] = {}  # reason and quotation, by row
        self._changes: dict[int, Change] = {}  # by message

    def __len__(self) -> int:
        """Count the events, good or bad, added since the last `take`."""
        return len(self._labels) + len(self._bare.payloads)

    @property
    def messages(self) -> int:
        """How many messages have been added since the last `take`."""
        return len(self._ends) + len(self._bare.payloads)

    def add(self, payload: bytes | None, *, source: str, received: int, offset: int, context: str = "default") -> None:
        """Add JSON or MessagePack: one object or an array of them. Never raises. See `MessageRun` for the rest."""
        self._runs.append(MessageRun(source, None, context, [offset], [received], [0]))
        self._leave_fast_path()
        self._add_message(payload)

    def add_run(self, run: MessageRun, payloads: Sequence[bytes | ParsedMessage | None]) -> None:
        """Add many messages of one source. Never raises."""
        self._runs.append(run)
        if self._ends or not self._bare.add(payloads):
            self._leave_fast_path()
            for payload in payloads:
                self._add_message(payload)

    def _leave_fast_path(self) -> None:
        """Move the bare labels so far to the general path, since other messages follow them."""
        if payloads := self._bare.payloads:
            self._bare = _BareLabels()
            for payload in payloads:
                self._add_message(payload)

    def _add_message(self, payload: bytes | ParsedMessage | None) -> None:
        original: object = payload or b""
        if isinstance(payload, ParsedMessage):
            self._add_elements(payload.elements)
            original = payload.original
            if payload.change is not None:
                self._changes[len(self._ends)] = payload.change
        elif isinstance(parsed := parse_plain(payload) if payload else None, Label):
            self._labels.append(parsed)
        elif parsed is not None and len(parsed) <= MAX_MESSAGE_EVENTS:
            self._labels += parsed
            original = None
        elif self._add_checking_each_element(payload or b""):
            original = None
        self._originals.append(original)
        self._ends.append(len(self._labels))

    def _add_checking_each_element(self, payload: bytes) -> bool:
        """Add a message that may be partly or wholly bad, and tell whether it is an array."""
        try:
            parsed = parse_any(payload)
        except ValueError as error:
            self._refuse(f"the message {error}", None)
            return False
        self._add_elements(parsed if isinstance(parsed, list) else [parsed])
        return isinstance(parsed, list)

    def add_messages(
        self, messages: Iterable[object], *, source: str, received: int, offset: int, context: str = "default"
    ) -> None:
        """Add mappings or `Label`s, as if they were one array."""
        run = MessageRun(source, None, context, [offset], [received], [0])
        self.add_run(run, [ParsedMessage(list(messages), None)])

    def _add_elements(self, elements: Sequence[Any]) -> None:
        for element in elements:
            if isinstance(element, Refusal):
                self._refuse(element.reason, quote(element.element))
                continue
            try:
                self._labels.append(to_label(element))
            except ValueError as error:
                self._refuse(str(error), quote(element))

    def _refuse(self, reason: str, quotation: str | None) -> None:
        self._refused[len(self._labels)] = (reason, quotation)
        self._labels.append(_PLACEHOLDER)

    def take(self) -> tuple[Events, list[Rejection]]:
        """Return the events and rejections since the last call, in order. Lists of options still need `spread`."""
        events, rejections, *_ = self.take_traced()
        return events, rejections

    def take_traced(self) -> Decoded:
        """Return the events and rejections since the last call, and where each event came from."""
        labels, runs, refused, changes = self._labels, self._runs, self._refused, self._changes
        if bare := self._bare.payloads:
            unchecked, originals, ends = self._bare.columns(), bare, np.arange(1, len(bare) + 1)
        else:
            unchecked, originals, ends = Unchecked.of(labels), self._originals, np.array(self._ends, np.int64)
        self._clear()
        if not len(unchecked):
            return Decoded(Events.empty(), [], NO_ROWS, NO_ROWS)
        sizes = np.diff(ends, prepend=0)
        message = np.repeat(np.arange(len(ends)), sizes)
        index = np.arange(len(unchecked)) - (ends - sizes)[message]
        run = np.repeat(np.arange(len(runs)), [len(each.offsets) for each in runs])[message]
        sources, partitions, contexts, *numbers = zip(*runs, strict=True)
        offset, received, now = (np.fromiter(chain.from_iterable(lists), np.int64)[message] for lists in numbers)
        checked = check(unchecked, self._settings, Column.of(contexts).take(run), takes_lists=True)

        rejections = []
        for row, problem in checked.problems.items():
            original = originals[message[row]]
            reason, quotation = refused.get(row, (problem, None))
            quotation = quote(original) if original is not None else quotation or quote(labels[row])
            if _WEBHOOK.search(quotation):
                reason, quotation = _MISDIRECTED, ""
            rejections.append(
                Rejection(
                    reason=reason,
                    source=sources[run[row]],
                    partition=partitions[run[row]],
                    offset=int(offset[row]),
                    index=int(index[row]) if original is None else None,
                    payload=quotation,
                )
            )
        stream = Column.of(sources).numbers(id_key) + Column.of(partitions).numbers(lambda partition: partition or 0)
        place = (offset % _OFFSETS << _SOURCE_BITS) + stream[run] % 2**_SOURCE_BITS
        now[now == 0] = int(self._clock() * 1e6)
        if (unnamed := checked.samples.needs_name).any():
            places = zip(*(column[unnamed].tolist() for column in (run, received, offset, index)), strict=True)
            names = [_place_name(runs[number], *place) for number, *place in places]
            checked = replace(checked, samples=checked.samples.with_names(unnamed, names))
        events = checked.stamp(received=received, position=(place << _INDEX_BITS) + index, now=now)

        kept = np.delete(np.arange(len(unchecked)), list(checked.problems))
        if changes:
            events = dated_by_changes(events, list(map(changes.get, message[kept].tolist())))
        is_array = np.fromiter(map(is_, originals, repeat(None)), bool, len(originals))
        return Decoded(events, rejections, message[kept], np.where(is_array[message], index, -1)[kept])


def _place_name(run: MessageRun, received: int, offset: int, index: int) -> str:
    """Name a label by where it came from. A Kafka record keeps its name if it is read again."""
    origin = received if run.partition is None else f"{run.source}:{run.partition}"
    return f"{origin}:{offset}:{index}"
