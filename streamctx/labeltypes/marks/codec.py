"""Labels that are lists of spans or of boxes."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, cast

import msgspec

from streamctx.config.model import ContextSettings
from streamctx.core import messages
from streamctx.core.fields import read_text, shown
from streamctx.core.limits import LARGEST_POSITION, MAX_MARK_CLASS_BYTES, MAX_MARKS, MAX_NAME_LENGTH
from streamctx.core.values import Tag, Value, as_sent, from_marks, is_blank, spelling, tag_of
from streamctx.labeltypes.base.codec import Codec, TermCounts, Unrestricted

Extent: TypeAlias = tuple[float, ...]
"""A span's start and end, or a box's x1, y1, x2 and y2."""

_EXAMPLES = {
    "spans": '[{"start": 0, "end": 5, "class": "PER"}]',
    "boxes": '[{"box": [10, 20, 50, 80], "class": "car"}]',
}
_DECIMALS = 12  # that are kept of a corner, so that no box is too small for its area to be a number


class Mark(NamedTuple):
    """A span or a box."""

    extent: Extent
    name: str  # of its class; blank if it was left out

    def as_sent(self) -> messages.Mark:
        """Return it as messages have it."""
        numbers = [int(number) if number == int(number) else number for number in self.extent]
        sent: messages.Mark = {"start": numbers[0], "end": numbers[1]} if len(numbers) == 2 else {"box": numbers}
        if self.name:
            sent["class"] = self.name
        return sent


Marks: TypeAlias = tuple[Mark, ...]
"""A label: its different marks, in order."""


class _StoredSpan(msgspec.Struct, rename={"name": "class"}):
    start: int
    end: int
    name: str = ""

    @property
    def extent(self) -> Extent:
        return self.start, self.end


class _StoredBox(msgspec.Struct, rename={"extent": "box", "name": "class"}):
    extent: tuple[float, float, float, float]
    name: str = ""


_DECODE_STORED: dict[str, Callable[[str], Sequence[_StoredSpan | _StoredBox]]] = {
    "spans": msgspec.json.Decoder(list[_StoredSpan]).decode,
    "boxes": msgspec.json.Decoder(list[_StoredBox]).decode,
}


@dataclass(frozen=True)
class MarkType(Unrestricted):
    """The domain of a context, whose classes may be any."""

    name: str = ""  # of its label type


class MarksCodec(Codec):
    """A reading is `Marks`."""

    def normal_form(self, settings: ContextSettings, label: Value) -> Value:
        """Keep only each mark's place and class. A list may be given as JSON in text, as a cell holds it."""
        if label != () and is_blank(label):
            return None
        return from_marks(map(Mark.as_sent, read_marks(label, settings.label_type)))

    def read(self, settings: ContextSettings, label: Value) -> Marks:
        """Read a label that is stored, and so in its normal form unless the context had another type then."""
        if tag_of(label) == Tag.MARKS:
            with suppress(msgspec.ValidationError):
                stored = _DECODE_STORED[settings.label_type](cast("tuple[str, str]", label)[1])
                return tuple(Mark(mark.extent, mark.name) for mark in stored)
        return read_marks(label, settings.label_type)

    def domain(self, settings: ContextSettings, counts: TermCounts) -> tuple[MarkType, float]:
        return MarkType(name=settings.label_type), float("inf")


def read_marks(label: Value, label_type: str) -> Marks:
    """Read a label of spans or boxes. Raises `ValueError` with the rest of a sentence that begins with it."""
    given = _as_list(label)
    if not isinstance(given, list) or not all(isinstance(mark, dict) for mark in given):
        raise ValueError(f"is not a list of {label_type}, such as {_EXAMPLES[label_type]}")
    if len(given) > MAX_MARKS:
        raise ValueError(f"has {len(given):,} marks, more than the limit of {MAX_MARKS:,}")
    read_extent = _read_range if label_type == "spans" else _read_box
    return tuple(sorted({Mark(read_extent(mark), _read_class(mark)) for mark in given}))


def _as_list(label: Value) -> Any:
    if not isinstance(label, str):
        return as_sent(label) if tag_of(label) in (Tag.MARKS, None) else None
    try:
        return json.loads(label)
    except (ValueError, RecursionError):
        return None


def _read_range(mark: dict[str, Any]) -> Extent:
    if "start" not in mark or "end" not in mark:
        raise ValueError("has a span with no `start` or no `end`")
    start, end = _read_position(mark["start"]), _read_position(mark["end"])
    if start != int(start) or end != int(end) or start < 0:
        raise ValueError(f"has a span from {start} to {end}, and positions are whole numbers from 0")
    if start >= end:
        fault = "reversed" if start > end else "empty, since `end` is excluded"
        raise ValueError(f"has a span from {start} to {end}, which is {fault}")
    return start, end


def _read_box(mark: dict[str, Any]) -> Extent:
    if not isinstance(corners := mark.get("box"), list) or len(corners) != 4:
        raise ValueError("has a mark with no `box` of four numbers: x1, y1, x2, y2")
    x1, y1, x2, y2 = (round(_read_position(corner), _DECIMALS) for corner in corners)
    if x1 >= x2 or y1 >= y2:
        raise ValueError(f"has a box {shown(corners)} with no area: x2 must be above x1, and y2 above y1")
    return x1, y1, x2, y2


def _read_position(given: Any) -> float:
    if type(given) not in (int, float):
        raise ValueError(f"has a position {shown(given)} that is not a number")
    if not abs(given) <= LARGEST_POSITION:
        raise ValueError(f"has a position that is not finite, or is larger than the limit of {LARGEST_POSITION:,}")
    position: float = given
    return position


def _read_class(mark: dict[str, Any]) -> str:
    given = mark.get("class", mark.get("label"))
    if not isinstance(given, str | int | float | None):
        raise ValueError(f"has a class {shown(given)} that is not text or a number")
    return "" if is_blank(given) else _class_name(str(given))


@lru_cache(maxsize=1024)
def _class_name(given: str) -> str:
    name = spelling(read_text(given, MAX_NAME_LENGTH))
    if len(msgspec.json.encode(name)) - len('""') > MAX_MARK_CLASS_BYTES:
        raise ValueError(f"has a class {shown(name, 20)} of more bytes than the limit of {MAX_MARK_CLASS_BYTES}")
    return name


CODEC = MarksCodec()
