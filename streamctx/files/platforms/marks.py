"""What the importers of spans and boxes share: their contexts, their items' descriptions, and units of position."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

from streamctx.core.label_types import LabelType
from streamctx.core.limits import MAX_NAME_LENGTH, MAX_TEXT_LENGTH
from streamctx.core.messages import Label
from streamctx.core.times import iso_time
from streamctx.core.values import is_number
from streamctx.files.answers import Answers, Origin
from streamctx.files.options import DEFAULT_CONTEXT
from streamctx.files.questions import Questions

WIDTH, HEIGHT = "width", "height"
"""The tags that hold an image's size, in pixels."""

_BEFORE_ALL = iso_time(0)  # the time of an export's descriptions, so that none replaces a user's own
_LAST_IN_ONE_UNIT = "\uffff"  # of UTF-16


def own_context(answers: Answers, label_type: LabelType) -> str:
    """Return the context of a file that names none. The default one may hold other labels, so it is not declared."""
    context = answers.options.context
    if context == DEFAULT_CONTEXT and answers.settings.for_context(context).type != label_type:
        context = label_type
    answers.questions.types.setdefault(context, label_type)
    return context


def declarations(questions: Questions) -> list[Label]:
    """Return the messages that give contexts the types that an export implies. A user's own declaration stands."""
    settings = questions.settings
    messages = []
    for context, label_type in questions.types.items():
        present = settings.for_context(context).type
        is_users = present is not None and (context in settings.declared or context in settings.contexts)
        if present != label_type and not is_users:
            messages.append(Label(op="context", context=context, settings={"type": label_type}))
    return messages


def origin_in_own_file(answers: Answers, line: int, item: object) -> Origin:
    """Return the origin of a label in a file of one person's work. Raises `ValueError` if nothing names them."""
    if answers.options.gold:
        return Origin(line, item, op="gold")
    if answers.default_annotator is None:
        raise ValueError("it does not say whose work it is; give a file for each person, or pass --annotator")
    return Origin(line, item, answers.default_annotator)


def describe_text(answers: Answers, origin: Origin, context: str, text: str | None) -> None:
    """Record the text in which an item's spans lie."""
    if text and len(text) > MAX_TEXT_LENGTH:
        answers.report.note(f"texts of over {MAX_TEXT_LENGTH:,} characters are not kept; their spans count")
    elif text:
        _describe(answers, origin, Label(context=context, text=text))


def describe_image(
    answers: Answers, origin: Origin, context: str, url: str | None, width: float | None, height: float | None
) -> None:
    """Record the address and the size of the image in which an item's boxes lie."""
    message = Label(context=context, url=url if url and len(url) <= MAX_NAME_LENGTH else None)
    if width and height:
        message.tags = {WIDTH: width, HEIGHT: height}
    if message.url or message.tags:
        _describe(answers, origin, message)


def _describe(answers: Answers, origin: Origin, message: Label) -> None:
    if not answers.options.gold and isinstance(origin.item, str | int):
        message.op, message.item, message.time, message.backfill = "item", origin.item, _BEFORE_ALL, True
        answers.described[str(message.context), origin.item] = origin.line, message


def image_size(description: Label) -> tuple[float, float] | None:
    """Return the width and height that an item's tags give, if they do."""
    given = [str((description.tags or {}).get(name)) for name in (WIDTH, HEIGHT)]
    if not all(is_number(text) and float(text) > 0 for text in given):
        return None
    width, height = (int(text) if text.isdecimal() else float(text) for text in given)
    return width, height


def is_fallback(message: Label) -> bool:
    """Tell whether a message is an export's description of an item, which is meant to lose to any other."""
    return message.op == "item" and message.time == _BEFORE_ALL


def box_around(points: Iterable[Sequence[float]]) -> list[float]:
    """Return the corners of the smallest upright box that holds some points."""
    xs, ys = zip(*points, strict=True)
    return [min(xs), min(ys), max(xs), max(ys)]


def from_utf16(text: str) -> Callable[[int], int]:
    """Return a function from JavaScript's positions in a text to Python's. Inside an emoji, it gives the end of that.

    >>> from_utf16("😀 ab")(3)
    2
    """
    if max(text, default="") <= _LAST_IN_ONE_UNIT:
        return lambda position: position
    return from_widths([1 + (character > _LAST_IN_ONE_UNIT) for character in text])


def from_widths(widths: Sequence[int]) -> Callable[[int], int]:
    """Return a function from positions to code points, given how many positions each code point takes."""
    starts = [0, *accumulate(widths)]
    return lambda position: position if position < 0 else bisect_left(starts, position)
