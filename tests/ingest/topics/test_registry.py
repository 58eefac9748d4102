"""Data written by confluent-kafka's serialisers, against a stand-in for the Schema Registry."""

import json
import sys
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2

from streamctx.ingest.topics.errors import RegistrySetupError, RegistryUnavailableError
from tests.ingest.topics.records import TOPIC, Record, decode, read, reasons
from tests.support.stand_ins import SchemaRegistry

BY_TOPIC = {"subject.name.strategy": lambda context, name: f"{context.topic}-{context.field}"}
VOTE = {"item": "t1", "annotator": "ann", "label": "yes"}
WHEN = datetime(2026, 1, 5, 9, 30, tzinfo=UTC)
PROTOBUF_FILES = (
    """name: "people.proto" package: "shop" syntax: "proto3"
    message_type { name: "Person" field { name: "user_id" number: 1 type: TYPE_INT64 } }""",
    """name: "votes.proto" package: "shop" syntax: "proto3"
    dependency: "people.proto" dependency: "google/protobuf/timestamp.proto"
    message_type { name: "Other" }
    message_type { name: "Outer" nested_type { name: "Vote"
        field { name: "task" number: 1 type: TYPE_STRING }
        field { name: "by" number: 2 type: TYPE_MESSAGE type_name: ".shop.Person" }
        field { name: "is_fine" number: 3 type: TYPE_BOOL }
        field { name: "at" number: 4 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" } } }""",
)


@pytest.fixture
def registry():
    with SchemaRegistry() as stand_in:
        yield stand_in


def avro_schema(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": kind} for n, kind in fields.items()]}


def avro(registry, value, schema=None, field="value"):
    schema = schema or avro_schema("Vote", **dict.fromkeys(value, "string"))
    serializer = AvroSerializer(SchemaRegistryClient({"url": registry.url}), json.dumps(schema), conf=BY_TOPIC)
    return serializer(value, SerializationContext(TOPIC, field))


def protobuf_vote():
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for text in PROTOBUF_FILES:
        pool.AddSerializedFile(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()).SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Outer.Vote"))


def test_framed_messages_need_no_mapping_and_mix_with_plain_ones(registry):
    client = SchemaRegistryClient({"url": registry.url})
    as_json = JSONSerializer('{"title": "Vote", "type": "object"}', client, conf=BY_TOPIC)
    values = avro(registry, VOTE), as_json(VOTE, SerializationContext(TOPIC, "value")), json.dumps(VOTE).encode()
    before = registry.requests
    events, rejections = read(None, *map(Record, values * 50), schema_registry_url=registry.url)
    assert (events, rejections) == ([{"context": TOPIC} | VOTE] * 150, [])
    assert registry.requests - before == 2


def test_debeziums_avro_is_unwrapped_with_its_key_and_logical_types(registry):
    moment, key_schema = {"type": "long", "logicalType": "timestamp-millis"}, avro_schema("Key", id="long")
    row = avro_schema("Row", task="string", user=["null", "string"], answer="int", at=moment)
    schema = avro_schema("Envelope", before=["null", row], after=["null", "Row"], op="string")
    value, key = {"task": "t1", "user": "ann", "answer": 0, "at": WHEN}, avro(registry, {"id": 7}, key_schema, "key")
    changes = {"before": None, "after": value, "op": "c"}, {"before": value, "after": None, "op": "d"}
    records = [*(Record(avro(registry, each, schema), key) for each in changes), Record(None, key)]
    mapping = {"item": "task", "annotator": "user", "label": "answer", "time": "at", "id": "key.id"}
    assert read(mapping, *records, schema_registry_url=registry.url) == (
        [
            VOTE | {"context": TOPIC, "label": 0, "id": "reviews:7", "id_scope": TOPIC},
            {"op": "retract", "id": "reviews:7", "id_scope": TOPIC},
        ],
        [],
    )


@pytest.mark.parametrize("conf", [{}, {"schema.id.serializer": header_schema_id_serializer}], ids=["prefix", "header"])
def test_protobuf_is_read_with_its_imports_nested_types_and_default_values(registry, conf):
    kind, context = protobuf_vote(), SerializationContext(TOPIC, "value", [])
    serializer = ProtobufSerializer(kind, SchemaRegistryClient({"url": registry.url}), BY_TOPIC | conf)
    value = serializer(kind(task="t1", by={"user_id": 2**60}, is_fine=False, at=WHEN), context)
    mapping = {"item": "task", "annotator": "by.user_id", "label": "is_fine", "time": "at"}
    events, rejections = decode(mapping, Record(value, None, context.headers), schema_registry_url=registry.url)
    assert rejections == []
    assert (events.annotator.tolist(), events.label.tolist()) == ([str(2**60)], ["false"])
    as_text, _ = decode(None, Record(json.dumps(VOTE | {"time": WHEN.isoformat()}).encode()))
    assert events.time.tolist() == as_text.time.tolist()


def test_bad_data_and_unknown_schemas_are_rejected(registry):
    cut_short, unknown = avro(registry, VOTE)[:-3], b"\0\0\0\0\x63data"
    first, second = reasons(None, Record(cut_short), Record(unknown), schema_registry_url=registry.url)
    assert first.startswith("the message cannot be read with the Schema Registry's schema 1: ")
    assert "schema 99: the registry does not have that schema" in second


@pytest.mark.parametrize("failure", [(0, None), (500, {"error_code": 50001}), (404, "not found"), (403, {}), (200, [])])
def test_a_registry_that_fails_rejects_nothing_and_shows_no_password(registry, failure):
    value, registry.failure = avro(registry, VOTE), failure
    with pytest.raises(RegistryUnavailableError, match=registry.address) as caught:
        decode(None, Record(value), schema_registry_url=registry.url)
    assert registry.password not in str(caught.value)


def test_the_login_can_be_a_property(registry):
    properties = {"basic.auth.user.info": f"{registry.user}:{registry.password}"}
    settings = {"schema_registry_url": f"http://{registry.address}", "schema_registry_properties": properties}
    assert len(decode(None, Record(avro(registry, VOTE)), **settings)[0]) == 1
    with pytest.raises(RegistrySetupError, match=r"basic\.auth\.usr"):
        decode(None, **settings | {"schema_registry_properties": {"basic.auth.usr": "x"}})


@pytest.mark.parametrize("mapping", [None, {"item": "task"}])
def test_without_a_registry_the_rejection_names_the_framing_and_the_extra(registry, mapping):
    (reason,) = reasons(mapping, Record(avro(registry, VOTE)))
    assert "framed for a Schema Registry, as Avro, JSON Schema or Protobuf with the schema id 1" in reason
    assert "`schema_registry_url` and streamctx's `registry` extra" in reason


def test_a_registry_without_the_extra_is_refused_at_once(monkeypatch):
    monkeypatch.setitem(sys.modules, "streamctx.ingest.topics.registry", None)
    with pytest.raises(RegistrySetupError, match="`registry` extra"):
        decode(None, schema_registry_url="http://127.0.0.1:1")
