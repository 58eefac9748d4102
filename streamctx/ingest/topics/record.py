"""A Kafka record, and what a rejection keeps of it."""

from collections.abc import Sequence
from typing import Protocol

from msgspec.structs import replace

from streamctx.config.secrets import HIDDEN, is_secret_name
from streamctx.core.limits import MAX_QUOTED_LENGTH
from streamctx.core.messages import Rejection
from streamctx.ingest.parse import quote


class Message(Protocol):
    """A record that has been read. `timestamp` is in milliseconds since 1970, or negative if unknown."""

    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...


def with_key_and_headers(rejection: Rejection, record: Message) -> Rejection:
    """Add a record's key and headers, as text of a bounded length. A header that is named like a secret is hidden."""
    headers: dict[str, str | None] = {}
    room = MAX_QUOTED_LENGTH
    for name, value in record.headers:
        if (room := room - len(name) - 1) < 0:
            break
        text = None if value is None else HIDDEN if is_secret_name(name) else quote(value)[:room]
        headers[name], room = text, room - len(text or "")
    key = None if record.key is None else quote(record.key)
    return replace(rejection, key=key, headers=headers or None)
