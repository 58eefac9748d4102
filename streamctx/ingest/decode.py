"""Turn the messages of Kafka, HTTP and Python callers into events and rejections."""

import re
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.events import Column, Events, id_key
from streamctx.ingest.parse import parse_any, parse_plain, quote, to_label
from streamctx.ingest.validate import Unchecked, check
from streamctx.limits import MAX_MESSAGE_EVENTS
from streamctx.messages import Label, Rejection

_INDEX_BITS = MAX_MESSAGE_EVENTS.bit_length()
_SOURCE_BITS = 8  # of a hash, to order messages of different partitions that have the same time and offset
_OFFSETS = 2 ** (62 - _SOURCE_BITS - _INDEX_BITS)

_Origin: TypeAlias = tuple[str, int | None, int, int, int, str, bytes | None]
"""A message's source, partition, offset, `received`, `as_of` and default context; and its payload, unless an array."""

_WEBHOOK = re.compile(r'"action":\s*"(ANNOTATION|TASK|PROJECT)S?_[A-Z]+"|"task_data_password"')
_MISDIRECTED = "a Label Studio webhook belongs at /v1/webhooks/label-studio; it is not quoted, as it can hold secrets"

_STAND_IN = Label()
"""Keeps the place of an element that is not a label, so that a row's index in its array can be counted."""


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
        self._labels: list[Label] = []
        self._origins: list[_Origin] = []
        self._ends: list[int] = []  # for each message, the row after its last
        self._refused: dict[int, tuple[str, str | None]] = {}  # reason and quotation, by row

    def __len__(self) -> int:
        """Count the events, good or bad, added since the last `take`."""
        return len(self._labels)

    def add(
        self,
        payload: bytes | None,
        *,
        source: str,
        received: int,
        partition: int | None = None,
        offset: int,
        context: str = "default",
        as_of: int = 0,
    ) -> None:
        """Add JSON or MessagePack: one object or an array of them. Never raises.

        `received` is in microseconds since 1970, `offset` orders the messages of one source, and `context` is for
        events about an item that name none. A `time` is in the future if it is well after `as_of`, or else the clock.
        """
        parsed = parse_plain(payload) if payload else None
        if isinstance(parsed, Label):
            self._labels.append(parsed)
        elif parsed is not None and len(parsed) <= MAX_MESSAGE_EVENTS:
            self._labels += parsed
            payload = None
        elif self._add_unusual(payload or b""):
            payload = None
        else:
            payload = payload or b""
        self._origins.append((source, partition, offset, received, as_of, context, payload))
        self._ends.append(len(self._labels))

    def _add_unusual(self, payload: bytes) -> bool:
        """Add a message that may be partly or wholly bad, and tell whether it is an array."""
        try:
            parsed = parse_any(payload)
        except ValueError as error:
            self._refuse(f"the message {error}", None)
            return False
        self._add_elements(parsed if isinstance(parsed, list) else [parsed])
        return isinstance(parsed, list)

    def add_messages(
        self,
        messages: Iterable[Label | Mapping[str, Any]],
        *,
        source: str,
        received: int,
        offset: int,
        context: str = "default",
    ) -> None:
        """Add messages that are already Python values, as if they were one array."""
        self._add_elements(list(messages))
        self._origins.append((source, None, offset, received, 0, context, None))
        self._ends.append(len(self._labels))

    def _add_elements(self, elements: list[Any]) -> None:
        for element in elements:
            try:
                self._labels.append(to_label(element))
            except ValueError as error:
                self._refuse(str(error), quote(element))

    def _refuse(self, reason: str, quotation: str | None) -> None:
        self._refused[len(self._labels)] = (reason, quotation)
        self._labels.append(_STAND_IN)

    def take(self) -> tuple[Events, list[Rejection]]:
        """Return all that was added since the last call, in order, one event a message; see `options.spread`."""
        labels, origins, ends, refused = self._labels, self._origins, self._ends, self._refused
        self._clear()
        if not labels:
            return Events.empty(), []
        sources, partitions, offsets, received, as_of, contexts, _ = zip(*origins, strict=True)
        sizes = np.diff(ends, prepend=0)
        message = np.repeat(np.arange(len(ends)), sizes)
        index = np.arange(len(labels)) - (ends - sizes)[message]
        defaults = Column.of(contexts)
        checked = check(
            Unchecked.of(labels), self._settings, Column(defaults.values, defaults.codes[message]), takes_lists=True
        )

        rejections = []
        for row, problem in checked.problems.items():
            source, partition, offset, *_, payload = origins[message[row]]
            reason, quotation = refused.get(row, (problem, None))
            quotation = quote(payload) if payload is not None else quotation or quote(labels[row])
            if _WEBHOOK.search(quotation):
                reason, quotation = _MISDIRECTED, ""
            rejections.append(
                Rejection(
                    reason=reason,
                    source=source,
                    partition=partition,
                    offset=offset,
                    index=int(index[row]) if payload is None else None,
                    payload=quotation,
                )
            )
        stream = Column.of(sources).numbers(id_key) + Column.of(partitions).numbers(lambda partition: partition or 0)
        place = (np.array(offsets, np.int64) % _OFFSETS << _SOURCE_BITS) + stream % 2**_SOURCE_BITS
        position = (place[message] << _INDEX_BITS) + index
        now = np.array(as_of, np.int64)[message]
        now[now == 0] = int(self._clock() * 1e6)
        return checked.stamp(received=np.array(received, np.int64)[message], position=position, now=now), rejections
