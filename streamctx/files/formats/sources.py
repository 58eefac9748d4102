"""Open a file, detecting its compression and its format."""

import gzip
import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Protocol

from streamctx.files.formats import records, text
from streamctx.files.formats.delimited import FORMS, Delimited
from streamctx.files.formats.records import Records
from streamctx.files.formats.table import HeaderScore, Table
from streamctx.files.options import ReadOptions
from streamctx.files.report import FileReport

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET = (b"PAR1\x15", b"PAR1\x19")
_NOT_READ = {
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; unpack it, or use gzip",
}


class Source(Protocol):
    """A file, or one sheet of a workbook."""

    @property
    def report(self) -> FileReport:
        """The report on reading it."""

    def table(self, score: HeaderScore, report: FileReport) -> Table:
        """Find the table, taking for its header the row that `score` rates highest. Reading it writes to `report`."""


@dataclass(frozen=True)
class Text:
    """A text file."""

    report: FileReport
    text: str

    def table(self, score: HeaderScore, report: FileReport) -> Table:
        if records.is_json(self.text, report.name):
            report.form = "JSON"
            return Records.of(self.text, report)
        table = Delimited.find(self.text, report, score)
        report.form = FORMS[table.separator]
        return table


class File(NamedTuple):
    """An open file. Only a workbook has more than one source."""

    name: str
    sources: Sequence[Source]


def load(path: str, options: ReadOptions) -> File:
    """Open a file, or stdin for `-`."""
    report = FileReport("stdin" if path == "-" else path)
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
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
        return File(report.file, sheets(data, options, report))
    if data.startswith(_PARQUET):
        if find_spec("pyarrow") is None:
            raise report.error("reading Parquet needs pyarrow: install it, or streamctx's `parquet` extra")
        from streamctx.files.formats.parquet import Parquet

        report.form, report.typed = "Parquet", True
        return File(report.file, [Parquet.of(data, report)])
    return File(report.file, [Text(report, text.decode(data, options.encoding, report))])
