"""Avro, JSON Schema and Protobuf data, through confluent-kafka's deserialisers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer

from streamctx.config.service import Settings
from streamctx.core.limits import MAX_MESSAGE_BYTES
from streamctx.ingest.framing import schema_of
from streamctx.ingest.parse import parse_any
from streamctx.ingest.topics.errors import RegistrySetupError, RegistryUnavailableError
from streamctx.ingest.topics.protobuf import ProtobufReader

_PROPERTIES = {"timeout": 5, "max.retries": 0}  # the daemon does the retrying
_NO_SUCH_SCHEMA = (40401, 40402, 40403)  # subject, version and schema; a plain 404 may come from any web server
_BY_ID_ALONE = {"subject.name.strategy": lambda context, name: None}
_SCHEMAS_KEPT = 1000


class _Client(SchemaRegistryClient):
    """Raises `ValueError` for an unknown schema, and `RegistryUnavailableError` for any other failed look-up."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(_PROPERTIES | settings.schema_registry_properties | {"url": settings.schema_registry_url})
        self._settings = settings

    def get_schema(self, *arguments: Any, **options: Any) -> Any:
        with self._translating_errors():
            return super().get_schema(*arguments, **options)

    def get_schema_by_guid(self, *arguments: Any, **options: Any) -> Any:
        with self._translating_errors():
            return super().get_schema_by_guid(*arguments, **options)

    def get_version(self, *arguments: Any, **options: Any) -> Any:
        with self._translating_errors():
            return super().get_version(*arguments, **options)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, SchemaRegistryError) and error.error_code in _NO_SUCH_SCHEMA:
                raise ValueError("the registry does not have that schema, or one that it refers to") from None
            problem = f"cannot ask the Schema Registry at {self._settings.schema_registry_url}: {error}"
            raise RegistryUnavailableError(self._settings.hide_secrets(problem)[:600]) from None


class Registry:
    """Reads framed data with the schema that it was written with."""

    def __init__(self, settings: Settings) -> None:
        try:
            self._client = _Client(settings)
            # The client keeps one form of each schema, and Protobuf's is asked for in another.
            self._protobuf = ProtobufReader(_Client(settings))
        except (ValueError, TypeError, OSError) as error:
            raise RegistrySetupError(settings.hide_secrets(f"`schema_registry_properties`: {error}")) from None
        self._avro = AvroDeserializer(self._client, conf=_BY_ID_ALONE)
        # Validating would fetch any URL that a schema refers to, and each field is checked later anyway.
        unchecked = _BY_ID_ALONE | {"validate": False}
        self._json = JSONDeserializer(None, None, self._client, unchecked, json_decode=parse_any)
        self._reader = lru_cache(_SCHEMAS_KEPT)(self._find_reader)

    def deserialize(self, framed: bytes) -> Any:
        """Return plain values. Raises `RegistryUnavailableError`, or `ValueError` with a message lacking a subject."""
        if len(framed) > MAX_MESSAGE_BYTES:
            raise ValueError(f"has {len(framed):,} bytes, more than the limit of {MAX_MESSAGE_BYTES:,}")
        schema_id = schema_of(framed)
        try:
            return self._reader(schema_id)(framed)
        except RegistryUnavailableError:
            raise
        except Exception as error:  # each format's parser has errors of its own
            cause = str(error)[:200] or type(error).__name__
            raise ValueError(f"cannot be read with the Schema Registry's schema {schema_id}: {cause}") from None

    def _find_reader(self, schema_id: int | UUID | None) -> Callable[[bytes], Any]:
        schema: Schema
        if isinstance(schema_id, UUID):
            schema = self._client.get_schema_by_guid(str(schema_id))
        else:
            schema = self._client.get_schema(schema_id)
        readers: dict[str, Callable[[bytes], Any]] = {"JSON": self._json, "PROTOBUF": self._protobuf.read}
        return readers.get(schema.schema_type or "", self._avro)
