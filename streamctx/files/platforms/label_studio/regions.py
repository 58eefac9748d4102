"""Label Studio's regions, `labels` on a text and `rectanglelabels` on an image, as spans and boxes."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from streamctx.core.label_types import LabelType
from streamctx.core.messages import Mark
from streamctx.files.answers import Answers, Origin
from streamctx.files.platforms import marks
from streamctx.files.platforms.label_studio.payloads import Annotation, Result, Value

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_TYPE_OF_TAGS = {("labels", "text"): "spans", ("rectanglelabels", "image"): "boxes"}  # by control and object
_USUAL_FIELD = {"spans": "text", "boxes": "image"}  # of a task's data
_DECIMALS = 6  # of a pixel, beyond which a percentage has only rounding error


class MarkedQuestions:
    """The controls of one form with which spans or boxes are marked. Each is a context."""

    def __init__(self, answers: Answers, context_of: Callable[[str], str]) -> None:
        self.types: dict[str, LabelType] = {}  # by context
        self._fields: dict[str, str] = {}  # by context, the field of a task's data that is marked
        self._answers, self._context_of = answers, context_of

    def configure(self, config: "Element") -> None:
        """Add the controls of a labelling config."""
        tags = {tag.get("name"): tag for tag in config.iter()}
        for name, control in tags.items():
            marked = tags.get(control.get("toName", ""))
            if name and marked is not None and not marked.get("valueList"):
                if label_type := _TYPE_OF_TAGS.get((control.tag.lower(), marked.tag.lower())):
                    self.types[self._context_of(name)] = label_type
                self._fields[self._context_of(name)] = marked.get("value", "").removeprefix("$")

    def takes(self, result: Result, results: Sequence[Result]) -> bool:
        """Tell whether one of an annotation's results is a mark, or the bare shape that another gives a class to."""
        if result.type == "rectangle":
            return any(other.id == result.id and _type_of(other) for other in results)
        return _type_of(result) is not None

    def add(self, annotations: Sequence[tuple[Origin, Annotation, Any]]) -> None:
        """Add a label of every control for each annotation, which comes with its task's data."""
        marked = [self._results_by_context(annotation) for _, annotation, _ in annotations]
        self._answers.questions.types |= self.types
        for (origin, annotation, data), results in zip(annotations, marked, strict=True):
            for context, label_type in self.types.items():
                content = _content(data, self._fields.get(context, ""), _USUAL_FIELD[label_type])
                if annotation.was_cancelled:
                    self._answers.add(origin._replace(op="label"), context, None)
                elif label_type == "spans":
                    self._add_spans(origin, context, results[context], content)
                else:
                    self._add_boxes(origin, context, results[context], content)

    def _results_by_context(self, annotation: Annotation) -> defaultdict[str, list[Result]]:
        """Return an annotation's marks, and take note of the controls that they show."""
        found = defaultdict(list)
        for result in annotation.result or ():
            if label_type := _type_of(result):
                context = self._context_of(result.from_name)
                self._fields.setdefault(context, result.to_name)
                if self.types.setdefault(context, label_type) == label_type:
                    found[context].append(result)
        return found

    def _add_spans(self, origin: Origin, context: str, results: list[Result], text: str | None) -> None:
        values = [result.value for result in results if result.value]
        position = next((unit for unit in _units(text or "") if _are_quoted(values, text or "", unit)), None)
        if position is not None:  # or else it is some other text, such as the address of the real one
            marks.describe_text(self._answers, origin, context, text)
        position = position or int
        spans: list[Mark] = [
            {"start": position(int(value.start)), "end": position(int(value.end)), "class": name}
            for value in values
            for name in _classes(value)
        ]
        self._answers.add(origin, context, spans)

    def _add_boxes(self, origin: Origin, context: str, results: list[Result], url: str | None) -> None:
        sizes = [(r.original_width, r.original_height) for r in results if r.original_width and r.original_height]
        if results and not sizes:
            self._answers.unsupported(context, "boxes with no `original_width` or `original_height`, as answers")
            self._answers.add(origin._replace(op="label"), context, None)
            return
        boxes: list[Mark] = []
        for value in (result.value for result in results if result.value):
            if value.rotation:
                self._answers.report.note("a rotated rectangle counts as the upright box around it")
            boxes += ({"box": _in_pixels(value, *sizes[0]), "class": name} for name in _classes(value))
        self._answers.add(origin, context, boxes)
        if sizes or (context, origin.item) not in self._answers.described:
            marks.describe_image(self._answers, origin, context, url, *(sizes[0] if sizes else (None, None)))


def _type_of(result: Result) -> LabelType | None:
    """Return the label type of a result that is a span of plain text, or a rectangle on a task's only image."""
    value = result.value
    if value is None or result.type not in ("labels", "rectanglelabels") or result.item_index is not None:
        return None
    if all(type(number) in (int, float) for number in (value.x, value.y, value.width, value.height)):
        return "boxes"
    is_in_sound = result.original_length is not None or isinstance(value.channel, int)
    return "spans" if _is_whole(value.start) and _is_whole(value.end) and not is_in_sound else None


def _is_whole(position: Any) -> bool:
    return type(position) is int or (type(position) is float and position.is_integer())


def _classes(value: Value) -> Sequence[str | int | float | None]:
    return value.labels or value.rectanglelabels or [None]


def _content(data: Any, *fields: str) -> str | None:
    """Return the first of some fields of a task's data that is text, or else the only one that is."""
    texts = {field: value for field, value in data.items() if isinstance(value, str)} if isinstance(data, dict) else {}
    return next((texts[field] for field in (*fields, *(texts if len(texts) == 1 else ())) if field in texts), None)


def _units(text: str) -> Iterator[Callable[[int], int]]:
    """Yield the ways in which releases count positions: in code points, in UTF-16, and with CR LF as one."""
    yield int
    yield marks.from_utf16(text)
    yield marks.from_widths([not text.startswith("\r\n", at) for at in range(len(text))])


def _are_quoted(values: list[Value], text: str, position: Callable[[int], int]) -> bool:
    """Tell whether the spans that quote their text cover just that, if their positions are in some unit."""
    quoting = (value for value in values if isinstance(value.text, str))
    return all(
        _words(text[position(int(value.start)) : position(int(value.end))]) == _words(value.text) for value in quoting
    )


def _words(text: str) -> list[str]:
    return text.replace("\\n", "\n").split()  # a quotation has its line breaks escaped


def _in_pixels(value: Value, image_width: float, image_height: float) -> list[float]:
    """Return the upright box around a rectangle."""
    left, width = (percent * image_width / 100 for percent in (value.x, value.width))
    top, height = (percent * image_height / 100 for percent in (value.y, value.height))
    angle = math.radians(value.rotation % 360) if type(value.rotation) in (int, float) else 0
    cos, sin = math.cos(angle), math.sin(angle)
    corners = ((left + x * cos - y * sin, top + x * sin + y * cos) for x in (0, width) for y in (0, height))
    return [round(corner, _DECIMALS) for corner in marks.box_around(corners)]
