"""Turn a file's bytes into text, and cut it into blocks."""

import codecs
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from streamctx.core.fields import shown
from streamctx.files.report import Report

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "utf_16_le", "utf_16_be"]  # the likeliest first
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)  # these beat --encoding
_MESS = math.inf  # any limit is for prose, and refuses some sound tables that are full of signs
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_START = 8  # characters
_BLOCK = 2**20


def decode(data: bytes, encoding: str | None, report: Report) -> str:
    """Return the text, which ends in a line feed. Its line breaks are left as they are."""
    text = _as_named(data, encoding, report) if encoding and not data.startswith(_MARKS) else _as_detected(data, report)
    text = text.lstrip("\ufeff").rstrip("\x1a")
    text = text.replace("\n\ufeff", "\n")  # files joined end to end keep their marks
    if not text or text.isspace():
        raise report.error("the file is empty")
    return text if text.endswith("\n") else text + "\n"


def _as_named(data: bytes, encoding: str, report: Report) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        raise report.error(f"there is no text encoding called {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = 1 + data.count(b"\n", 0, error.start)
        raise report.error(f"byte {data[error.start]:#04x} is not {encoding} (--encoding)", line) from None


def _as_detected(data: bytes, report: Report) -> str:
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := data.decode())[:_START]:
            return text
    from charset_normalizer import from_bytes  # slow to import and to run, and UTF-8 needs no detection

    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=_MESS, preemptive_behaviour=False)
    match = min(matches, key=_unlikelihood, default=None)
    if match is None or (match.encoding.startswith("utf_16_") and b"\0" not in data):  # any bytes pass for UTF-16
        line = 1 + data.decode(errors="replace").partition("\ufffd")[0].count("\n")
        raise report.error("this is not UTF-8, UTF-16, UTF-32 or Windows-1252; name its encoding with --encoding", line)
    text = str(match)
    if match.encoding == "cp1252" and (first := _NOT_ASCII.search(text)):
        line = 1 + text.count("\n", 0, first.start())
        example = f"line {line} has {shown(first[0], 20)}"
        report.note(f"not UTF-8, so read as Windows-1252, in which {example}; name another encoding with --encoding")
    return text


def _unlikelihood(match: "CharsetMatch") -> tuple[bool, int, float]:
    """Rank readings. One that begins with NULs is UTF-16 with no mark, and the library tells its two orders apart."""
    return "\0" in str(match)[:_START], min(_ENCODINGS.index(match.encoding), len(_ENCODINGS) - 2), match.chaos


def blocks(text: str, start: int, report: Report) -> Iterator[str]:
    """Cut text into runs of whole lines, reporting progress."""
    while start < len(text):
        end = text.find("\n", start + _BLOCK) + 1 or len(text)
        yield text[start:end]
        report.progress(end / len(text))
        start = end
