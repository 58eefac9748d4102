"""The parts of Label Studio's JSON that are read."""

from typing import Any, TypeAlias

import msgspec

Id: TypeAlias = int | float | str

INVALID = (msgspec.ValidationError, UnicodeError, OverflowError)
"""What converting to these types can raise."""


class Reference(msgspec.Struct):
    """An object of which only the id matters."""

    id: Id


def id_of(reference: Id | Reference | None) -> Id | None:
    """Return the id of something that a payload gives either as an id or as an object."""
    return reference.id if isinstance(reference, Reference) else reference


class Value(msgspec.Struct):
    """An answer, under the name of its type."""

    choices: list[str | int | float | list[str]] | None = None
    taxonomy: list[list[str | int | float]] | None = None
    rating: int | float | None = None
    number: int | float | str | None = None
    selected: str | None = None  # the side that won a pairwise control
    text: Any = None  # the entries of a text area, or what a span covers
    start: Any = None  # where a span begins: in a text, a sound or a page of HTML
    end: Any = None
    channel: Any = msgspec.UNSET  # of a sound
    x: Any = None  # of a region's top left corner. These four are in percent of the image.
    y: Any = None
    width: Any = None
    height: Any = None
    rotation: Any = None  # clockwise about that corner, in degrees
    labels: list[str | int | float] | None = None
    rectanglelabels: list[str | int | float] | None = None


class Result(msgspec.Struct):
    """What was done with one control."""

    type: str = "untyped"
    from_name: str = ""
    to_name: str = ""
    id: str | int | None = None
    original_width: int | float | None = None  # of an image, in pixels
    original_height: int | float | None = None
    original_length: Any = None  # of a sound
    item_index: int | None = None
    value: Value | None = None


class Task(Reference):
    """An item."""

    project: Id | Reference | None = None
    data: Any = None
    updated_at: str | None = None
    total_annotations: int | None = None
    annotations: list[Any] = []


class Annotation(msgspec.Struct):
    """One person's answers to one task."""

    id: Id | None = None
    task: Id | Task | None = None
    project: Id | Reference | None = None
    completed_by: Id | Reference | None = None
    updated_by: Any = msgspec.UNSET
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    created_at: str | None = None
    updated_at: str | None = None
    result: list[Result] | None = None

    @property
    def time(self) -> str | None:
        """When it last changed."""
        return self.updated_at or self.created_at
