"""Write posteriors and scorecards as JSON Lines, JSON, CSV or TSV, chosen by the file's extension."""

import csv
import gzip
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec

from streamctx.atomic import replacing
from streamctx.cli.console import UsageError
from streamctx.ingest.formulas import defuse
from streamctx.messages import AnnotatorCard, Posterior

M = TypeVar("M", Posterior, AnnotatorCard)

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".parquet", ".zip")
_STEERS_A_TERMINAL = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # JSON escapes the others

_POSTERIOR_COLUMNS = (
    *("context", "item", "label", "confidence", "stddev", "n_labels", "status", "flags"),
    *("probabilities", "other", "votes", "revision", "time"),
)
_CARD_COLUMNS = (
    *("annotator", "context", "trust", "n_labels", "n_skips", "accuracy", "accuracy_low", "accuracy_high"),
    *("flags", "expertise", "bias", "noise", "time"),
)


def check_output(path: Path | None, *others: Path | str | None) -> None:
    """Refuse, before the work is done, an output that cannot be written or that is one of the `others`."""
    if path is None or str(path) == "-" or (path.exists() and not path.is_file() and not path.is_dir()):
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
    _write(pages, path, _POSTERIOR_COLUMNS, msgspec.structs.asdict)


def write_cards(pages: Iterable[list[AnnotatorCard]], path: Path | None) -> None:
    """Write annotators' scorecards to a file, which appears only when complete, or to stdout."""
    _write(pages, path, _CARD_COLUMNS, _card_fields)


def _card_fields(card: AnnotatorCard) -> dict[str, Any]:
    fields = msgspec.structs.asdict(card)
    if card.accuracy:
        fields |= {
            "accuracy": card.accuracy.mean,
            "accuracy_low": card.accuracy.low,
            "accuracy_high": card.accuracy.high,
        }
    return fields


def _write(
    pages: Iterable[list[M]], path: Path | None, columns: Sequence[str], fields: Callable[[M], dict[str, Any]]
) -> None:
    extension = Path(path.name.lower().removesuffix(".gz")).suffix if path else ""
    if extension in _SEPARATORS:
        chunks = _table((map(fields, page) for page in pages), columns, _SEPARATORS[extension])
    else:
        chunks = _array(pages) if extension == ".json" else map(msgspec.json.Encoder().encode_lines, pages)
    with _opened(path) as file:
        terminal = file.isatty()
        for chunk in chunks:
            file.write(for_terminal(chunk) if terminal else chunk)


@contextmanager
def _opened(path: Path | None) -> Iterator[IO[bytes] | gzip.GzipFile]:
    if path is None or str(path) in ("-", "/dev/stdout"):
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


def _table(pages: Iterable[Iterable[dict[str, Any]]], columns: Sequence[str], separator: str) -> Iterator[bytes]:
    yield f"{separator.join(columns)}\r\n".encode()
    for page in pages:
        text = io.StringIO()
        csv.writer(text, delimiter=separator).writerows([_cell(row.get(name)) for name in columns] for row in page)
        yield text.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return defuse(value)
    if isinstance(value, tuple):
        return " ".join(value)
    return msgspec.json.encode(value).decode() if isinstance(value, dict | list) else value
