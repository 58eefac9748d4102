"""Protobuf data as plain values. confluent-kafka's deserialiser needs a class, so one is made from the schema."""

import base64
import io
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from streamctx.ingest.topics.values import Deserialized

_FORMAT = "serialized"  # a compiled descriptor, since reading the text would need protoc
_TYPES_KEPT = 1000


class ProtobufReader:
    """Gives fields the names that they have in the schema. An enum becomes its name, and a timestamp ISO 8601."""

    def __init__(self, client: SchemaRegistryClient) -> None:
        self._client = client
        self._deserializer = lru_cache(_TYPES_KEPT)(self._make_deserializer)

    def read(self, framed: bytes) -> Deserialized:
        """Read one message."""
        frame = SchemaId("PROTOBUF")
        frame.from_bytes(io.BytesIO(framed))
        message = self._deserializer(frame.id or str(frame.guid), tuple(frame.message_indexes or ()))(framed)
        fields = json_format.MessageToDict(
            message,
            always_print_fields_with_no_presence=True,  # a label of 0 or false is not sent
            preserving_proto_field_name=True,
        )
        return Deserialized(fields, as_sent=json_format.MessageToDict(message, preserving_proto_field_name=True))

    def _make_deserializer(self, schema_id: int | str, indexes: tuple[int, ...]) -> Any:
        if isinstance(schema_id, str):
            schema = self._client.get_schema_by_guid(schema_id, fmt=_FORMAT)
        else:
            schema = self._client.get_schema(schema_id, fmt=_FORMAT)
        pool = descriptor_pool.DescriptorPool()
        file = self._add(pool, "", schema)
        described = file.message_type[indexes[0]]
        names = [file.package, described.name]
        for index in indexes[1:]:
            described = described.nested_type[index]
            names.append(described.name)
        descriptor = pool.FindMessageTypeByName(".".join(filter(None, names)))
        return ProtobufDeserializer(message_factory.GetMessageClass(descriptor))

    def _add(self, pool: Any, name: str, schema: Schema) -> Any:
        """Add a schema's file to a pool, after those that it imports."""
        file = FileDescriptorProto.FromString(base64.b64decode(schema.schema_str or ""))
        file.name = name or "streamctx-input.proto"
        for reference in schema.references or ():
            if not _has(pool, str(reference.name)):
                version = self._client.get_version(str(reference.subject), reference.version or "latest", True, _FORMAT)
                self._add(pool, str(reference.name), version.schema)
        for imported in file.dependency:
            _add_well_known(pool, imported)
        pool.Add(file)
        return file


def _add_well_known(pool: Any, name: str) -> None:
    """Add a file that the registry takes for granted, such as google/protobuf/timestamp.proto."""
    if _has(pool, name):
        return
    module = name.removesuffix(".proto").replace("/", ".") + "_pb2"
    if module.startswith("confluent."):
        module = f"confluent_kafka.schema_registry.{module}"
    elif not module.startswith(("google.protobuf.", "google.type.")):
        raise ValueError(f"it imports {name}, to which the registry gives no reference")
    descriptor = import_module(module).DESCRIPTOR
    file = FileDescriptorProto.FromString(descriptor.serialized_pb)
    file.name = name
    for imported in file.dependency:
        _add_well_known(pool, imported)
    pool.Add(file)


def _has(pool: Any, name: str) -> bool:
    with suppress(KeyError):
        return pool.FindFileByName(name) is not None
    return False
