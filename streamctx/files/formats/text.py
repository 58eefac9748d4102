"""Turn a file's bytes into text, and cut it into blocks."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress

from streamctx.core.fields import shown
from streamctx.files.report import FileReport

_MARKED = ("utf-8-sig", "utf-16", "utf-32")  # a byte order mark beats --encoding
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_BLOCK = 2**22  # characters; each block makes a string of every distinct name in it


def decode(data: bytes, encoding: str | None, report: FileReport) -> str:
    """Return the text, which ends in a line feed. Its line breaks are left as they are."""
    detected = json.detect_encoding(data)  # which form of Unicode it would be, by its first bytes
    if encoding and detected not in _MARKED:
        text = _as_named(data, encoding, report)
    else:
        text = _as_unicode_or_1252(data, detected, report)
    text = text.lstrip("\ufeff").rstrip("\x1a")
    text = text.replace("\n\ufeff", "\n")  # files joined end to end keep their marks
    if not text or text.isspace():
        raise report.error("the file is empty")
    return text if text.endswith("\n") else text + "\n"


def _as_named(data: bytes, encoding: str, report: FileReport) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        raise report.error(f"there is no text encoding called {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = 1 + data.count(b"\n", 0, error.start)
        raise report.error(f"byte {data[error.start]:#04x} is not {encoding} (--encoding)", line) from None


def _as_unicode_or_1252(data: bytes, encoding: str, report: FileReport) -> str:
    with suppress(UnicodeDecodeError):
        return data.decode(encoding)
    try:
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252")
    except UnicodeDecodeError as error:
        cause = "this is not UTF-8, UTF-16, UTF-32 or Windows-1252; name its encoding with --encoding"
        raise report.error(cause, 1 + data.count(b"\n", 0, error.start)) from None
    if first := _NOT_ASCII.search(text):
        line = 1 + text.count("\n", 0, first.start())
        example = f"line {line} has {shown(first[0], 20)}"
        report.note(f"not UTF-8, so read as Windows-1252, in which {example}; name another encoding with --encoding")
    return text


def blocks(text: str, start: int, report: FileReport) -> Iterator[str]:
    """Cut text into runs of whole lines, reporting progress."""
    while start < len(text):
        end = text.find("\n", start + _BLOCK) + 1 or len(text)
        yield text[start:end]
        report.progress(end / len(text))
        start = end
