"""The changes of a table's rows: their order, and values that are not what they seem."""

import base64
import itertools
import random

import pytest

from streamctx.backends import chunks
from streamctx.backends.compaction import compact, read_labels
from streamctx.backends.sqlite import SqliteBackend
from streamctx.config.model import ModelSettings
from tests.ingest.topics.records import decode, read, reasons, record
from tests.ingest.topics.test_mapping import COLUMNS, LABEL, ROW
from tests.support.cold import cold_engine, listed, restarted, wake_all
from tests.support.engines import fitted

BY_ID = COLUMNS | {"id": "id"}
COMMITTED_MS = 1_799_999_000_000  # well before the records arrive
MOVED, CHANGED = ROW | {"task": "t2"}, ROW | {"answer": "no"}
UNAVAILABLE = "__debezium_unavailable_value"


def change(op, row, position, /, ms=0, **source):
    sides = {"before": row, "after": None} if op == "d" else {"before": None, "after": row}
    source = {"ts_ms": COMMITTED_MS + ms} | (source or {"lsn": position})
    return record(sides | {"op": op, "source": source}, {"id": row["id"]})


def standing(*batches):
    engine = fitted()
    for events in batches:
        engine.apply(events)
    return [(item, label) for _, item, _, label in engine.standing()]


def events_of(mapping, *records):
    events, rejections = decode(mapping, *records)
    assert rejections == []
    return events


HISTORIES = {
    "an update": ([("c", ROW), ("u", CHANGED)], [("t1", "no")]),
    "an update back": ([("c", CHANGED), ("u", ROW)], [("t1", "yes")]),
    "a move": ([("c", ROW), ("u", MOVED)], [("t2", "yes")]),
    "a delete": ([("c", ROW), ("d", {"id": 7})], []),
    "the key again": ([("c", ROW), ("d", {"id": 7}), ("c", MOVED)], [("t2", "yes")]),
    "the place again": ([("c", ROW), ("d", {"id": 7}), ("c", CHANGED | {"id": 8})], [("t1", "no")]),
}


@pytest.mark.parametrize("mapping", [BY_ID, BY_ID | {"time": "updated"}], ids=["untimed", "timed"])
@pytest.mark.parametrize("history", HISTORIES)
def test_changes_of_one_millisecond_go_by_their_position_in_any_order_of_arrival(history, mapping):
    steps, table = HISTORIES[history]
    batches = [events_of(mapping, change(op, row, 100 + place)) for place, (op, row) in enumerate(steps)]
    for order in itertools.permutations(batches):
        assert standing(*order) == table


@pytest.mark.parametrize("history", HISTORIES)
def test_their_order_outlasts_the_cold_store_a_snapshot_and_a_compaction(history, tmp_path):
    steps, table = HISTORIES[history]
    batches = [events_of(BY_ID, change(op, row, 100 + place)) for place, (op, row) in enumerate(steps)]
    engine, backend = cold_engine(tmp_path / "cold"), SqliteBackend(tmp_path / "data")
    for events in reversed(batches):
        engine.apply(events)
        engine = restarted(engine, tmp_path / "cold")
        backend.store().append(list(chunks.encode(events, 1, 1)))
    assert len(listed(engine)) == len(table)
    assert [(item, label) for _, item, _, label in wake_all(engine).standing()] == table
    compact(backend.store())
    labels = read_labels(backend.store(), ModelSettings())
    backend.close()
    assert labels.stands[: labels.size].sum() == len(table)


def test_with_no_id_a_new_key_in_the_same_place_wins_even_at_the_same_position():
    records = change("c", ROW, 1), change("d", ROW, 2), change("c", CHANGED | {"id": 8}, 2)
    for order in itertools.permutations(records):
        assert standing(*(events_of(COLUMNS, each) for each in order)) == [("t1", "no")]


def test_mysqls_position_is_its_file_its_offset_and_its_row():
    places = [("bin.000009", 900, 0), ("bin.000010", 4, 0), ("bin.000010", 4, 1)]
    records = [
        change("u", ROW | {"task": f"t{n}"}, None, file=file, pos=pos, row=row)
        for n, (file, pos, row) in enumerate(places)
    ]
    assert standing(events_of(BY_ID, *reversed(records))) == [("t2", "yes")]


def test_a_clock_that_steps_back_does_not_reorder_a_rows_changes_nor_do_repeats():
    first, second = change("c", ROW, 1, ms=5000), change("u", MOVED, 2, ms=0)
    assert standing(events_of(BY_ID, first, second, first)) == [("t2", "yes")]


def test_a_change_that_was_committed_during_the_snapshot_wins_and_a_snapshot_keeps_its_rows_times():
    batches = events_of(BY_ID, change("r", ROW, 1, ms=900)), events_of(BY_ID, change("u", CHANGED, 2, ms=0))
    assert standing(*batches) == [("t1", "no")]
    assert events_of(BY_ID | {"time": "updated"}, change("r", ROW, 1)).time.tolist() == [1_767_605_400_000_000]


@pytest.mark.parametrize("mapping", [BY_ID, BY_ID | {"time": "updated"}, COLUMNS | {"id": "key.id", "time": "updated"}])
def test_a_plain_rows_key_can_be_used_again_after_its_tombstone(mapping):
    values = [ROW, None, MOVED, MOVED | {"answer": "no"}, None]
    records = [record(value, {"id": 7}) for value in values]
    tables = [standing(events_of(mapping, *records[:count])) for count in range(2, 6)]
    assert tables == [[], [("t2", "yes")], [("t2", "no")], []]


def test_random_changes_over_partitions_leave_the_table():
    rng, rows, partitions = random.Random(0), {}, [[], [], []]
    for position in range(1, 600):
        key, task = (
            rng.randrange(12),
            rng.choice([n for n in range(15) if n not in [row["task"] for row in rows.values()]]),
        )
        if key in rows and rng.random() < 0.4:
            partitions[key % 3] += [change("d", {"id": key}, position, ms=position // 100), record(None, {"id": key})]
            del rows[key]
        else:
            rows[key] = ROW | {"id": key, "task": task, "answer": rng.choice("ab")}
            partitions[key % 3].append(change("u", rows[key], position, ms=position // 100))
    table = sorted((str(row["task"]), row["answer"]) for row in rows.values())
    assert standing(*(events_of(BY_ID, *records) for records in partitions)) == table


@pytest.mark.parametrize(
    ("value", "path"),
    [
        (UNAVAILABLE, "answer"),
        (UNAVAILABLE, "answer.in.json"),
        ([UNAVAILABLE], "answer"),
        (list(UNAVAILABLE.encode()), "answer"),
        (base64.b64encode(UNAVAILABLE.encode()).decode(), "answer"),
    ],
)
@pytest.mark.parametrize("field", ["label", "item", "sample"])
def test_a_value_that_was_not_sent_is_no_label_and_no_name(value, path, field):
    mapping = COLUMNS | {"label": "constant:yes", field: path}
    (reason,) = reasons(mapping, change("u", ROW | {"answer": value}, 1))
    assert reason.startswith(f"`{field}`, read from `{path}`, is Debezium's `unavailable.value.placeholder`")


def test_one_in_a_column_that_is_not_needed_does_no_harm():
    assert read(COLUMNS | {"text": "note"}, change("u", ROW | {"note": UNAVAILABLE}, 1)) == ([LABEL], [])


def with_columns(op, row, **columns):
    fields = [{"field": name, **column} for name, column in columns.items()]
    sides = [{"type": "struct", "fields": fields, "field": side} for side in ("before", "after")]
    payload = {"before" if op == "d" else "after": row, "op": op}
    return record({"schema": {"type": "struct", "fields": [*sides, {"field": "op"}]}, "payload": payload})


def test_a_default_that_may_stand_for_null_counts_only_where_nulls_are_kept():
    nullable = {"optional": True, "default": "yes"}
    assert "replace.null.with.default=false" in reasons(COLUMNS, with_columns("c", ROW, answer=nullable))[0]
    assert read(COLUMNS | {"keeps_nulls": True}, with_columns("c", ROW, answer=nullable)) == ([LABEL], [])
    assert read(COLUMNS, with_columns("c", ROW, answer=nullable | {"optional": False})) == ([LABEL], [])
    assert read(COLUMNS, with_columns("c", ROW, answer=nullable | {"default": "no"})) == ([LABEL], [])


def test_a_default_in_place_of_a_column_that_was_not_logged_retracts_nobodys_label():
    (reason,) = reasons(COLUMNS, with_columns("d", ROW, user={"optional": True, "default": "ann"}))
    assert reason.startswith("the deleted row's `annotator` is its column's default")


def test_a_decimal_is_read_with_its_scale_and_rejected_without():
    decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    fixed = with_columns("c", ROW | {"answer": "AcI="}, answer=decimal)
    free = change("c", ROW | {"answer": {"scale": 2, "value": "gw=="}}, 1)
    assert [each["label"] for each in read(COLUMNS, fixed, free, type="categorical")[0]] == ["4.50", "-1.25"]
    assert "decimal.handling.mode=double" in reasons(COLUMNS, change("c", ROW | {"answer": "AcI="}, 1))[0]


def test_an_object_in_a_plain_row_is_not_taken_for_a_decimal():
    row = ROW | {"answer": {"scale": 5, "value": "good"}}
    assert read(COLUMNS | {"label": "answer.value"}, record(row))[0] == [LABEL | {"label": "good"}]
