"""Write posteriors of spans and boxes as tasks that Label Studio can import, each with a prediction."""

from collections.abc import Iterable
from typing import Any, cast

from streamctx.core.fields import shown
from streamctx.core.messages import Label, Mark, Posterior
from streamctx.files.errors import FileError
from streamctx.files.options import DEFAULT_CONTEXT
from streamctx.files.platforms.marks import image_size

TYPES = ("spans", "boxes")
_USUAL_CONTROL = "label"


def document(results: Iterable[tuple[Posterior, Label]]) -> list[dict[str, Any]]:
    """Return a task for each posterior, given its item's description. Raises `FileError` if that lacks something."""
    return [_task(posterior, description) for posterior, description in results]


def _task(posterior: Posterior, description: Label) -> dict[str, Any]:
    marks = cast("list[Mark]", posterior.label)
    if posterior.type == "spans":
        field, content = "text", description.text
        if content is None:
            raise FileError(f"Label Studio needs the text of the item {shown(posterior.item)}; give it with --items")
        regions = [_span(mark, content) for mark in marks]
    else:
        field, content, size = "image", description.url or posterior.item, image_size(description)
        if marks and size is None:
            fix = "give them with --items and --tag-columns width,height"
            raise FileError(f"Label Studio needs the width and height of the image {shown(posterior.item)}; {fix}")
        regions = [_rectangle(mark, *size) for mark in marks if size]
    names = {"from_name": _control(posterior.context), "to_name": field}
    result = [
        {"id": f"m{number}", **names, **region, "score": mark["confidence"]}
        for number, (mark, region) in enumerate(zip(marks, regions, strict=True))
    ]
    prediction = {"model_version": "streamctx", "score": posterior.confidence, "result": result}
    return {"data": {field: content, "context": posterior.context, "item": posterior.item}, "predictions": [prediction]}


def _control(context: str) -> str:
    """Return the name of the control that a context came from."""
    return _USUAL_CONTROL if context in (DEFAULT_CONTEXT, *TYPES) else context.rpartition("/")[2]


def _classes(mark: Mark) -> list[Any]:
    return [mark["class"]] if "class" in mark else []


def _span(mark: Mark, text: str) -> dict[str, Any]:
    start, end = int(mark["start"]), int(mark["end"])
    return {"type": "labels", "value": {"start": start, "end": end, "text": text[start:end], "labels": _classes(mark)}}


def _rectangle(mark: Mark, width: float, height: float) -> dict[str, Any]:
    x1, y1, x2, y2 = mark["box"]
    shares = {"x": x1 / width, "y": y1 / height, "width": (x2 - x1) / width, "height": (y2 - y1) / height}
    value = {name: 100 * share for name, share in shares.items()} | {"rotation": 0, "rectanglelabels": _classes(mark)}
    return {"type": "rectanglelabels", "original_width": width, "original_height": height, "value": value}
