"""Turn a file's bytes into text, and cut it into blocks."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress

from streamctx.core.fields import shown
from streamctx.files.report import FileReport

_MARKS = {  # UTF-32 comes first, since one of its marks begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_START = 16  # bytes, among which UTF-16 with no mark shows itself by a NUL
_BLOCK = 2**22  # characters; each block makes a string of every distinct name in it


def decode(data: bytes, encoding: str | None, report: FileReport) -> str:
    """Return the text, which ends in a line feed. Its line breaks are left as they are."""
    has_mark = data.startswith(tuple(_MARKS))  # which beats --encoding
    text = _as_named(data, encoding, report) if encoding and not has_mark else _as_detected(data, report)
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


def _as_detected(data: bytes, report: FileReport) -> str:
    encodings = [name for mark, name in _MARKS.items() if data.startswith(mark)]
    if not encodings and (first_nul := data.find(0, 0, _START)) >= 0:
        encodings = ["utf-16-le" if first_nul % 2 else "utf-16-be"]
    for encoding in (*encodings, "utf-8"):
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
