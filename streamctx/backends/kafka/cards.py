"""Reading the topics of cards."""

from collections.abc import Collection, Iterator
from contextlib import suppress

import msgspec

from streamctx.backends.kafka.reader import Reader
from streamctx.store.erasures import Erasures

Key = tuple[str, ...]

_KEY = msgspec.json.Decoder(tuple[str, ...])


def latest(reader: Reader, topic: str, partition: int) -> dict[Key, bytes | None]:
    """Return the last value of each key in a partition; `None` for a tombstone."""
    start, end = reader.starts(topic, [partition])[partition], reader.ends(topic, [partition])[partition]
    values: dict[Key, bytes | None] = {}
    for record in reader.read(topic, partition, start, end):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            values[_KEY.decode(record.key or b"")] = record.value
    return values


def erased_contexts(reader: Reader, topic: str, owned: Collection[int], erasures: Erasures) -> Iterator[Key]:
    """Yield the keys of the context cards in some partitions that are erased."""
    for partition in owned:
        cards = latest(reader, topic, partition)
        yield from (key for key, value in cards.items() if value and erasures.name_any("context", key[:1]))


def erased_annotators(
    reader: Reader, topic: str, partitions: int, owned: Collection[int], erasures: Erasures
) -> Iterator[Key]:
    """Yield the same for annotators' cards, with the overall cards of those whose contexts have all gone."""
    keys: list[Key] = []
    has_a_context: dict[str, bool] = {}  # by annotator, of those who have had one
    for partition in range(partitions):
        for key, value in latest(reader, topic, partition).items():
            if len(key) == 2:
                is_left = value is not None and not erasures.name_any("context", key[1:])
                has_a_context[key[0]] = has_a_context.get(key[0], False) or is_left
            if key and value is not None and partition in owned:
                keys.append(key)
    for key in keys:
        is_erased = erasures.name_any("annotator", key[:1]) or erasures.name_any("context", key[1:])
        if is_erased or not has_a_context.get(key[0], True):
            yield key
