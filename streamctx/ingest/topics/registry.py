"""Avro, JSON Schema and Protobuf data, through confluent-kafka's deserialisers."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, TypeAlias
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer

from streamctx.config.service import Settings
from streamctx.core.limits import MAX_MESSAGE_BYTES
from streamctx.ingest.framing import schema_of
from streamctx.ingest.parse import parse_any
from streamctx.ingest.topics.columns import columns_of
from streamctx.ingest.topics.errors import RegistrySetupError, RegistryUnavailableError
from streamctx.ingest.topics.protobuf import ProtobufReader
from streamctx.ingest.topics.values import Deserialized

_PROPERTIES = {"timeout": 5, "max.retries": 0}  # the daemon does the retrying
_NO_SUCH_SCHEMA = (40401, 40402, 40403)  # subject, version and schema; a plain 404 may come from any web server
_NO_SUCH_REQUEST = (400, 404, 405, 410, 422, 501)  # statuses, as for a GUID where a registry has only ids
_UNUSED_ID = 2**31 - 1
_BY_ID_ALONE = {"subject.name.strategy": lambda context, name: None}
_SCHEMAS_KEPT = 1000

SchemaName: TypeAlias = int | UUID | None


class _Client(SchemaRegistryClient):
    """Raises `ValueError` for a schema that it will never be given, and otherwise `RegistryUnavailableError`."""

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
            status = error.http_status_code if isinstance(error, SchemaRegistryError) else None
            if status in _NO_SUCH_REQUEST and self._is_a_registry():
                raise ValueError(f"the registry works, but answers {status} to the look-up of that schema") from None
            problem = f"cannot ask the Schema Registry at {self._settings.schema_registry_url}: {error}"
            raise RegistryUnavailableError(self._settings.hide_secrets(problem)[:600]) from None

    def _is_a_registry(self) -> bool:
        """Tell whether the server answers as a registry does about a schema that it lacks."""
        try:
            super().get_schema(_UNUSED_ID)
        except Exception as error:
            return isinstance(error, SchemaRegistryError) and error.error_code in _NO_SUCH_SCHEMA
        return False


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
        self._outages: dict[SchemaName, str] = {}  # why each schema could not be fetched
        self._retries: dict[SchemaName, threading.Thread] = {}

    def deserialize(self, framed: bytes) -> Deserialized:
        """Read data. Raises `RegistryUnavailableError`, or `ValueError` with a message that lacks its subject.

        A schema that could not be fetched is asked for again in the background, so that other records need not wait.
        """
        if len(framed) > MAX_MESSAGE_BYTES:
            raise ValueError(f"has {len(framed):,} bytes, more than the limit of {MAX_MESSAGE_BYTES:,}")
        name = schema_of(framed)
        if (outage := self._outages.get(name)) is None:
            return self._read(name, framed)
        self._retries = {other: thread for other, thread in self._retries.items() if thread.is_alive()}
        if name not in self._retries:
            self._retries[name] = threading.Thread(target=self._retry, args=(name, framed), daemon=True)
            self._retries[name].start()
        raise RegistryUnavailableError(outage)

    def _retry(self, name: SchemaName, framed: bytes) -> None:
        with suppress(RegistryUnavailableError):
            with suppress(ValueError):
                self._read(name, framed)
            self._outages.pop(name, None)

    def _read(self, name: SchemaName, framed: bytes) -> Deserialized:
        try:
            return self._reader(name)(framed)
        except RegistryUnavailableError as error:
            self._outages[name] = str(error)
            raise
        except Exception as error:  # each format's parser has errors of its own
            cause = str(error)[:200] or type(error).__name__
            raise ValueError(f"cannot be read with the Schema Registry's schema {name}: {cause}") from None

    def _find_reader(self, name: SchemaName) -> Callable[[bytes], Deserialized]:
        client = self._client
        schema: Schema = client.get_schema_by_guid(str(name)) if isinstance(name, UUID) else client.get_schema(name)
        if schema.schema_type == "PROTOBUF":
            return self._protobuf.read
        if schema.schema_type == "JSON":
            return lambda framed: Deserialized(self._json(framed))
        columns = columns_of(json.loads(schema.schema_str or "null"))
        return lambda framed: Deserialized(self._avro(framed), columns)
