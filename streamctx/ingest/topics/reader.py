"""From the records of any input topic to a `Decoder`."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from streamctx.config.service import Settings
from streamctx.ingest import framing
from streamctx.ingest.decode import Decoder, MessageRun, ParsedMessage
from streamctx.ingest.parse import Refusal, check_count, parse_any, parse_json
from streamctx.ingest.topics.envelopes import unwrap, without_schema
from streamctx.ingest.topics.errors import RegistrySetupError
from streamctx.ingest.topics.mapping import Fields, Mapper
from streamctx.ingest.topics.record import Message

if TYPE_CHECKING:
    from streamctx.ingest.topics.registry import Registry


class RecordReader:
    """Decodes records by the `inputs` and registry settings. Raises `RegistrySetupError`. Not thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._registry = _open_registry(settings) if settings.schema_registry_url else None
        self._mapper = cache(self._make_mapper)
        self._deleted_keys: dict[tuple[str, int | None], bytes | None] = {}  # of each partition's last deletion

    def add(self, decoder: Decoder, run: MessageRun, records: Sequence[Message]) -> None:
        """Add one message for each record. Raises `RegistryUnavailableError`; the decoder is then of no use."""
        values: Sequence[bytes | ParsedMessage | None]
        if (mapper := self._mapper(run.source)) is not None:
            values = [self._mapped(mapper, run, record) for record in records]
        elif self._registry is not None:
            values = list(map(self._unframed, records))
        else:
            values = list(map(attrgetter("value"), records))
        decoder.add_run(run, values)

    def _make_mapper(self, topic: str) -> Mapper | None:
        mapping = self._settings.mapping_of(topic)
        return None if mapping is None else Mapper(topic, mapping, self._key)

    def _unframed(self, record: Message) -> bytes | ParsedMessage | None:
        if (framed := framing.framed(record.value, record.headers, framing.VALUE_HEADER)) is None:
            return record.value
        try:
            value = self._deserialized(framed, "message")
        except ValueError as error:
            return ParsedMessage([Refusal(str(error))], record.value)
        return ParsedMessage(value, None) if isinstance(value, list) else ParsedMessage([value], value)

    def _mapped(self, mapper: Mapper, run: MessageRun, record: Message) -> ParsedMessage:
        quoted: Any = record.value or b""
        try:
            value = self._value(record, may_be_text=mapper.reads_whole_value)
            if (payload := without_schema(value)) is None:
                follows_its_deletion = record.key == self._deleted_keys.get((run.source, run.partition), b"")
                return ParsedMessage([] if follows_its_deletion else [mapper.tombstone(record)], quoted)
            if isinstance(payload, list) and not mapper.reads_whole_value:
                return ParsedMessage([each for element in payload for each in _map_one(mapper, record, element)], None)
            quoted = payload
            row = unwrap(value)
            self._deleted_keys[run.source, run.partition] = record.key if row.is_deleted else b""
            return ParsedMessage(mapper.messages(record, row), quoted)
        except ValueError as error:
            return ParsedMessage([Refusal(str(error))], quoted)

    def _value(self, record: Message, *, may_be_text: bool) -> Any:
        if record.value is None:
            return None
        if (framed := framing.framed(record.value, record.headers, framing.VALUE_HEADER)) is not None:
            return self._deserialized(framed, "message")
        if may_be_text:
            return _text_or_json(record.value)
        try:
            return parse_any(record.value)
        except ValueError as error:
            raise ValueError(f"the message {error}") from None

    def _key(self, record: Message) -> Any:
        if record.key is None:
            return None
        if (framed := framing.framed(record.key, record.headers, framing.KEY_HEADER)) is not None:
            return self._deserialized(framed, "key")
        return without_schema(_text_or_json(record.key))

    def _deserialized(self, framed: bytes, subject: str) -> Any:
        try:
            if self._registry is None:
                raise ValueError(framing.needs_a_registry(framed))
            value = self._registry.deserialize(framed)
            if isinstance(value, list):
                check_count(len(value))
        except ValueError as error:
            raise ValueError(f"the {subject} {error}") from None
        return value


def _map_one(mapper: Mapper, record: Message, element: Any) -> Sequence[Fields | Refusal]:
    try:
        return mapper.messages(record, unwrap(element))
    except ValueError as error:
        return [Refusal(str(error), element)]


def _text_or_json(data: bytes) -> Any:
    """Read an object, an array or a quoted string as JSON. All else stays text, such as the key `007`."""
    if data.startswith((b"{", b"[", b'"')):
        with suppress(ValueError):
            return parse_json(data)
    return data.decode(errors="surrogateescape")


def _open_registry(settings: Settings) -> "Registry":
    try:
        from streamctx.ingest.topics.registry import Registry
    except ImportError:
        raise RegistrySetupError("`schema_registry_url` needs streamctx's `registry` extra") from None
    return Registry(settings)
