"""From the records of any input topic to a `Decoder`."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from streamctx.config.service import Settings
from streamctx.ingest import framing
from streamctx.ingest.decode import Decoder, MessageRun, ParsedMessage
from streamctx.ingest.parse import Refusal, check_count, parse_any, parse_json
from streamctx.ingest.topics.envelopes import read_key, unwrap, without_schema
from streamctx.ingest.topics.errors import RegistrySetupError
from streamctx.ingest.topics.mapping import Fields, Mapper, own_time
from streamctx.ingest.topics.record import Message
from streamctx.ingest.topics.sequence import Arrived, Sequencer
from streamctx.ingest.topics.values import Deserialized, without_unset

if TYPE_CHECKING:
    from streamctx.ingest.topics.registry import Registry


_TOMBSTONE_SECONDS = 60.0  # within which a deletion's tombstone comes, if it has one


class _Deletion(NamedTuple):
    offset: int
    key: bytes | None
    read_at: float


class RecordReader:
    """Decodes records by the `inputs` and registry settings. Raises `RegistrySetupError`. Not thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._registry = _open_registry(settings) if settings.schema_registry_url else None
        self._mapper = cache(self._make_mapper)
        self._sequencer = Sequencer()
        self._deletions: dict[tuple[str, int], _Deletion] = {}  # each partition's last record, if it is one

    @property
    def last_deletions(self) -> dict[tuple[str, int], int]:
        """The offsets of deletions whose tombstones may yet come. Read alone, one would delete the key's next row."""
        recent = time.monotonic() - _TOMBSTONE_SECONDS
        return {place: deletion.offset for place, deletion in self._deletions.items() if deletion.read_at > recent}

    def add(self, decoder: Decoder, run: MessageRun, records: Sequence[Message]) -> None:
        """Add one message for each record, up to any that raises `RegistryUnavailableError`."""
        mapper = self._mapper(run.source)
        if mapper is None and self._registry is None:
            decoder.add_run(run, list(map(attrgetter("value"), records)))
            return
        values: list[bytes | ParsedMessage | None] = []
        try:
            for record, received in zip(records, run.received, strict=True):
                if mapper is None:
                    values.append(self._unframed(record))
                else:
                    values.append(self._mapped(mapper, Arrived(run.source, run.partition or 0, record, received)))
        finally:
            if values:
                decoder.add_run(run.first(len(values)), values)

    def _make_mapper(self, topic: str) -> Mapper | None:
        mapping = self._settings.mapping_of(topic)
        return None if mapping is None else Mapper(topic, mapping, self._key)

    def _unframed(self, record: Message) -> bytes | ParsedMessage | None:
        if (framed := framing.framed(record.value, record.headers, framing.VALUE_HEADER)) is None:
            return record.value
        try:
            value, _, as_sent = self._deserialized(framed, "message")
        except ValueError as error:
            return ParsedMessage([Refusal(str(error))], record.value)
        if isinstance(value, list):
            return ParsedMessage(value, None)
        return ParsedMessage([value if as_sent is None else without_unset(value, as_sent)], value)

    def _mapped(self, mapper: Mapper, arrived: Arrived) -> ParsedMessage:
        place, record = (arrived.topic, arrived.partition), arrived.record
        quoted: Any = record.value or b""
        deletion, is_deletion = self._deletions.get(place), False
        try:
            value, columns, as_sent = self._value(record, may_be_text=mapper.reads_whole_value)
            if (payload := without_schema(value)) is None:
                is_said = deletion is not None and deletion.key == record.key
                message = ParsedMessage([], quoted) if is_said else self._tombstone(mapper, arrived)
            elif isinstance(payload, list) and not mapper.reads_whole_value:
                message = ParsedMessage([each for part in payload for each in _map_one(mapper, record, part)], None)
            else:
                quoted = payload
                row = unwrap(value, columns, keeps_nulls=mapper.keeps_nulls)._replace(as_sent=as_sent)
                is_deletion = row.is_deleted
                messages = mapper.messages(record, row)
                message = ParsedMessage(messages, quoted, self._sequencer.of_row(arrived, row, own_time(messages[-1])))
        except ValueError as error:
            message = ParsedMessage([Refusal(str(error))], quoted)
        self._deletions.pop(place, None)
        if is_deletion:
            self._deletions[place] = _Deletion(record.offset, record.key, time.monotonic())
        return message

    def _tombstone(self, mapper: Mapper, arrived: Arrived) -> ParsedMessage:
        return ParsedMessage([mapper.tombstone(arrived.record)], b"", self._sequencer.of_tombstone(arrived))

    def _value(self, record: Message, *, may_be_text: bool) -> Deserialized:
        if record.value is None:
            return Deserialized(None)
        if (framed := framing.framed(record.value, record.headers, framing.VALUE_HEADER)) is not None:
            return self._deserialized(framed, "message")
        if may_be_text:
            return Deserialized(_text_or_json(record.value))
        try:
            return Deserialized(parse_any(record.value))
        except ValueError as error:
            raise ValueError(f"the message {error}") from None

    def _key(self, record: Message) -> Any:
        if record.key is None:
            return None
        framed = framing.framed(record.key, record.headers, framing.KEY_HEADER)
        key = _text_or_json(record.key) if framed is None else self._deserialized(framed, "key").value
        return read_key(key)

    def _deserialized(self, framed: bytes, subject: str) -> Deserialized:
        try:
            if self._registry is None:
                raise ValueError(framing.needs_a_registry(framed))
            found = self._registry.deserialize(framed)
            if isinstance(found.value, list):
                check_count(len(found.value))
        except ValueError as error:
            raise ValueError(f"the {subject} {error}") from None
        return found


def _map_one(mapper: Mapper, record: Message, element: Any) -> Sequence[Fields | Refusal]:
    try:
        return mapper.messages(record, unwrap(element, keeps_nulls=mapper.keeps_nulls))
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
