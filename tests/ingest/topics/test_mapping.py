import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.limits import MAX_QUOTED_LENGTH
from streamctx.core.messages import Rejection
from streamctx.ingest.decode import Decoder, MessageRun
from streamctx.ingest.topics.record import with_key_and_headers
from tests.ingest.topics.records import TOPIC, Record, decode, read, reasons, record
from tests.support.engines import compare, fitted

ROW = {"id": 7, "task": "t1", "user": "ann", "answer": "yes", "updated": "2026-01-05T09:30:00Z"}
COLUMNS = {"item": "task", "annotator": "user", "label": "answer"}
LABEL = {"context": "reviews", "item": "t1", "annotator": "ann", "label": "yes"}
RETRACTION = {"context": "reviews", "item": "t1", "annotator": "ann", "op": "retract"}


def change(op, before=None, after=None):
    return {"before": before, "after": after, "source": {"table": "votes"}, "op": op, "ts_ms": 1}


def with_schema(payload):
    return {"schema": {"type": "struct", "fields": [{"field": "x" * 3000}]}, "payload": payload}


@pytest.mark.parametrize(
    ("origin", "item"),
    [
        ("a.b", "deep"),
        ("list[1].c", "second"),
        ("list.1.c", "second"),
        (r"v1\.2", "dotted"),
        ("column.d", "in JSON text"),
        ("value:key", "a field called key"),
        ("key.id", "9"),
        ("key.payload.id", "9"),
        ("header:h", "é"),
        ("topic", "reviews"),
        ("constant:a.b", "a.b"),
    ],
)
def test_a_field_comes_from_any_part_of_a_record(origin, item):
    value = ROW | {"a": {"b": "deep"}, "list": [{}, {"c": "second"}], "v1.2": "dotted", "key": "a field called key"}
    value["column"] = '{"d": "in JSON text"}'
    assert read(COLUMNS | {"item": origin}, record(value, with_schema({"id": 9}), h="é")) == (
        [LABEL | {"item": item}],
        [],
    )


@pytest.mark.parametrize(("key", "item"), [(b"007", "007"), (b'"t"', "t"), (with_schema(5), "5"), (b"{t", "{t")])
def test_a_whole_key_is_a_name(key, item):
    assert read(COLUMNS | {"item": "key"}, record(ROW, key))[0] == [LABEL | {"item": item}]


@pytest.mark.parametrize("value", [b"yes", b'"yes"'])
def test_a_whole_value_can_be_the_label(value):
    assert read({"item": "key", "annotator": "header:by", "label": "value:"}, record(value, b"t1", by="ann"))[0] == [
        LABEL
    ]


def test_a_rows_own_id_time_and_op_mean_nothing_unless_mapped():
    row = ROW | {"op": "retract", "time": "teatime", "annotator": "ann"}
    assert read({"item": "task", "label": "answer"}, record(row)) == ([LABEL], [])
    assert read(COLUMNS | {"id": "id"}, record(row))[0] == [LABEL | {"id": "reviews:7", "id_scope": TOPIC}]


def test_a_table_that_maps_only_the_context_reads_ordinary_messages():
    messages = [LABEL | {"id": "x"}, {"op": "retract", "item": "t2"}, {"op": "exclude", "annotator": "bob"}]
    assert read({"context": "header:project"}, record(messages, project="p"))[0] == [
        LABEL | {"context": "p", "id": "x"},
        {"context": "p", "item": "t2", "op": "retract"},
        {"annotator": "bob", "op": "exclude"},
    ]


def test_a_null_label_is_a_skip_and_a_missing_one_is_named():
    assert read(COLUMNS, record(ROW | {"answer": None}))[0] == [LABEL | {"label": None}]
    assert reasons(COLUMNS | {"label": "a.b"}, record(ROW)) == ["`label` is mapped to `a.b`, which is missing or blank"]


@pytest.mark.parametrize("headers", [{}, {"project": " "}])
def test_a_mapped_context_that_is_missing_does_not_become_another(headers):
    assert "`context` is mapped to" in reasons(COLUMNS | {"context": "header:project"}, record(ROW, **headers))[0]


def test_a_bad_element_of_an_array_rejects_only_itself():
    events, (rejection,) = read(COLUMNS, record([{"task": "t0"}, ROW]))
    assert (events, rejection.index, json.loads(rejection.payload)) == ([LABEL], 0, {"task": "t0"})


@pytest.mark.parametrize("stem", ["", "after.", "payload.after."])
def test_a_change_is_reached_through_its_envelopes_or_past_them(stem):
    mapping = {field: stem + column for field, column in COLUMNS.items()} | {"context": "source.table"}
    changes = (change("r", after=ROW), change("u", after=ROW), change("d", before=ROW))
    events, rejections = read(mapping, *(record(with_schema(each)) for each in changes))
    assert (events, rejections) == ([each | {"context": "votes"} for each in (LABEL, LABEL, RETRACTION)], [])


@pytest.mark.parametrize("stem", ["", "payload."])
def test_a_rejection_quotes_connects_payload_and_not_its_schema(stem):
    mapping = {field: stem + column for field, column in COLUMNS.items()}
    events, (rejection,) = read(mapping, record(with_schema(ROW)), record(with_schema({"task": "t2"})))
    assert (events, json.loads(rejection.payload)) == ([LABEL], {"task": "t2"})


def test_a_delete_with_only_the_primary_key_retracts_by_id_or_is_rejected():
    deletion = record(change("d", before={"id": 7, "task": "t1", "user": ""}))
    assert read(COLUMNS | {"id": "id"}, deletion)[0] == [{"op": "retract", "id": "reviews:7", "id_scope": TOPIC}]
    assert "map `id` to the primary key" in reasons(COLUMNS, deletion)[0]


def test_an_update_that_moves_a_label_retracts_the_old_one():
    events, _ = read(COLUMNS, record(change("u", ROW, ROW | {"task": "t2"})), record(change("u", ROW, ROW)))
    assert events == [RETRACTION, LABEL | {"item": "t2"}, LABEL]


def test_a_tombstone_retracts_what_its_key_names_and_never_a_whole_item():
    assert read(COLUMNS, record(None, {"task": "t1", "user": "ann"})) == ([RETRACTION], [])
    assert read(COLUMNS | {"id": "key"}, record(None, b"7"))[0] == [
        {"op": "retract", "id": "reviews:7", "id_scope": TOPIC}
    ]
    assert "names neither" in reasons(COLUMNS | {"item": "key"}, record(None, b"t1"))[0]


def test_flattened_rows_and_documents_are_read():
    records = (ROW | {"__deleted": "false"}, ROW | {"__deleted": "true"}, change("c", after=json.dumps(ROW)))
    assert read(COLUMNS, *map(record, records)) == ([LABEL, RETRACTION, LABEL], [])


def test_deleting_a_row_of_gold_withdraws_only_the_gold():
    events, _ = read({"item": "task", "label": "answer", "op": "constant:gold"}, record(change("d", before=ROW)))
    assert events == [{"context": "reviews", "item": "t1", "op": "gold", "label": None}]


def test_a_truncation_is_reported():
    assert "truncated" in reasons(COLUMNS, record({"op": "t", "source": {}}))[0]


_NAMES = st.sampled_from([*ROW, "op", "before", "after", "source", "schema", "payload", "__deleted", "context"])
_ATOMS = st.sampled_from([None, True, 0, 1e308, 10**200, "", "d", "u", "gold", "[", "\ud800", '{"id": 1}'])
_VALUES = st.recursive(_ATOMS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_NAMES, inner, max_size=6))


@given(_VALUES, _VALUES, st.sampled_from([{}, COLUMNS, {"id": "key.id", "time": "updated", "op": "user"}]))
def test_any_record_gives_events_or_rejections(value, key, mapping):
    records = (record(each, key) for each in (value, change("u", value, key), change("d", value), None))
    events, rejections = decode(mapping, *records)
    assert len(events) + len(rejections) >= 2


_BARE = st.fixed_dictionaries(
    {"item": st.sampled_from(["i", 1, " "]), "annotator": st.just("a"), "label": st.sampled_from([True, 1, "", None])},
    optional={"context": st.sampled_from(["c", 2]), "id": st.just(3), "time": st.sampled_from([5, "teatime"])},
)


@given(st.lists(_BARE, min_size=1, max_size=5))
def test_records_that_are_parsed_together_give_what_they_would_one_by_one(messages):
    records = list(map(record, messages))
    events, rejections = read(None, *records, record(b"{"))
    assert read(None, *records) == (events, rejections[:-1])


def test_bare_records_keep_their_place_when_others_follow():
    decoder = Decoder(ModelSettings())
    for offset, value in enumerate([LABEL, LABEL | {"item": " "}, [LABEL | {"item": "t2"}], LABEL | {"item": "t3"}]):
        decoder.add_run(MessageRun("t", 0, "c", [offset], [1], [1]), [json.dumps(value).encode()])
    events, (rejection,), messages, indexes = decoder.take_traced()
    assert (events.item.tolist(), rejection.offset) == (["t1", "t2", "t3"], 1)
    assert (messages.tolist(), indexes.tolist()) == ([0, 2, 3], [-1, 0, -1])


def test_a_rejection_keeps_the_key_and_headers_as_bounded_text_without_secrets():
    headers = [("trace", b"\xff"), ("Authorization", b"Bearer x"), ("none", None), ("long", b"x" * 9000), ("z", b"")]
    kept = with_key_and_headers(Rejection(reason="", source=""), Record(b"", "é".encode(), headers))
    assert kept.key == "é"
    assert list(kept.headers.items())[:3] == [("trace", "\\xff"), ("Authorization", "***"), ("none", None)]
    assert sum(len(name) + len(text or "") for name, text in kept.headers.items()) <= MAX_QUOTED_LENGTH


def table_after(mapping, *rows):
    engine = fitted(contexts={"arena": ContextSettings(type="pairwise")})
    engine.apply(decode(mapping, *map(record, rows), contexts={"arena": {"type": "pairwise"}})[0])
    return engine.standing()


def test_a_rows_sample_is_read_unless_it_is_something_else():
    rows = [LABEL | {"sample": sample} for sample in (1, 2, {"rate": 44100})]
    assert len(table_after({"item": "item"}, *rows)) == 3


def test_a_mapped_id_spans_its_topics_contexts_unless_its_scope_is_mapped():
    rows = [LABEL | {"context": context, "number": 7} for context in "ab"]
    assert [row[0] for row in table_after({"id": "number"}, *rows)] == ["b"]
    assert [row[0] for row in table_after({"id": "number", "id_scope": "context"}, *rows)] == ["a", "b"]


def test_deleting_one_order_of_a_comparison_leaves_the_other():
    first, second = (compare(left, right, "judge", left, "arena") for left, right in ("ab", "ba"))
    for deleted, left in ((first, 0), (second, 1)):
        changes = change("c", after=first), change("c", after=second), change("d", before=deleted)
        assert [row[3] for row in table_after({}, *changes)] == [left]


def test_where_all_repeats_count_a_record_that_is_read_again_counts_once():
    settings = ModelSettings(repeats="all")
    engine = fitted(repeats="all")
    for received in (1, 2):  # as when its timestamp is no longer believed
        decoder = Decoder(settings)
        decoder.add_run(MessageRun("t", 0, "c", [5, 6], [received] * 2, [1, 1]), [json.dumps(LABEL).encode()] * 2)
        engine.apply(decoder.take()[0])
    assert len(engine.standing()) == 2


def test_mapped_tags_are_given_to_a_rows_item():
    mapping = COLUMNS | {"id": "id", "tags": {"system": "run.model", "source": "header:from", "absent": "nowhere"}}
    tags = {"source": "web", "system": "v2"}
    described, labelled = read(mapping, record(ROW | {"run": {"model": "v2"}}, **{"from": "web"}))[0]
    assert described == {"op": "item", "context": "reviews", "item": "t1", "tags": tags}
    assert labelled == LABEL | {"id": "reviews:7", "id_scope": "reviews"}
    assert len(read(mapping, record(ROW))[0]) == 1

    of_items = {"op": "constant:item", "item": "task", "text": "answer", "tags": {"by": "user"}}
    assert read(of_items, record(ROW))[0] == [described | {"text": "yes", "tags": {"by": "ann"}}]


def test_a_tag_that_cannot_be_read_is_refused_and_its_label_counts():
    messages, [rejection] = read(COLUMNS | {"tags": {"system": "run"}}, record(ROW | {"run": {"model": "v2"}}))
    assert (messages, rejection.reason) == ([LABEL], "`tags` must be an object whose values are text or numbers")
