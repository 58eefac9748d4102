import random
import struct
from dataclasses import fields, replace

import numpy as np
import pytest

from streamctx.backends import chunks
from streamctx.backends.errors import StartupError
from streamctx.config.model import ModelSettings
from streamctx.core.events import Column, Events, partition_of
from streamctx.ingest.decode import Decoder


def events_of(messages):
    decoder = Decoder(ModelSettings())
    decoder.add_messages(messages, source="test", received=1, offset=0)
    events, rejections = decoder.take()
    assert rejections == []
    return events


def rows(events):
    columns = (events.context, events.item, events.annotator, events.label)
    return list(zip(*(column.tolist() for column in columns), events.time.tolist(), events.order.tolist(), strict=True))


ONE = events_of([{"item": "i", "annotator": "a", "label": "yes"}])


def test_each_event_goes_to_the_partition_of_its_context():
    events = events_of({"context": f"c{n % 9}", "item": n, "annotator": "a", "label": n % 2} for n in range(100))
    decoded = [(partition, chunks.decode(data, 4)) for partition, data in chunks.encode(events, 4, received=77)]
    assert sorted(row for _, chunk in decoded for row in rows(chunks.join([chunk]))) == sorted(rows(events))
    for partition, chunk in decoded:
        assert {partition_of(context, 4) for context in chunks.join([chunk]).context.tolist()} == {partition}
        assert chunk.received == 77


def test_long_names_make_more_chunks_and_not_larger_ones():
    rng = random.Random(0)
    events = events_of({"item": rng.randbytes(2000).hex(), "annotator": "a", "label": "yes"} for _ in range(1000))
    encoded = [data for _, data in chunks.encode(events, 1, 0)]
    assert max(map(len, encoded)) <= chunks.LARGEST < sum(map(len, encoded))
    assert rows(chunks.join([chunks.decode(data, 1) for data in encoded])) == rows(events)


def test_chunks_of_every_shape_join_into_the_events_that_were_written():
    batches = [
        ONE,
        events_of({"item": n, "annotator": "b", "label": n % 3, "id": n} for n in range(300)),  # codes of two bytes
        events_of([{"op": "retract", "item": "i"}]),
        events_of({"item": "j", "annotator": name, "label": None} for name in "ab"),
        replace(ONE, label=Column.full((0.5, 1.0), 1), order=np.zeros(1, np.int64)),
    ]
    joined = chunks.join([chunks.decode(data, 1) for batch in batches for data in chunks.pack(batch, 1, 0)])
    written = Events.concat(batches)
    written = replace(written, id=Column.full("", len(written)))  # an id is stored as its key
    for field in fields(Events):
        assert getattr(joined, field.name).tolist() == getattr(written, field.name).tolist()


def test_a_flipped_bit_never_passes_as_events():
    ((_, data),) = chunks.encode(ONE, 1, 0)
    for place in range(6, len(data)):
        with pytest.raises(StartupError, match="damaged"):
            chunks.decode(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :], 1)


def test_a_newer_format_is_refused():
    ((_, data),) = chunks.encode(ONE, 1, 0)
    with pytest.raises(StartupError, match="newer"):
        chunks.decode(data[:4] + struct.pack("<H", chunks.FORMAT + 1) + data[6:], 1)


def test_another_partition_count_is_refused():
    ((_, data),) = chunks.encode(ONE, 4, 0)
    with pytest.raises(StartupError, match="written for 4 partitions"):
        chunks.decode(data, 6)


@pytest.mark.parametrize("data", [b"", b"SCXJ", b'{"item": "i", "annotator": "a", "label": "yes"}'])
def test_a_strangers_record_is_told_from_damage(data):
    assert chunks.decode(data, 1) is None
