"""Decide who gave each annotation of a task, when it counts as given, and whether it is gold."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from streamctx.core.events import NO_TIME
from streamctx.core.fields import read_time
from streamctx.core.values import spelling
from streamctx.files.answers import Answers, Origin
from streamctx.files.platforms.label_studio.payloads import Annotation, Id, id_of
from streamctx.files.platforms.names import event_id

ID_SCOPE = "label-studio"
"""The scope of annotations' ids, each of which spans the contexts of all the questions on a form."""


class Entry(NamedTuple):
    """An annotation, with what is known of its task."""

    line: int
    task: Id | None
    annotation: Annotation
    lists: dict[str, list[str]]  # the fields of the task's data that list options
    seen_at: str | None = None  # when the task last changed, if the annotation is known to have existed then


def annotation_id(number: Id | None, installation: str | None) -> str | None:
    """Return the id of an annotation's labels."""
    return event_id("label-studio", *([installation] if installation else []), number)


def origins(entries: Sequence[Entry], answers: Answers) -> Iterator[Origin]:
    """Yield an origin for each annotation of one task.

    Label Studio marks every imported annotation as ground truth, so several on one task are votes. It also credits
    those that name nobody to whoever imported them, so they are told apart by a count.
    """
    installation = answers.options.installation
    marked = [entry for entry in entries if entry.annotation.ground_truth and not entry.annotation.was_cancelled]
    if len(marked) > 1:
        answers.report.note("a task with several ground-truth annotations, as an import makes, has them as votes")
    elif marked and marked[0].annotation.updated_by is None:
        answers.report.note("an imported annotation that is the only ground truth of its task is gold")
    credited: Counter[object] = Counter()
    found = []
    for entry in entries:
        annotation, is_marked = entry.annotation, any(entry is other for other in marked)
        annotator = _annotator(id_of(annotation.completed_by), installation)
        credited[annotator] += is_marked
        if is_marked and credited[annotator] > 1:
            answers.report.note("imported annotations that share a task and a user count as those of 1, 1#2, 1#3, …")
            annotator = f"{annotator}#{credited[annotator]}"
        op = "gold" if is_marked and len(marked) == 1 else "label"
        event = annotation_id(annotation.id, installation)
        found.append(Origin(entry.line, entry.task, annotator, annotation.time, event, op, id_scope=ID_SCOPE))
    yield from _as_last_seen(found, entries)


def _annotator(user: Id | None, installation: str | None) -> Id | None:
    """Prefix a user's number with the installation's name. An email address is the same person in any installation."""
    if installation is None or user in (None, "") or "@" in str(user):
        return user
    return f"{installation}/{spelling(user)}"


def _as_last_seen(found: list[Origin], entries: Sequence[Entry]) -> Iterator[Origin]:
    """Date each person's latest label at the task's last change, so that it beats any that was deleted earlier."""
    votes = sorted((origin for origin in found if origin.op == "label"), key=lambda origin: _micros(origin.time))
    latest = {origin.annotator: origin for origin in votes}
    for origin, entry in zip(found, entries, strict=True):
        is_renewed = latest.get(origin.annotator) is origin and NO_TIME < _micros(origin.time) < _micros(entry.seen_at)
        yield origin._replace(time=entry.seen_at) if is_renewed else origin


def _micros(time: str | None) -> int:
    with suppress(ValueError):
        return read_time(time)
    return NO_TIME
