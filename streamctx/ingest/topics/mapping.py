"""From the records of an existing topic to messages, by its table in `inputs`."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeAlias

from msgspec import UNSET

from streamctx.config.inputs import InputMapping, Origin
from streamctx.core.fields import read_name, read_time
from streamctx.ingest.parse import builtin, parse_json
from streamctx.ingest.topics.columns import MAY_BE_DECIMAL, MAY_BE_NULL, Doubtful, may_be_decimal
from streamctx.ingest.topics.envelopes import Row
from streamctx.ingest.topics.record import Message
from streamctx.ingest.topics.values import may_be_unset, without_unset

Fields: TypeAlias = dict[str, Any]
Doubts: TypeAlias = dict[str, str]

_IDENTITY = ("context", "item", "annotator", "sample", "left", "right", "prompt")
_READ_UNMAPPED = (*_IDENTITY, "label")
"""A row's own `id`, `time` or `op` seldom means what ours does, so the other fields are read only where mapped."""

_ANSWER, _VERSION = (*_READ_UNMAPPED, "op"), ("id", "id_scope")
_REQUIRED = {"label": ("item", "annotator", "label"), "gold": ("item", "label")}
_TAGGING_OPS, _OF_AN_ITEM = ("label", "predict", "gold", "item"), ("context", "item", "time", "backfill")
_EXCLUSION_OPS = ("exclude", "include")
_UNNAMED_DELETE = (
    "the deletion names neither the mapped `id` nor an item and an annotator; "
    "map `id` to the primary key, or have the database log whole rows"
)


class Mapper:
    """Maps one topic. `read_key` parses a record's key."""

    def __init__(self, topic: str, mapping: InputMapping, read_key: Callable[[Message], Any]) -> None:
        self._topic, self._given, self._read_key = topic, mapping.given(), read_key
        self._origins = {field: Origin.parse(text) for field, text in self._given.items()}
        self._tag_origins = {name: Origin.parse(text) for name, text in (mapping.tags or {}).items()}
        self._holds_our_messages = self._given.keys() <= {"context"}
        self.keeps_nulls = mapping.keeps_nulls
        self.reads_whole_value = Origin("value") in self._origins.values()

    def messages(self, record: Message, row: Row) -> list[Fields]:
        """Return the messages that a row stands for. Raises `ValueError` with the reason for refusing it."""
        key = cache(partial(self._read_key, record))
        fields, doubts = self._fields(record, row, key)
        if row.is_deleted:
            return [self._retraction(fields, doubts)]
        if row.is_table_row and not row.has_schema and may_be_decimal(fields.get("label")):
            doubts["label"] = MAY_BE_DECIMAL
        self._check(fields, doubts)
        messages = self._with_tags(fields, record, row, key)
        if row.former is not None and "id" not in fields:
            former, former_doubts = self._fields(record, row.former, key)
            if any(former.get(name) != fields.get(name) for name in _IDENTITY):
                with suppress(ValueError):  # most databases do not log the old row
                    return [self._retraction(former, former_doubts), *messages]
        return messages

    def _with_tags(self, fields: Fields, record: Message, row: Row, key: Callable[[], Any]) -> list[Fields]:
        """Return a row's message, after one that gives its item the mapped tags if it is not about the item itself."""
        op = fields.get("op", "label")
        if not self._tag_origins or op not in _TAGGING_OPS or _is_blank(fields.get("item")):
            return [fields]
        tags = {}
        for name, origin in self._tag_origins.items():
            value = self._find(origin, record, row, key)
            if isinstance(value, Doubtful):
                if value.reason != MAY_BE_NULL:
                    raise ValueError(f"the tag `{name}` {value.reason}")
                value = value.value
            if value is not UNSET and not _is_blank(value):
                tags[name] = builtin(value)
        if not tags:
            return [fields]
        if op == "item":
            return [fields | {"tags": tags}]
        return [{name: fields[name] for name in _OF_AN_ITEM if name in fields} | {"op": "item", "tags": tags}, fields]

    def tombstone(self, record: Message) -> Fields:
        """Return the retraction for a record with no value. Its key stands in for the row."""
        key = self._read_key(record)
        layers = (key, {"after": key, "payload": key}, {"payload": {"after": key}}) if isinstance(key, dict) else ({},)
        return self._retraction(*self._fields(record, Row(layers, is_table_row=True), lambda: key))

    def _fields(self, record: Message, row: Row, key: Callable[[], Any]) -> tuple[Fields, Doubts]:
        """Return a row's fields, but for those that cannot be relied on, and why those cannot."""
        fields, doubts = self._found(record, row, key), {}
        for name, value in list(fields.items()):
            if isinstance(value, Doubtful):
                del fields[name]
                if value.reason != MAY_BE_NULL or name in _ANSWER:
                    doubts[name] = value.reason
                elif value.value is not UNSET:
                    fields[name] = value.value
        if "id" in self._origins and isinstance(given := builtin(fields.get("id")), str | int | float):
            name = _named("id", given)
            fields["id"] = f"{self._topic}:{name}" if name else None  # so that deleting it reaches no other topic's
            if "id_scope" not in self._origins:  # a row keeps its key if it moves to another context
                fields["id_scope"] = self._topic
        return fields, doubts

    def _found(self, record: Message, row: Row, key: Callable[[], Any]) -> Fields:
        own = row.layers[0] if isinstance(row.layers[0], dict) else {}
        if self._holds_our_messages and not row.is_table_row:
            fields = dict(own) if row.as_sent is None else without_unset(own, row.as_sent)
            if fields.get("op") in _EXCLUSION_OPS:  # with no context of its own, an exclusion holds in all
                return fields
        else:
            fields = {name: own[name] for name in _READ_UNMAPPED if name in own}
            if isinstance(fields.get("sample"), dict | list | bool):  # the row's own, and not a name
                del fields["sample"]
        for name, origin in self._origins.items():
            fields[name] = self._find(origin, record, row, key)
            if row.as_sent is not None and origin.part == "value" and may_be_unset(name, fields[name]):
                fields[name] = _follow(row.as_sent, origin.path)
            if fields[name] is UNSET or (fields[name] is None and name != "label"):
                del fields[name]
        return fields

    def _find(self, origin: Origin, record: Message, row: Row, key: Callable[[], Any]) -> Any:
        match origin.part:
            case "value":
                return _first(_follow(layer, origin.path) for layer in row.layers)
            case "key":
                return _first(_follow(layer, origin.path) for layer in (key(), {"payload": key()}))
            case "header":
                value = dict(record.headers).get(origin.name)
                return UNSET if value is None else value.decode(errors="surrogateescape")
            case "topic":
                return self._topic
            case "constant":
                return origin.name

    def _check(self, fields: Fields, doubts: Doubts) -> None:
        """Raise `ValueError` for a field that is missing or in doubt. Later validation could not name its path."""
        op = fields.get("op", "label")
        for name, reason in doubts.items():
            if name in _ANSWER or name in _VERSION or op == "item":
                raise ValueError(f"`{name}`, read from `{self._given.get(name, name)}`, {reason}")
        needed = ["context"] * (op not in _EXCLUSION_OPS and not (op == "retract" and fields.get("id")))
        for name in (*needed, *_REQUIRED.get(str(op), ())):
            if name in self._given and (name not in fields or (name != "label" and _is_blank(fields[name]))):
                raise ValueError(f"`{name}` is mapped to `{self._given[name]}`, which is missing or blank")

    def _retraction(self, fields: Fields, doubts: Doubts) -> Fields:
        """Return the message that undoes a deleted row with these fields, and nothing else."""
        if fields.get("id") is not None:
            scope = fields.get("id_scope")
            return {"op": "retract", "id": fields["id"]} | ({} if _is_blank(scope) else {"id_scope": scope})
        if doubtful := [name for name in _IDENTITY if name in doubts]:
            raise ValueError(f"the deleted row's `{doubtful[0]}` {doubts[doubtful[0]]}")
        named = {name: fields[name] for name in _IDENTITY if not _is_blank(fields.get(name))}
        has_subject = "item" in named or {"left", "right"} <= named.keys()
        lacks_context = "context" in self._given and "context" not in named
        if fields.get("op") == "gold" and has_subject and not lacks_context:
            return named | {"op": "gold", "label": None}
        if fields.get("op") == "exclude" and "annotator" in named and not lacks_context:
            return {name: named[name] for name in ("context", "annotator") if name in named} | {"op": "include"}
        if has_subject and "annotator" in named and not lacks_context:
            only_this_order = {"sample": ""} if "left" in named else {}
            return only_this_order | named | {"op": "retract"}
        raise ValueError(_UNNAMED_DELETE)


def _follow(value: Any, path: tuple[str, ...]) -> Any:
    for place, step in enumerate(path):
        if isinstance(value, Doubtful):
            return value._replace(value=_follow(value.value, path[place:]))
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):  # a column of JSON
            with suppress(ValueError):
                value = parse_json(value)
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return UNSET
    return value


def _first(values: Iterable[Any]) -> Any:
    return next((value for value in values if value is not UNSET), UNSET)


def _named(field: str, value: str | float) -> str:
    try:
        return read_name(value)
    except ValueError as error:
        raise ValueError(f"`{field}` {error}") from None


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def own_time(fields: Fields) -> int | None:
    """Return a message's `time`, unless it has none, or the zero that Debezium gives a column that was not logged."""
    with suppress(ValueError):
        if isinstance(plain := builtin(fields.get("time")), str | int | float) and (time := read_time(plain)) > 0:
            return time
    return None
