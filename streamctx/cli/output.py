"""The flags that name an output file, and writing to that file or to stdout."""

import argparse
import gzip
import os
import re
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

import msgspec

from streamctx.cli.terminal import UsageError
from streamctx.core.atomic import replacing
from streamctx.files.writers.results import PARQUET, TABLE_EXTENSIONS

_STDOUT = ("-", "/dev/stdout")
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".zip")
_STEERS_A_TERMINAL = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # JSON escapes the other controls


def add_output(parser: argparse.ArgumentParser) -> None:
    """Add `--output` and `--class-columns`."""
    formats = ".jsonl, .json, .csv, .tsv or .parquet; JSON Lines on stdout by default"
    parser.add_argument("--output", "-o", type=Path, metavar="FILE", help=formats)
    class_columns = "add a column p_CLASS for each class's probability"
    parser.add_argument("--class-columns", action="store_true", help=class_columns)


def check_class_columns(args: argparse.Namespace) -> None:
    """Refuse `--class-columns` unless the output is a table."""
    if args.class_columns and extension(args.output) not in TABLE_EXTENSIONS:
        raise UsageError("--class-columns needs an --output that is .csv, .tsv or .parquet")


def check_output(path: Path | None, *others: Path | str | None, parquet: bool = True) -> None:
    """Refuse, before the work is done, an output that cannot be written or that is one of the `others`."""
    if path is None or str(path) in _STDOUT or (path.exists() and not path.is_file() and not path.is_dir()):
        return
    if path.suffix.lower() in _NOT_WRITTEN or (path.suffix.lower() == PARQUET and not parquet):
        raise UsageError(f"{path}: cannot write {path.suffix} files; use .csv, .tsv, .jsonl or .json")
    if extension(path) == PARQUET and path.suffix.lower() != PARQUET:
        raise UsageError(f"{path}: Parquet is compressed already; leave out the .gz")
    if extension(path) == PARQUET and find_spec("pyarrow") is None:
        raise UsageError(f"{path}: writing Parquet needs pyarrow: install it, or streamctx's `parquet` extra")
    if path.is_dir():
        raise UsageError(f"{path} is a directory; name a file")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError(f"{path}: {path.parent} is not a directory that can be written to")
    if any(other and Path(other).resolve() == path.resolve() for other in others):
        raise UsageError(f"{path} is named twice, and would be overwritten")


def extension(path: Path | None) -> str:
    """Return the extension that names a file's format, in lower case and without any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix if path else ""


def write(chunks: Iterable[bytes], path: Path | None = None) -> None:
    """Write to a file, which appears only when it is complete, or to stdout. A name that ends in `.gz` is gzipped."""
    if path is None or str(path) in _STDOUT:
        sys.stdout.flush()
        for chunk in chunks:
            sys.stdout.buffer.write(_for_terminal(chunk) if sys.stdout.isatty() else chunk)
            sys.stdout.buffer.flush()
    elif path.suffix.lower() == ".gz":
        with replacing(path) as file, gzip.GzipFile(path.name, "wb", 6, file) as packed:
            packed.writelines(chunks)
    else:
        with replacing(path) as file:
            file.writelines(map(_for_terminal, chunks) if file.isatty() else chunks)


def print_json(messages: Iterable[object], *, indent: int = -1) -> None:
    """Write each message to stdout as soon as it comes, as JSON: on one line, unless it has an `indent`."""
    write(_for_terminal(msgspec.json.format(msgspec.json.encode(each), indent=indent)) + b"\n" for each in messages)


def _for_terminal(chunk: bytes) -> bytes:
    """Escape, as JSON would, the characters that would steer a terminal."""
    return _STEERS_A_TERMINAL.sub(lambda match: f"\\u{ord(match[0]):04x}", chunk.decode()).encode()
