"""Read the objects of JSON Lines or of a JSON array, each with its line."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import msgspec

from streamctx.files.report import Report
from streamctx.files.text import blocks
from streamctx.ingest.parse import LENIENT_JSON, TOO_DEEP

Record: TypeAlias = tuple[int, dict[str, Any]]

_ASIDE = r"(?:\s+|(?://|#|```).*)"  # space, a comment or a code fence
_START = re.compile(rf'{_ASIDE}*+(\{{\s*["}}]|\[{_ASIDE}*+[{{\[\]])')
_BETWEEN = re.compile(rf"(?:{_ASIDE}|,)*+")
_BATCH = 20_000
_USUAL_LINE = 2**16


class Batch(NamedTuple):
    """Some objects, and the line on which each begins."""

    lines: Sequence[int]
    objects: Sequence[dict[str, Any]]


def one_by_one(batches: Iterable[Batch]) -> Iterator[Record]:
    """Yield each object with its line."""
    for lines, objects in batches:
        yield from zip(lines, objects, strict=True)


def is_json(text: str, name: str) -> bool:
    """Tell JSON from a table: by how it begins or, if the start is damaged, by the file's name."""
    named = name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    return _START.match(text) is not None or (named and '{"' in text[:100_000])


def batches(text: str, report: Report) -> Iterator[Batch]:
    """Read the objects. A bad line of JSON Lines is skipped; bad syntax inside an array ends the reading."""
    start, line = 0, 1
    decode_lines = msgspec.json.Decoder(dict[str, Any]).decode_lines
    for block in blocks(text, 0, report):
        try:
            objects = decode_lines(block)
        except (msgspec.DecodeError, ValueError, RecursionError):
            break
        if len(objects) != block.count("\n"):
            break
        yield Batch(range(line, line + len(objects)), objects)
        start, line = start + len(block), line + len(objects)
    rest = _scan(text, start, line, report)
    while some := list(islice(rest, _BATCH)):
        yield Batch(*zip(*some, strict=True))


def _scan(text: str, at: int, line: int, report: Report) -> Iterator[Record]:
    depth, counted = 0, at
    while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, at), at
        if text[at] == "[" or (text[at] == "]" and depth):
            depth += 1 if text[at] == "[" else -1
            at += 1
            continue
        try:
            value, at = _value(text, at, alone=not depth)
        except (json.JSONDecodeError, RecursionError) as error:
            syntax = isinstance(error, json.JSONDecodeError)
            cause = f"not valid JSON: {error.args[0].partition(':')[0]}" if syntax else f"the value {TOO_DEEP}"
            if depth or text.startswith("{\n", at):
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
    if not alone or text.startswith("{\n", at) or (end := text.find("\n", at, at + _USUAL_LINE)) < 0:
        return LENIENT_JSON.raw_decode(text, at)
    value, length = LENIENT_JSON.raw_decode(text[at:end])
    return value, at + length
