import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamctx.files.formats import uniform_json

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text('a,:{}"é\n ', max_size=12)
GOOD = '{"a": "x", "b": 1}\n'


def objects_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*(c.tolist() for c in columns.values()), strict=True)]


@given(
    st.lists(st.fixed_dictionaries({"item": SCALARS, "a long, odd: kéy": SCALARS}), min_size=1, max_size=4),
    st.sampled_from([(",", ":"), (", ", ": ")]),
)
@settings(max_examples=50, deadline=None)
def test_uniform_lines_are_read_as_the_json_module_reads_them(objects, separators):
    text = "".join(json.dumps(dict(sorted(each.items())), separators=separators) + "\n" for each in objects)
    assert repr(objects_of(uniform_json.encode(text))) == repr(list(map(json.loads, text.splitlines())))


@pytest.mark.parametrize(
    "lines",
    [
        '{"b": 1, "a": "x"}',
        '{"a": "x", "c": 1}',
        '{"a": "x"}',
        '{"a": "x", "b": 12',
        '{"a": "x", "b": }',
        '{"a": "x", "b": 01}',
        '{"a": "x", "b": [1]}',
        '{"a": "x", "b": 1, "b": 2}',
        '{"a": "x, "b": 1}\n{"a": y", "b": 1}',
        r'{"a": "\\", "\\", "b": 1}',
        "",
    ],
)
def test_any_other_line_is_declined_rather_than_misread(lines):
    assert uniform_json.encode(f"{GOOD}{lines}\n{GOOD}") is None


@pytest.mark.parametrize(
    ("field", "value"), [("item", True), ("item", 10**101), ("item", 0.0), ("label", True), ("op", "x"), ("time", "x")]
)
def test_columns_give_the_events_and_messages_that_objects_do(read, monkeypatch, field, value):
    objects = [{"item": n, "annotator": n, "label": 1, "op": "label", "time": 10**9} for n in range(3)]
    objects[1][field] = value
    text = "".join(json.dumps(each) + "\n" for each in objects)
    assert uniform_json.encode(text)
    by_columns = read(text, "labels.jsonl")
    monkeypatch.setattr(uniform_json, "encode", lambda text: None)
    by_objects = read(text, "labels.jsonl")
    assert (repr(by_columns.rows), by_columns.said) == (repr(by_objects.rows), by_objects.said)
