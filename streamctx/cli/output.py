"""Write posteriors and scorecards as JSON Lines, JSON, CSV or TSV, chosen by the file's extension."""

import csv
import gzip
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from types import NoneType
from typing import IO, TypeVar

import msgspec

from streamctx.atomic import replacing
from streamctx.cli.console import UsageError
from streamctx.ingest.formulas import defuse
from streamctx.messages import AnnotatorCard, Posterior

M = TypeVar("M", Posterior, AnnotatorCard)

_STDOUT = ("-", "/dev/stdout")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".parquet", ".zip")
_STEERS_A_TERMINAL = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # JSON escapes the others

_ACCURACY = {"accuracy": "mean", "accuracy_low": "low", "accuracy_high": "high"}
_POSTERIOR_COLUMNS = (
    *("context", "item", "label", "confidence", "stddev", "n_labels", "status", "flags"),
    *("probabilities", "other", "votes", "revision", "time"),
)
_CARD_COLUMNS = (
    *("annotator", "context", "trust", "n_labels", "n_skips", *_ACCURACY),
    *("flags", "expertise", "bias", "noise", "time"),
)


def check_output(path: Path | None, *others: Path | str | None) -> None:
    """Refuse, before the work is done, an output that cannot be written or that is one of the `others`."""
    if path is None or str(path) in _STDOUT or (path.exists() and not path.is_file() and not path.is_dir()):
        return
    if path.suffix.lower() in _NOT_WRITTEN:
        raise UsageError(f"{path}: cannot write {path.suffix} files; use .csv, .tsv, .jsonl or .json")
    if path.is_dir():
        raise UsageError(f"{path} is a directory; name a file")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError(f"{path}: {path.parent} is not a directory that can be written to")
    if any(other and Path(other).resolve() == path.resolve() for other in others):
        raise UsageError(f"{path} is named twice, and would be overwritten")


def write_posteriors(pages: Iterable[list[Posterior]], path: Path | None) -> None:
    """Write posteriors to a file, which appears only when complete, or to stdout."""
    _write(pages, path, _POSTERIOR_COLUMNS)


def write_cards(pages: Iterable[list[AnnotatorCard]], path: Path | None) -> None:
    """Write annotators' scorecards to a file, which appears only when complete, or to stdout."""
    _write(pages, path, _CARD_COLUMNS)


def _write(pages: Iterable[list[M]], path: Path | None, columns: Sequence[str]) -> None:
    extension = Path(path.name.lower().removesuffix(".gz")).suffix if path else ""
    if extension in _SEPARATORS:
        chunks = _table(pages, columns, _SEPARATORS[extension])
    else:
        chunks = _array(pages) if extension == ".json" else map(msgspec.json.Encoder().encode_lines, pages)
    with _opened(path) as file:
        terminal = file.isatty()
        for chunk in chunks:
            file.write(for_terminal(chunk) if terminal else chunk)


@contextmanager
def _opened(path: Path | None) -> Iterator[IO[bytes] | gzip.GzipFile]:
    if path is None or str(path) in _STDOUT:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif path.suffix.lower() == ".gz":
        with replacing(path) as file, gzip.GzipFile(path.name, "wb", 6, file) as packed:
            yield packed
    else:
        with replacing(path) as file:
            yield file


def for_terminal(chunk: bytes) -> bytes:
    """Escape, in JSON, the characters that would steer a terminal."""
    return _STEERS_A_TERMINAL.sub(lambda match: f"\\u{ord(match[0]):04x}", chunk.decode()).encode()


def _array(pages: Iterable[list[M]]) -> Iterator[bytes]:
    before = b"\n"
    yield b"["
    for page in filter(None, pages):
        yield before + b",\n".join(map(msgspec.json.encode, page))
        before = b",\n"
    yield b"\n]\n"


def _table(pages: Iterable[list[M]], names: Sequence[str], separator: str) -> Iterator[bytes]:
    yield f"{separator.join(names)}\r\n".encode()
    for page in pages:
        text = io.StringIO()
        csv.writer(text, delimiter=separator).writerows(zip(*(_cells(page, name) for name in names), strict=True))
        yield text.getvalue().encode()


def _cells(page: list[M], name: str) -> Iterable[object]:
    if name in _ACCURACY:
        return [getattr(estimate, _ACCURACY[name], None) for estimate in map(attrgetter("accuracy"), page)]
    values = list(map(attrgetter(name), page))
    types = set(map(type, values))
    if types == {str}:
        return map({text: defuse(text) for text in set(values)}.__getitem__, values)
    if types == {dict}:
        return msgspec.json.Encoder().encode_lines(values).decode().split("\n")[:-1]
    return values if types <= {int, float, NoneType} else map(_cell, values)


def _cell(value: object) -> object:
    if isinstance(value, str):
        return defuse(value)
    if isinstance(value, tuple):
        return " ".join(value)
    return msgspec.json.encode(value).decode() if isinstance(value, dict | list) else value
