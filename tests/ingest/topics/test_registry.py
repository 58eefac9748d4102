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


@pytest.mark.parametrize("failure", [(404, {"error_code": 404, "message": "Not Found"}), (404, "Not Found"), (405, {})])
def test_a_look_up_that_a_working_registry_does_not_know_rejects_only_that_record(registry, failure):
    registry.failures["/schemas/guids/.*"] = failure
    records = Record(b"\x01" + bytes(30)), Record(avro(registry, VOTE))
    events, (rejection,) = decode(None, *records, schema_registry_url=registry.url)
    assert (len(events), rejection.offset, f"answers {failure[0]}" in rejection.reason) == (1, 0, True)


def test_connects_default_in_avro_may_stand_for_null(registry):
    schema = avro_schema(
        "Vote", item="string", annotator="string", label=[{"type": "string", "connect.default": "yes"}, "null"]
    )
    (reason,) = reasons({}, Record(avro(registry, VOTE, schema)), schema_registry_url=registry.url)
    assert "ignore.default.for.nullables" in reason


FLAT_PROTOBUF = """name: "flat.proto" syntax: "proto3"
    enum_type { name: "Op" value { name: "%s" number: 0 } value { name: "retract" number: 1 } }
    message_type { name: "Vote"
        field { name: "item" number: 1 type: TYPE_INT32 } field { name: "annotator" number: 2 type: TYPE_STRING }
        field { name: "label" number: 3 type: TYPE_INT32 } field { name: "time" number: 4 type: TYPE_INT64 }
        field { name: "id" number: 5 type: TYPE_INT64 } field { name: "op" number: 6 %s } }"""
AS_TEXT, AS_ENUM = "type: TYPE_STRING", 'type: TYPE_ENUM type_name: ".Op"'


@pytest.mark.parametrize("mapping", [None, {}, {"time": "time", "op": "op", "id": "id"}])
@pytest.mark.parametrize(
    ("zero", "kind", "op"), [("NONE", AS_TEXT, None), ("OP_UNSPECIFIED", AS_ENUM, None), ("gold", AS_ENUM, "gold")]
)
def test_in_proto3_an_unset_time_op_or_id_is_missing_and_a_zero_label_is_not(registry, mapping, zero, kind, op):
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(FLAT_PROTOBUF % (zero, kind), descriptor_pb2.FileDescriptorProto()))
    vote = message_factory.GetMessageClass(pool.FindMessageTypeByName("Vote"))
    serializer = ProtobufSerializer(vote, SchemaRegistryClient({"url": registry.url}), BY_TOPIC)
    record = Record(serializer(vote(annotator="ann"), SerializationContext(TOPIC, "value")))
    expected = {"context": TOPIC, "item": "0", "label": 0} | ({"op": op} if op else {"annotator": "ann"})
    assert read(mapping, record, schema_registry_url=registry.url) == ([expected], [])
    assert decode(mapping, record, schema_registry_url=registry.url)[0].time.tolist() == [1_800_000_000_000_000]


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
