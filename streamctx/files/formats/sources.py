"""Open a file, detecting its compression and its format."""

import gzip
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from streamctx.files.formats import records, text
from streamctx.files.formats.delimited import FORMS, Delimited
from streamctx.files.formats.records import Records
from streamctx.files.formats.table import Grid, HeaderScore, Table
from streamctx.files.options import ReadOptions
from streamctx.files.report import FileReport

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET = (b"PAR1\x15", b"PAR1\x19")
_NOT_READ = {
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; unpack it, or use gzip",
}


class Source(NamedTuple):
    """A file, or one sheet of a workbook."""

    report: FileReport
    table: Callable[[HeaderScore, FileReport], Table]
    """Finds the table, taking for its header the row that scores highest. Reading it writes to the report given."""


class File(NamedTuple):
    """An open file. Only a workbook has more than one source."""

    name: str
    sources: Sequence[Source]


def load(path: str, options: ReadOptions) -> File:
    """Open a file, or stdin for `-`."""
    report = FileReport("stdin" if path == "-" else path)
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    report.digest = str(zlib.crc32(data)) if path == "-" else ""
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise report.error(f"the gzip data is damaged or cut short ({error})") from None
    for start, what in _NOT_READ.items():
        if data.startswith(start):
            raise report.error(f"this is {what}")
    if data.startswith(_WORKBOOKS):
        from streamctx.files.formats.workbooks import sheets

        report.form, report.typed = "workbook", True
        found = sheets(data, options, report)
        return File(report.file, [Source(own, partial(Grid.find, cells)) for own, cells in found])
    if data.startswith(_PARQUET):
        if find_spec("pyarrow") is None:
            raise report.error("reading Parquet needs pyarrow: install it, or streamctx's `parquet` extra")
        from streamctx.files.formats.parquet import Parquet

        report.form, report.typed = "Parquet", True
        table = Parquet.of(data, report)
        return File(report.file, [Source(report, lambda score, own: replace(table, report=own))])
    return File(report.file, [Source(report, partial(_text_table, text.decode(data, options.encoding, report)))])


def of_text(name: str, content: str) -> File:
    """Return a file that is in memory."""
    report = FileReport(name, digest=str(zlib.crc32(content.encode(errors="replace"))))
    return File(name, [Source(report, partial(_text_table, content))])


def _text_table(content: str, score: HeaderScore, report: FileReport) -> Table:
    if records.is_json(content, report.name):
        report.form = "JSON"
        return Records.of(content, report)
    table = Delimited.find(content, report, score)
    report.form = FORMS[table.separator]
    return table
