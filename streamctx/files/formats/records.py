"""Read the objects of JSON Lines or of a JSON array, each with its line."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

import msgspec

from streamctx.core.events import Column
from streamctx.files.cells.values import cell_text
from streamctx.files.formats import uniform_json
from streamctx.files.formats.table import HEAD, Block, Grid, Table
from streamctx.files.formats.text import blocks
from streamctx.files.report import FileReport
from streamctx.ingest.parse import LENIENT_JSON, TOO_DEEP

Record: TypeAlias = tuple[int, dict[str, Any]]

_FILLER = r"(?:\s+|(?://|#|```).*)"  # space, a comment or a code fence
_START = re.compile(rf'{_FILLER}*+(\{{\s*["}}]|\[{_FILLER}*+[{{\[\]])')
_BETWEEN = re.compile(rf"(?:{_FILLER}|,)*+")
_BATCH = 20_000
_USUAL_LINE = 2**16
_OBJECTS = msgspec.json.Decoder(dict[str, Any])


class ObjectBatch(NamedTuple):
    """Some objects, and the line on which each begins."""

    lines: Sequence[int]
    objects: Sequence[dict[str, Any]]


@dataclass
class UniformBatch:
    """Lines whose objects all have the same keys and no nested values, with a column for each key."""

    lines: Sequence[int]
    columns: dict[str, Column[Any]]
    text: str

    @cached_property
    def objects(self) -> Sequence[dict[str, Any]]:
        """The lines parsed as objects, which is far slower than reading `columns`."""
        return _OBJECTS.decode_lines(self.text)


@dataclass(frozen=True)
class Records(Table):
    """JSON objects, which can be read once. As a table, their header is the keys of the first batch."""

    first: ObjectBatch | UniformBatch
    rest: Iterator[ObjectBatch | UniformBatch]
    text: str

    @classmethod
    def of(cls, text: str, report: FileReport) -> "Records":
        """Read the first batch. A bad line of JSON Lines is skipped; bad syntax inside an array ends the reading."""
        if "\r" in text:
            text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
        batches = _batches(text, report)
        first = next(batches, ObjectBatch([], []))
        return cls(report, _keys(first.objects), first.lines[0] if first.lines else 1, first, batches, text)

    def again(self) -> "Records":
        return self.of(self.text, self.report.of_sheet(None))

    def batches(self) -> Iterator[ObjectBatch | UniformBatch]:
        """Yield the objects in batches."""
        return chain([self.first], self.rest)

    def one_by_one(self) -> Iterator[Record]:
        """Yield each object with its line."""
        for batch in self.batches():
            yield from zip(batch.lines, batch.objects, strict=True)

    def head(self) -> list[list[str]]:
        return self._as_head(_rows(self.first.objects[:HEAD], self.header))

    def blocks(self, places: Sequence[int], needed: int) -> Iterator[Block]:
        for batch in self.batches():
            rows = _rows(batch.objects, [self.header[place] for place in places])
            yield Block.of(batch.lines, rows, range(len(places)))

    def whole(self) -> Grid:
        """Return a table with the keys of all the objects, those of `header` first."""
        records = list(self.one_by_one())
        objects = [record for _, record in records]
        keys = _keys(objects)
        return Grid(self.report, keys, self.header_line, [line for line, _ in records], _rows(objects, keys))


def _keys(objects: Sequence[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(objects)))


def _rows(objects: Sequence[dict[str, Any]], keys: list[str]) -> list[list[str]]:
    return [[cell_text(record.get(key)) for key in keys] for record in objects]


def is_json(text: str, name: str) -> bool:
    """Tell JSON from a table: by how it begins or, if the start is damaged, by the file's name."""
    named = name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    return _START.match(text) is not None or (named and '{"' in text[:100_000])


def _batches(text: str, report: FileReport) -> Iterator[ObjectBatch | UniformBatch]:
    start, line = 0, 1
    for block in blocks(text, 0, report):
        if (batch := _whole_lines(block, line)) is None:
            break
        yield batch
        start, line = start + len(block), line + len(batch.lines)
    rest = _scan(text, start, line, report)
    while some := list(islice(rest, _BATCH)):
        yield ObjectBatch(*zip(*some, strict=True))


def _whole_lines(block: str, line: int) -> ObjectBatch | UniformBatch | None:
    """Parse a block that begins on `line`, or return `None` unless each line is one valid object."""
    if columns := uniform_json.encode(block):
        n_lines = len(next(iter(columns.values())).codes)
        return UniformBatch(range(line, line + n_lines), columns, block)
    try:
        objects = _OBJECTS.decode_lines(block)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return ObjectBatch(range(line, line + len(objects)), objects) if len(objects) == block.count("\n") else None


def _scan(text: str, at: int, line: int, report: FileReport) -> Iterator[Record]:
    depth, counted = 0, at
    while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, at), at
        if text[at] == "[" or (text[at] == "]" and depth):
            depth += 1 if text[at] == "[" else -1
            at += 1
            continue
        alone = not depth and not text.startswith("{\n", at)
        try:
            value, at = _value(text, at, alone=alone)
        except (json.JSONDecodeError, RecursionError) as error:
            cause = f"not valid JSON: {error.msg}" if isinstance(error, ValueError) else f"the value {TOO_DEEP}"
            if not alone:
                raise report.error(cause, getattr(error, "lineno", line)) from None
            report.skip(line, cause)
            at = text.index("\n", at)
            continue
        if isinstance(value, dict):
            yield line, value
        else:
            report.skip(line, "not a JSON object")
            at = at if depth else text.index("\n", at)
        if line % _BATCH == 0:
            report.progress(at / len(text))
    if depth:
        raise report.error("the JSON array is never closed, so the file is cut short", line)


def _value(text: str, at: int, *, alone: bool) -> tuple[Any, int]:
    """Parse one value. A line of JSON Lines is parsed `alone`, so that a cut one cannot swallow the next."""
    if not alone or (end := text.find("\n", at, at + _USUAL_LINE)) < 0:
        return LENIENT_JSON.raw_decode(text, at)
    value, length = LENIENT_JSON.raw_decode(text[at:end])
    return value, at + length
