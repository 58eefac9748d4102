"""COCO's format for object detection: one JSON object, which holds one person's boxes on all their images."""

from collections import defaultdict
from typing import Any

import msgspec

from streamctx.core.fields import shown
from streamctx.core.messages import Mark
from streamctx.files.answers import Answers
from streamctx.files.formats.records import Records
from streamctx.files.platforms import marks


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None
    coco_url: str | None = None


class _Annotation(msgspec.Struct):
    image_id: int | str
    bbox: tuple[float, float, float, float]  # x, y, width, height
    category_id: int | str | None = None
    iscrowd: int | bool | None = 0


class _Category(msgspec.Struct):
    id: int | str
    name: str | int


class _Coco(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = []


def recognises(header: list[str]) -> bool:
    return {"images", "annotations"} <= set(header)


def is_own(record: dict[str, Any]) -> bool:
    """Tell whether an object lists images by their files."""
    images = record.get("images")
    return isinstance(images, list) and any(isinstance(image, dict) and "file_name" in image for image in images)


def read(table: Records, answers: Answers) -> str:
    """Read each image as an item. It goes by its file's name and a class by its own, since ids differ between files."""
    context = marks.own_context(answers, "boxes")
    for line, record in table.one_by_one():
        coco = msgspec.convert(record, _Coco, strict=False)
        boxes = _boxes_by_file(coco, answers)
        for image in {image.file_name: image for image in coco.images}.values():
            origin = marks.origin_in_own_file(answers, line, image.file_name)
            answers.add(origin, context, boxes[image.file_name])
            marks.describe_image(answers, origin, context, image.coco_url, image.width, image.height)
    by = "" if answers.options.gold else f", all by {shown(answers.default_annotator)}"
    return f"item the image's 'file_name'{by}"


def _boxes_by_file(coco: _Coco, answers: Answers) -> defaultdict[str, list[Mark]]:
    files = {image.id: image.file_name for image in coco.images}
    if len(files) < len(coco.images):
        raise ValueError("two of its images have the same `id`")
    classes = {category.id: category.name for category in coco.categories}
    boxes: defaultdict[str, list[Mark]] = defaultdict(list)
    for annotation in coco.annotations:
        if annotation.image_id not in files:
            raise ValueError(f"an annotation is of the image {shown(annotation.image_id)}, which it does not list")
        if annotation.iscrowd:
            answers.report.left_out["regions marked `iscrowd`, which hold many objects"] += 1
            continue
        x, y, width, height = annotation.bbox
        name = None if annotation.category_id is None else classes.get(annotation.category_id, annotation.category_id)
        boxes[files[annotation.image_id]].append({"box": [x, y, x + width, y + height], "class": name})
    return boxes
