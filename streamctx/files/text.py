"""Get a file's text, however it was compressed and encoded."""

import codecs
import gzip
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from streamctx.files.report import Report

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_OTHER_FORMATS = {
    b"PK\x03\x04": "a ZIP archive or a workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"PAR1\x15": "a Parquet file; save it as CSV or JSON Lines",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; unpack it, or use gzip",
}
_UTF8_SEQUENCE = re.compile(rb"[\xc2-\xc5\xd0\xd1][\x80-\xbf]|[\xe1-\xef][\x80-\xbf]{2}")
# What another code page looks like when it is read as Windows-1252.
_NOT_WESTERN = re.compile(
    "[^\0-\x7f]{4}|[À-ÿ]{3}|[a-z][À-ÖØ-ÞŠŽŒŸ]|[ƒ†‡ˆ‰˜¤¦¨¬¯¸‚‹›]|(?<![a-zA-Z])[À-ÿ][¡-ÿ](?![a-zA-Z])"
)
_BLOCK = 2**20


class Source(NamedTuple):
    """A file's text, with every line ending in a line feed, and the report on reading it."""

    text: str
    report: Report


def load(path: str, encoding: str | None) -> Source:
    """Read a file, or stdin for `-`."""
    report = Report("stdin" if path == "-" else path)
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise report.error(f"the gzip data is damaged or cut short ({error})") from None
    for start, what in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise report.error(f"this is {what}")
    text = _decode(data, encoding, report).lstrip("\ufeff").rstrip("\x1a")
    text = text.replace("\n\ufeff", "\n")  # files joined end to end keep their marks
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if not text or text.isspace():
        raise report.error("the file is empty")
    return Source(text if text.endswith("\n") else text + "\n", report)


def _decode(data: bytes, encoding: str | None, report: Report) -> str:
    known = next((name for mark, name in _MARKS if data.startswith(mark)), None) or encoding or _unmarked_utf16(data)
    try:
        return data.decode(known or "utf-8")
    except LookupError:
        raise report.error(f"there is no text encoding called {encoding!r}") from None
    except UnicodeDecodeError as error:
        if known is None and (text := _western(data)) is not None:
            report.note("not UTF-8, so read as Windows-1252; name another encoding with --encoding")
            return text
        before = data[: error.start].decode(known or "utf-8", "replace")
        line = 1 + max(before.count("\n"), before.count("\r"))
        cause = f"byte {data[error.start]:#04x} is not {(known or 'utf-8').upper()}"
        raise report.error(f"{cause}; name the file's encoding with --encoding, such as cp1251", line) from None


def _unmarked_utf16(data: bytes) -> str | None:
    for name, high_bytes in (("utf-16-le", data[1:64:2]), ("utf-16-be", data[0:64:2])):
        if high_bytes.count(0) > len(high_bytes) / 2:
            return name
    return None


def _western(data: bytes) -> str | None:
    """Return the text as Windows-1252 if it reads like a Western European language."""
    try:
        text = data.decode("cp1252")
    except UnicodeDecodeError:
        return None
    return None if _UTF8_SEQUENCE.search(data) or _NOT_WESTERN.search(text) else text


def blocks(text: str, start: int, report: Report) -> Iterator[str]:
    """Cut text into runs of whole lines, reporting progress."""
    while start < len(text):
        end = text.find("\n", start + _BLOCK) + 1 or len(text)
        yield text[start:end]
        report.progress(end / len(text))
        start = end
