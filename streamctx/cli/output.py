"""Write posteriors, scorecards and labels as JSON Lines, JSON, CSV, TSV or Parquet, chosen by the file's extension."""

import argparse
import csv
import gzip
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from types import NoneType
from typing import IO, Any, TypeVar

import msgspec

from streamctx.cli.terminal import CommandError, UsageError
from streamctx.core.atomic import replacing
from streamctx.core.limits import MAX_CLASSES
from streamctx.core.messages import AnnotatorCard, Label, Posterior
from streamctx.files.writers.formulas import defuse

M = TypeVar("M", Posterior, AnnotatorCard, Label)

_JSON = msgspec.json.Encoder()
_GUESSED_SEPARATORS = frozenset(",;\t")
_NAME_COLUMNS = ("context", "item", "annotator", "label", "left", "right", "prompt", "text", "url", "sample")
_STDOUT = ("-", "/dev/stdout")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".zip")
_PARQUET = ".parquet"
_OF_A_CLASS = "p_"
_STEERS_A_TERMINAL = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # JSON escapes the others

_ESTIMATES = {
    field + suffix: (field, part)
    for field in ("accuracy", "gold_accuracy", "recent_accuracy")
    for suffix, part in (("", "mean"), ("_low", "low"), ("_high", "high"))
}
_POSTERIOR_COLUMNS = (
    *("context", "item", "label", "confidence", "stddev", "n_labels", "status", "flags"),
    *("probabilities", "other", "votes", "revision", "time", "mean"),
)
_CARD_COLUMNS = (
    *("annotator", "context", "trust", "n_labels", "n_skips", "accuracy", "accuracy_low", "accuracy_high"),
    *("flags", "expertise", "bias", "noise", "time"),
    *("n_gold", "gold_accuracy", "gold_accuracy_low", "gold_accuracy_high"),
    *("recent_accuracy", "recent_accuracy_low", "recent_accuracy_high", "drifted_since", "consistency"),
)
_LABEL_COLUMNS = (
    *("op", "context", "item", "annotator", "label", "time", "id", "backfill", "left", "right", "prompt"),
    *("text", "url", "sampled", "since", "settings", "closed", "sample", "id_scope"),
)


def add_output(parser: argparse.ArgumentParser) -> None:
    """Add `--output` and `--class-columns`."""
    formats = ".jsonl, .json, .csv, .tsv or .parquet; JSON Lines on stdout by default"
    parser.add_argument("--output", "-o", type=Path, metavar="FILE", help=formats)
    parser.add_argument(
        "--class-columns", action="store_true", help="add a column p_CLASS for each class's probability"
    )


def check_class_columns(args: argparse.Namespace) -> None:
    """Refuse `--class-columns` where there are no columns."""
    if args.class_columns and _extension(args.output) not in (*_SEPARATORS, _PARQUET):
        raise UsageError("--class-columns needs an --output that is .csv, .tsv or .parquet")


def check_output(path: Path | None, *others: Path | str | None, parquet: bool = True) -> None:
    """Refuse, before the work is done, an output that cannot be written or that is one of the `others`."""
    if path is None or str(path) in _STDOUT or (path.exists() and not path.is_file() and not path.is_dir()):
        return
    if path.suffix.lower() in _NOT_WRITTEN or (path.suffix.lower() == _PARQUET and not parquet):
        raise UsageError(f"{path}: cannot write {path.suffix} files; use .csv, .tsv, .jsonl or .json")
    if _extension(path) == _PARQUET and path.suffix.lower() != _PARQUET:
        raise UsageError(f"{path}: Parquet is compressed already; leave out the .gz")
    if _extension(path) == _PARQUET and find_spec("pyarrow") is None:
        raise UsageError(f"{path}: writing Parquet needs pyarrow: install it, or streamctx's `parquet` extra")
    if path.is_dir():
        raise UsageError(f"{path} is a directory; name a file")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError(f"{path}: {path.parent} is not a directory that can be written to")
    if any(other and Path(other).resolve() == path.resolve() for other in others):
        raise UsageError(f"{path} is named twice, and would be overwritten")


def write_posteriors(pages: Iterable[list[Posterior]], path: Path | None, *, class_columns: bool = False) -> None:
    """Write posteriors to a file, which appears only when complete, or to stdout."""
    classes: dict[str, None] = {}
    if class_columns:
        pages = list(pages)
        classes = {name: None for page in pages for posterior in page for name in posterior.probabilities or ()}
        if len(classes) > MAX_CLASSES:
            raise CommandError(f"there are {len(classes):,} classes, more than the limit of {MAX_CLASSES:,} columns")
    _write(pages, path, (*_POSTERIOR_COLUMNS, *(_OF_A_CLASS + name for name in classes)))


def write_cards(pages: Iterable[list[AnnotatorCard]], path: Path | None) -> None:
    """Write annotators' scorecards to a file, which appears only when complete, or to stdout."""
    _write(pages, path, _CARD_COLUMNS)


def write_labels(pages: Iterable[list[Label]], path: Path | None) -> None:
    """Write input messages in the same way."""
    _write(pages, path, _LABEL_COLUMNS)


def _extension(path: Path | None) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix if path else ""


def _write(pages: Iterable[list[M]], path: Path | None, columns: Sequence[str]) -> None:
    extension = _extension(path)
    if path and extension == _PARQUET:
        from streamctx.files.writers import parquet

        messages = [message for page in pages for message in page]
        with replacing(path) as packed:
            parquet.write({name: _column(messages, name) for name in columns}, packed)
        return
    if extension in _SEPARATORS:
        chunks = _table(pages, columns, _SEPARATORS[extension])
    else:
        chunks = _array(pages) if extension == ".json" else map(_JSON.encode_lines, pages)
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
        yield before + b",\n".join(map(_JSON.encode, page))
        before = b",\n"
    yield b"\n]\n"


def _table(pages: Iterable[list[M]], names: Sequence[str], separator: str) -> Iterator[bytes]:
    yield _csv_lines([names], separator, set() if _GUESSED_SEPARATORS.isdisjoint("".join(names)) else {0})
    for page in filter(None, pages):
        columns = {name: _column(page, name) for name in names}
        rows = zip(*map(_cells, columns.values()), strict=True)
        yield _csv_lines(rows, separator, _rows_with_other_separators(columns, separator))


def _csv_lines(rows: Iterable[Sequence[str]], separator: str, fully_quoted: set[int]) -> bytes:
    text = io.StringIO()
    plain = csv.writer(text, delimiter=separator)
    quoting = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL)
    for number, row in enumerate(rows):
        (quoting if number in fully_quoted else plain).writerow(row)
    return text.getvalue().encode()


def _rows_with_other_separators(columns: dict[str, list[Any]], separator: str) -> set[int]:
    """Find the rows with a name such as `a;=1+1`. Unquoted, a spreadsheet could cut it and run the rest."""
    others = _GUESSED_SEPARATORS - {separator}
    return {
        number
        for name in _NAME_COLUMNS
        for number, value in enumerate(columns.get(name, ()))
        if isinstance(value, str) and not others.isdisjoint(value)
    }


def _column(page: list[M], name: str) -> list[Any]:
    if name in _ESTIMATES:
        field, part = _ESTIMATES[name]
        return [getattr(estimate, part, None) for estimate in map(attrgetter(field), page)]
    if name.startswith(_OF_A_CLASS):
        return [(of_item or {}).get(name.removeprefix(_OF_A_CLASS)) for of_item in _column(page, "probabilities")]
    values = list(map(attrgetter(name), page))
    return (
        [None if value is msgspec.UNSET else value for value in values]
        if page and isinstance(page[0], Label)
        else values
    )


def _cells(values: list[Any]) -> Iterable[str]:
    """Return a column's values as text: names once each, and numbers and tables in one call."""
    types = set(map(type, values))
    if types <= {str, tuple, NoneType}:
        return map({value: _cell(value) for value in set(values)}.__getitem__, values)
    if types <= {int, float, dict}:
        return _JSON.encode_lines(values).decode().split("\n")[:-1]
    return map(_cell, values)


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, tuple):
        return " ".join(value)
    return defuse(value) if isinstance(value, str) else _JSON.encode(value).decode()
