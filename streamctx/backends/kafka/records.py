"""Encoding and decoding the records of the output topics."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from heapq import nlargest
from itertools import islice
from operator import itemgetter
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from streamctx.backends.protocols import Card, Message
from streamctx.core.messages import AnnotatorCard, ContextCard, Posterior

N = TypeVar("N", int, float)
T = TypeVar("T")

REVISION = "revision"
"""The header that holds a posterior's or a tombstone's revision, in decimal digits."""

ENCODERS: dict[str, Callable[[object], bytes]] = {
    "json": msgspec.json.Encoder().encode,
    "msgpack": msgspec.msgpack.Encoder().encode,
}

_MAX_CLASSES_LISTED = 64
_LISTS_OF_NAMES = ("classes", "options", "class_confidence")
_DECIMALS = 6
_KEY = msgspec.json.Decoder(tuple[str, str])
_CARD_KEY = msgspec.json.Decoder(tuple[str, ...])


def encode_within(limit: int, encode: Callable[[object], bytes], message: Posterior | Card) -> bytes:
    """Encode a message. Only very long class names make one too large, and it then lists fewer classes."""
    data, classes = encode(message), _MAX_CLASSES_LISTED
    while len(data) > limit and classes:
        data, classes = encode(_with_fewer_classes(message, classes)), classes // 2
    return data


def _with_fewer_classes(message: Posterior | Card, count: int) -> Posterior | Card:
    if isinstance(message, AnnotatorCard):
        return replace(message, expertise=message.expertise and dict(islice(message.expertise.items(), count)))
    if isinstance(message, ContextCard):
        balance = message.class_balance and _largest(message.class_balance, count)
        rates = message.rates and {name: rate for name, rate in message.rates.items() if name in (balance or ())}
        settings = {name: value for name, value in (message.settings or {}).items() if name not in _LISTS_OF_NAMES}
        return replace(message, class_balance=balance, rates=rates, settings=settings)
    if not message.probabilities:
        return message
    listed = _largest(message.probabilities, count)
    other = round(max(0.0, 1 - sum(listed.values())), _DECIMALS) or None
    return replace(message, probabilities=listed, other=other, votes=message.votes and _largest(message.votes, count))


def _largest(by_class: dict[str, N], count: int) -> dict[str, N]:
    return dict(nlargest(count, by_class.items(), key=itemgetter(1)))


def key_and_revision(record: Message) -> tuple[tuple[str, str], int] | None:
    """Return a posterior record's (context, item) and revision, or `None` if its key is not one of ours."""
    try:
        key = _KEY.decode(record.key or b"")
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    digits = dict(record.headers).get(REVISION) or b""
    return key, int(digits) if digits.isdigit() and len(digits) <= 16 else 0


def decode(value: bytes, message: type[T]) -> T | None:
    """Decode a value in JSON or MessagePack, or return `None` if it is not such a message."""
    try:
        if value.startswith(b"{"):
            return msgspec.json.decode(value, type=message)
        return msgspec.msgpack.decode(value, type=message)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def latest_cards(records: Iterable[Message]) -> dict[tuple[str, ...], bytes | None]:
    """Return the last value of each key among the records of a topic of cards; `None` for a tombstone."""
    values: dict[tuple[str, ...], bytes | None] = {}
    for record in records:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            values[_CARD_KEY.decode(record.key or b"")] = record.value
    return values
