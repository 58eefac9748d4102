import json
from datetime import UTC, datetime
from pathlib import Path

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core import limits
from streamctx.core.events import Events, Kind
from streamctx.core.messages import Label
from streamctx.ingest.decode import Decoder, MessageRun
from tests.files.rows import rows_of

NOW = 1_800_000_000
GOOD = {"context": "c", "item": "i", "annotator": "w", "label": "yes"}
ENCODINGS = pytest.mark.parametrize(
    "encode", [lambda m: json.dumps(m).encode(), msgpack.packb], ids=["json", "msgpack"]
)


def decode(*payloads, context="default", **declared):
    decoder = Decoder(ModelSettings(**declared), clock=lambda: NOW)
    for offset, payload in enumerate(payloads):
        if isinstance(payload, dict | list):
            payload = json.dumps(payload).encode()  # noqa: PLW2901
        decoder.add(payload, source="topic", received=NOW * 10**6, offset=offset, context=context)
    return decoder.take()


def reason(payload, **declared):
    events, (rejection,) = decode(payload, **declared)
    assert len(events) == 0
    return rejection.reason


@ENCODINGS
def test_objects_and_arrays_are_read_and_unknown_fields_ignored(encode):
    events, rejections = decode(encode(GOOD), encode([GOOD | {"item": 7, "note": {"a": [1]}}]), encode([]))
    assert (rows_of(events), rejections) == ([("c", "i", "w", "yes"), ("c", "7", "w", "yes")], [])


@ENCODINGS
@pytest.mark.parametrize(
    "bad", [7, None, [], {}, GOOD | {"label": {"a": []}}, GOOD | {"op": "x"}, GOOD | {"item": True}]
)
def test_a_bad_element_rejects_only_itself_and_says_where(encode, bad):
    events, (rejection,) = decode(encode(GOOD), encode([GOOD, bad, GOOD]))
    assert len(events) == 3
    assert (rejection.source, rejection.partition, rejection.offset, rejection.index) == ("topic", None, 1, 1)
    assert json.loads(rejection.payload) == bad
    decoder = Decoder(ModelSettings())
    run = MessageRun("topic", 3, "default", offsets=[0, 1], received=[NOW * 10**6] * 2, as_of=[0, 0])
    decoder.add_run(run, [encode(GOOD), encode([GOOD, bad, GOOD])])
    (rejection,) = decoder.take()[1]
    assert (rejection.source, rejection.partition, rejection.offset, rejection.index) == ("topic", 3, 1, 1)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (rb'"item": "\ud800", "label": 1', "lone surrogate"),
        (b'"item": "\xff", "label": 1', "not UTF-8"),
        (rb'"item": "i", "label": "\udfff"', "lone surrogate"),
        (b'"item": "i", "label": Infinity', "not finite"),
        (b'"item": "i", "label": 1e999', "not finite"),
        (b'"item": "i", "label": ' + b"9" * 200, "limit of 1e+100"),
        (b'"item": ' + b"9" * 100_000 + b', "label": 1', "limit of 1e+100"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_strict_parser_refuses_costs_only_its_element(bad, cause):
    good = json.dumps(GOOD).encode()
    events, (rejection,) = decode(b'[%s, {"annotator": "w", %s}, %s]' % (good, bad, good))
    assert (len(events), rejection.index) == (2, 1)
    assert cause in rejection.reason
    (rejection.reason + rejection.payload).encode()


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (None, "empty"),
        (b"", "empty"),
        (b'{"item": ', "not valid JSON"),
        (b"{}\n{}", "not valid JSON, at character 4"),
        (b'"yes"', "must be an object"),
        (b"\xdd\xff\xff\xff\xff", "not valid MessagePack"),
        ({"item": "i", "annotator": "w"}, "`label` is missing"),
        ({"item": "i", "op": "gold"}, "`label` is missing"),
        (GOOD | {"item": " "}, "`item` is missing or blank"),
        (GOOD | {"annotator": None}, "`annotator` is missing"),
        (GOOD | {"label": 0.5}, "--type scalar"),
        (GOOD | {"label": [1, 2]}, "--type vector"),
        (GOOD | {"time": "last week"}, "`time` 'last week' is not ISO 8601"),
        (GOOD | {"backfill": "no"}, "`backfill` must be true or false"),
        ({"op": "retract", "annotator": "w"}, "a retraction needs"),
        ({"op": "retract", "item": "i", "annotator": ""}, "leave it out to retract the whole item"),
        ({"op": "exclude"}, "`annotator` is missing"),
    ],
)
def test_a_refusal_names_its_cause(payload, cause):
    assert cause in reason(payload)


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@ENCODINGS
@pytest.mark.parametrize(
    ("message", "limit", "declared"),
    [
        (lambda n: GOOD | {"item": "x" * n}, limits.MAX_NAME_LENGTH, {}),
        (lambda n: GOOD | {"id": "é" * n}, limits.MAX_NAME_LENGTH, {}),
        (lambda n: GOOD | {"label": "x" * n}, limits.MAX_NAME_LENGTH, {}),
        (lambda n: GOOD | {"label": [0.5] * n}, limits.MAX_VECTOR_LENGTH, {"type": "vector"}),
        (lambda n: GOOD | {"label": str([0.5] * n)}, limits.MAX_VECTOR_LENGTH, {"type": "vector"}),
        (lambda n: GOOD | {"extra": nested(n - 1)}, limits.MAX_NESTING, {}),
        (lambda n: [GOOD | {"extra": nested(n - 1)}], limits.MAX_NESTING, {}),
    ],
)
def test_a_limit_is_met_exactly_and_named_when_passed(encode, message, limit, declared):
    assert len(decode(encode(message(limit)), **declared)[0]) == 1
    assert f"limit of {limit:,}" in reason(encode(message(limit + 1)), **declared)


@pytest.mark.parametrize(
    ("payload", "limit"),
    [
        (lambda: b" " * limits.MAX_MESSAGE_BYTES + b"{}", limits.MAX_MESSAGE_BYTES),
        (lambda: b"[" + b"{}," * limits.MAX_MESSAGE_EVENTS + b"{}]", limits.MAX_MESSAGE_EVENTS),
        (lambda: msgpack.packb([{}] * (limits.MAX_MESSAGE_EVENTS + 1)), limits.MAX_MESSAGE_EVENTS),
        (lambda: json.dumps({"x": [[]] * limits.MAX_MESSAGE_CONTAINERS}).encode(), limits.MAX_MESSAGE_CONTAINERS),
        (lambda: msgpack.packb({"x": [[]] * limits.MAX_MESSAGE_CONTAINERS}), limits.MAX_MESSAGE_CONTAINERS),
        (lambda: b"[" * 200_000, limits.MAX_NESTING),
        (lambda: b"\x91" * 200_000, limits.MAX_NESTING),
    ],
)
def test_an_outsize_message_is_refused_whole_with_a_short_quotation(payload, limit):
    _, (rejection,) = decode(payload())
    assert f"limit of {limit:,}" in rejection.reason
    assert len(rejection.payload) <= limits.MAX_QUOTED_LENGTH


@pytest.mark.parametrize("blank", [None, "", "  ", float("nan"), "NaN", []])
def test_a_blank_label_is_a_skip(blank):
    events, _ = decode(GOOD | {"label": blank})
    assert (events.kind.tolist(), events.label.tolist()) == ([Kind.LABEL], [None])


def test_labels_are_kept_as_given_and_true_is_not_one():
    given = [" Yes", True, 1, 2.0, "1.0", 2**64 + 1]
    events, _ = decode([GOOD | {"label": label} for label in given])
    assert events.label.tolist() == [" Yes", "true", 1, 2, "1.0", str(2**64 + 1)]


def test_names_are_trimmed_and_composed():
    events, _ = decode([GOOD | {"item": name} for name in (" caf\u00e9", "cafe\u0301 ", 7, 7.0, "7", "Caf\u00e9")])
    assert events.item.tolist() == ["café", "café", "7", "7", "7", "Café"]


def test_each_context_checks_labels_by_its_own_settings():
    contexts = {"size*": ContextSettings(type="scalar"), "pet": ContextSettings(classes=["cat", "null"])}
    pairs = [("size1", 0.5), ("pet", 0.5), ("pet", "CAT"), ("size2", "CAT"), ("pet", "null"), ("other", "null")]
    events, rejections = decode([GOOD | {"context": c, "label": v} for c, v in pairs], contexts=contexts)
    assert events.label.tolist() == [0.5, "CAT", "null", None]
    assert [rejection.index for rejection in rejections] == [1, 3]


@pytest.mark.parametrize(
    "time",
    [
        *("2026-01-05T09:30:00Z", "2026-01-05T09:30:00", "2026-01-05 09:30", "2026-01-05t09:30:00z"),
        *("2026-01-05T15:00:00+05:30", "20260105T093000Z", "2026-01-05T09:30:00.000000000Z", "1767605400"),
        *(1767605400, 1767605400.0, 1767605400_000, 1767605400_000_000, 1767605400_000_000_000),
        datetime(2026, 1, 5, 9, 30, tzinfo=UTC),
    ],
)
def test_every_form_of_a_time_is_the_same_instant(time):
    events, _ = decode(msgpack.packb(GOOD | {"time": time}, datetime=True))
    assert events.time.tolist() == [1767605400 * 10**6]


@pytest.mark.parametrize("time", ["9999-12-31T23:59:59Z", NOW + 3600, 1e300, 10**30, None, ""])
def test_a_far_future_or_blank_time_counts_as_when_received(time):
    assert decode(GOOD | {"time": time})[0].time.tolist() == [NOW * 10**6]


def test_whether_a_time_is_in_the_future_does_not_depend_on_when_its_record_is_read():
    def version(read_at):
        decoder = Decoder(ModelSettings(), clock=lambda: read_at)
        payload = msgpack.packb(GOOD | {"time": NOW + 3600})
        decoder.add_run(MessageRun("topic", 0, "default", [0], [NOW * 10**6], as_of=[NOW * 10**6]), [payload])
        return decoder.take()[0].time.tolist()

    assert version(NOW) == version(NOW + 60) == version(NOW + 7200) == [NOW * 10**6]


def test_untimed_events_are_ordered_by_offset_then_place_in_the_array():
    order = decode([GOOD, GOOD], GOOD, [GOOD])[0].order.tolist()
    assert order == sorted(set(order))


def test_a_timed_events_version_does_not_depend_on_its_neighbours():
    timed = GOOD | {"time": 5}
    alone = decode(timed | {"label": 1.0})[0]
    after = decode([timed | {"label": 1}, timed | {"label": 1.0}])[0]
    assert alone.order[0] == after.order[1]


def test_each_op_keeps_only_the_names_that_apply_to_it():
    events, _ = decode(
        [
            {"item": "i", "annotator": "w", "label": "a", "op": None, "backfill": None},
            {"op": "retract", "item": "i", "annotator": "w", "label": 0.5},
            {"op": "retract", "item": "i"},
            {**GOOD, "op": "retract", "id": 81},
            {**GOOD, "op": "gold"},
            {"op": "exclude", "annotator": "w"},
            {**GOOD, "op": "include"},
        ],
        context="suffix",
    )
    assert list(zip(events.kind.tolist(), rows_of(events), strict=True)) == [
        (Kind.LABEL, ("suffix", "i", "w", "a")),
        (Kind.RETRACT_LABEL, ("suffix", "i", "w", None)),
        (Kind.RETRACT_ITEM, ("suffix", "i", "", None)),
        (Kind.RETRACT_ID, ("", "", "", None)),
        (Kind.GOLD, ("c", "i", "", "yes")),
        (Kind.EXCLUDE, ("", "", "w", None)),
        (Kind.INCLUDE, ("c", "", "w", None)),
    ]
    assert events.id.tolist()[3] == "81"


def test_a_callers_own_label_is_checked_like_any_other():
    decoder = Decoder(ModelSettings())
    decoder.add_messages([Label(**GOOD), Label(**GOOD | {"item": object()}), GOOD], source="s", received=0, offset=0)
    events, (rejection,) = decoder.take()
    assert (len(events), rejection.index, rejection.reason) == (2, 1, "`item` must be text or a number")
    assert len(decoder.take()[0]) == 0


TEXT = st.text(st.characters(exclude_categories=()), max_size=6)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | TEXT | st.sampled_from([10**400, -(10**30)])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=2), max_leaves=4
)
CHANGES = st.dictionaries(
    st.sampled_from(Label.__struct_fields__), VALUES | st.sampled_from(["retract", "gold"]), max_size=3
)
TYPES = st.sampled_from([None, "categorical", "scalar", "vector"])


def assert_can_be_stored(events, rejections):
    stored = Events.from_record(msgpack.unpackb(msgpack.packb(events.to_record()), use_list=False))
    assert rows_of(stored) == rows_of(events)
    for rejection in rejections:
        assert rejection.reason.isprintable()
        rejection.payload.encode()


@settings(max_examples=300, deadline=None)
@given(st.lists(CHANGES, max_size=4), TYPES)
def test_any_element_fares_the_same_in_an_array_as_alone(changes, label_type):
    elements = [GOOD | change for change in changes]
    events, rejections = decode(elements, type=label_type)
    alone = [decode(element, type=label_type) for element in elements]
    assert rows_of(events) == [row for accepted, _ in alone for row in rows_of(accepted)]
    assert [r.index for r in rejections] == [index for index, (_, refused) in enumerate(alone) if refused]
    assert len(events) + len(rejections) == len(elements)
    assert_can_be_stored(events, rejections)


@ENCODINGS
@settings(max_examples=400, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 150), st.integers(0, 2), st.binary(max_size=4)), max_size=3), TYPES)
def test_damaged_bytes_never_raise_or_harm_other_messages(encode, damage, label_type):
    payload = encode([GOOD | {"time": 1767605400, "label": 1}, GOOD | {"label": [1.5, 2], "x": {"y": None}}])
    for start, length, replacement in damage:
        payload = payload[:start] + replacement + payload[start + length :]
    events, rejections = decode(payload, GOOD | {"item": "last", "label": 1}, type=label_type)
    assert events.item.tolist()[-1] == "last"
    assert_can_be_stored(events, rejections)


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs" / "messages.md").read_text(encoding="utf-8")
    assert [name for name, limit in vars(limits).items() if name.isupper() and f" {limit:,}" not in page] == []


def test_messages_of_different_partitions_with_the_same_time_and_offset_do_not_tie():
    decoder = Decoder(ModelSettings())
    for partition in (1, 0):
        run = MessageRun("t", partition, "default", offsets=[0, 1], received=[5, 5], as_of=[0, 0])
        decoder.add_run(run, [b'{"item": 1, "annotator": "w", "label": 1}', b"{}"])
    events, rejections = decoder.take()
    assert events.order[0] != events.order[1]
    assert [(rejection.partition, rejection.offset) for rejection in rejections] == [(1, 1), (0, 1)]


def test_a_misdirected_webhook_is_named_and_not_quoted():
    _, (rejection,) = decode({"action": "ANNOTATION_CREATED", "project": {"id": 7, "token": "hunter2"}})
    assert "/v1/webhooks/label-studio" in rejection.reason
    assert "hunter2" not in repr(rejection)
