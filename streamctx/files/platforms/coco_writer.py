"""Write posteriors of boxes in COCO's format for object detection."""

from collections.abc import Iterable
from typing import Any, cast

from streamctx.core.messages import Label, Mark, Posterior
from streamctx.files.platforms.marks import HEIGHT, WIDTH, image_size

TYPES = ("boxes",)
_NO_CLASS = "object"
_DECIMALS = 9  # beyond which a difference of corners has only rounding error


def document(results: Iterable[tuple[Posterior, Label]]) -> dict[str, Any]:
    """Return one data set, given each posterior with its item's description. A box's `score` is its confidence."""
    images: dict[str, dict[str, Any]] = {}  # by item
    boxes: list[tuple[int, Mark]] = []  # each after its image's id
    for posterior, description in results:
        image = images.setdefault(posterior.item, {"id": len(images) + 1, "file_name": posterior.item})
        if size := image_size(description):
            image |= zip((WIDTH, HEIGHT), size, strict=True)
        if description.url:
            image["coco_url"] = description.url
        boxes += ((image["id"], mark) for mark in cast("list[Mark]", posterior.label))
    ids = {name: number for number, name in enumerate(sorted({_class(mark) for _, mark in boxes}), 1)}
    annotations = [
        {"id": number, "image_id": image_id, "category_id": ids[_class(mark)], **_shape(mark)}
        for number, (image_id, mark) in enumerate(boxes, 1)
    ]
    return {
        "info": {"description": "The consensus of streamctx"},
        "images": list(images.values()),
        "annotations": annotations,
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
    }


def _class(mark: Mark) -> str:
    return str(mark.get("class", _NO_CLASS))


def _shape(mark: Mark) -> dict[str, Any]:
    x1, y1, x2, y2 = mark["box"]
    width, height = round(x2 - x1, _DECIMALS), round(y2 - y1, _DECIMALS)
    area = round(width * height, 2 * _DECIMALS)
    return {"bbox": [x1, y1, width, height], "area": area, "iscrowd": 0, "score": mark["confidence"]}
