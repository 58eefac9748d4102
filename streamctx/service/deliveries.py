"""Batch and time the records of input topics, and trace rejections back to their records."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from streamctx.backends.protocols import Delivery, InputSource, value_sizes
from streamctx.core.columns.arrays import Ints
from streamctx.core.events import CLOCK_SKEW
from streamctx.core.messages import Rejection
from streamctx.ingest.decode import MessageRun
from streamctx.ingest.topics.record import with_key_and_headers

_LATEST_MS = 2**52  # so that any timestamp fits in microseconds


class RecordTimes(NamedTuple):
    """The times of one delivery's records, in microseconds."""

    run: MessageRun
    sent: Ints  # each record's timestamp or, if it has none, the present
    last_misdated: int | None  # the offset of the last with no timestamp, or one in the future
    last_sound: int  # the timestamp of the last other record so far


class RecordTimer:
    """Gives a record with no timestamp, or one in the future, the time of the last sound record before it."""

    def __init__(self) -> None:
        self._last_sound: dict[tuple[str, int], int] = {}  # by input partition

    def of(self, delivery: Delivery, source: InputSource, now: int) -> RecordTimes:
        """Return the times of a delivery's records, which follow the last of their partition to be `taken`."""
        place, records = (delivery.topic, delivery.partition), delivery.messages
        offsets = np.fromiter(map(attrgetter("offset"), records), np.int64, len(records))
        stamps = np.fromiter(map(attrgetter("timestamp"), records), np.int64, len(records)).clip(0, _LATEST_MS) * 1000
        is_repeat = offsets < source.misdated_before(*place)
        is_sound = ~is_repeat & (stamps > 0) & (stamps <= now + CLOCK_SKEW)
        sound_stamps = np.concatenate([[self._last_sound.get(place, 0)], stamps[is_sound]])
        received = sound_stamps[np.cumsum(is_sound)]
        as_of = np.where(is_sound, stamps, now)
        as_of[is_repeat] = 1  # journaled before, so the lowest version leaves that as it was
        misdated = offsets[~is_sound & ~is_repeat].tolist()
        run = MessageRun(*place, delivery.context, offsets.tolist(), received.tolist(), as_of.tolist())
        sent = np.where(stamps > 0, stamps, now)
        return RecordTimes(run, sent, misdated[-1] if misdated else None, int(sound_stamps[-1]))

    def taken(self, delivery: Delivery, times: RecordTimes) -> None:
        self._last_sound[delivery.topic, delivery.partition] = times.last_sound


def in_batches(deliveries: Sequence[Delivery], most_bytes: int) -> Iterator[list[Delivery]]:
    """Yield deliveries in order, cut up so that the values of a batch have about `most_bytes` at most."""
    batch: list[Delivery] = []
    room = most_bytes
    for delivery in deliveries:
        sizes, start = value_sizes(delivery.messages), 0
        if sum(sizes) <= room:
            batch.append(delivery)
            room -= sum(sizes)
            continue
        for stop, size in enumerate(sizes, 1):
            if (room := room - size) < 0 or stop == len(sizes):
                skipped = range(0) if start else delivery.unreadable
                batch.append(delivery._replace(messages=delivery.messages[start:stop], unreadable=skipped))
                start = stop
            if room < 0:
                yield batch
                batch, room = [], most_bytes
    if batch:
        yield batch


def unreadable(delivery: Delivery) -> Rejection:
    """Return the rejection of the offsets that the client could not parse."""
    first, last = delivery.unreadable[0], delivery.unreadable[-1]
    place = f"offsets {first} to {last} of {delivery.topic} partition {delivery.partition}"
    reason = f"the Kafka client cannot read {place}: {delivery.cause}"
    return Rejection(reason=reason, source=delivery.topic, partition=delivery.partition, offset=first)


def origins_of(deliveries: Sequence[Delivery], messages: Ints, indexes: Ints) -> Iterator[Rejection]:
    """Yield a rejection with no reason for each event, given `Decoded.messages` and `Decoded.indexes`."""
    records = [(delivery, record) for delivery in deliveries for record in delivery.messages]
    for number, index in zip(messages.tolist(), indexes.tolist(), strict=True):
        (topic, partition, *_), record = records[number]
        place = None if index < 0 else index
        rejection = Rejection(reason="", source=topic, partition=partition, offset=record.offset, index=place)
        yield with_key_and_headers(rejection, record)


def with_records(rejections: list[Rejection], deliveries: Sequence[Delivery]) -> list[Rejection]:
    """Give rejections the keys and headers of their records."""
    if not rejections:
        return []
    records = {(one.topic, one.partition, record.offset): record for one in deliveries for record in one.messages}
    found = (records.get((each.source, each.partition or 0, each.offset or 0)) for each in rejections)
    return [
        rejection if record is None else with_key_and_headers(rejection, record)
        for rejection, record in zip(rejections, found, strict=True)
    ]
