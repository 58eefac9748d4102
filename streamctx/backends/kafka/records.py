"""The records of the output topics."""

from collections.abc import Callable

import msgspec
from kafka.consumer.fetcher import ConsumerRecord

from streamctx.backends.protocols import Publication
from streamctx.messages import Posterior, Tombstone

REVISION = "revision"
"""The header that holds a posterior's or a tombstone's revision, in decimal digits."""

ENCODERS: dict[str, Callable[[object], bytes]] = {
    "json": msgspec.json.Encoder().encode,
    "msgpack": msgspec.msgpack.Encoder().encode,
}

_KEY = msgspec.json.Decoder(tuple[str, str])
_JSON, _MSGPACK = msgspec.json.Decoder(Posterior), msgspec.msgpack.Decoder(Posterior)


def identify(record: ConsumerRecord) -> tuple[tuple[str, str], int] | None:
    """Return a posterior record's (context, item) and revision, or `None` if its key is not one of ours."""
    try:
        key = _KEY.decode(record.key or b"")
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    digits = dict(record.headers).get(REVISION) or b""
    return key, int(digits) if digits.isdigit() and len(digits) <= 16 else 0


def publication(key: tuple[str, str], revision: int, value: bytes | None) -> Publication | None:
    """Decode a posterior record, or return `None` if its value is not a posterior."""
    if value is None:
        return Tombstone(context=key[0], item=key[1], revision=revision)
    try:
        return (_JSON if value.startswith(b"{") else _MSGPACK).decode(value)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
