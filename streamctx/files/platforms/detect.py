"""Recognise the exports of labelling platforms."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from streamctx.files.answers import Answers, Layout
from streamctx.files.formats.records import Records
from streamctx.files.formats.table import Table
from streamctx.files.options import ReadOptions
from streamctx.files.platforms import appen, coco, doccano, mturk, prodigy, qualtrics, sagemaker, toloka, zooniverse
from streamctx.files.platforms.label_studio import export, flat


class Platform(NamedTuple):
    """One platform's export."""

    name: str
    recognises: Callable[[list[str]], bool]  # a header, or the keys of the first objects
    read: Callable[[Any, Answers], str]  # adds a table's answers, and returns a description of the columns used
    nameable: tuple[str, ...] = ()  # the fields whose column a user may choose; another makes it a plain table
    is_own: Callable[[dict[str, Any]], bool] | None = None  # if it is always JSON, a test that some object must pass
    may_be_gold: bool = False  # whether it holds one person's work, which can be given as gold


_PLATFORMS = (
    Platform("a Label Studio export", export.recognises, export.read, is_own=export.is_own),
    Platform("a flat Label Studio export", flat.recognises, flat.read, ("item", "annotator", "label")),
    Platform("Mechanical Turk batch results", mturk.COLUMNS.are_in, mturk.read),
    Platform("Toloka assignments", toloka.COLUMNS.are_in, toloka.read),
    Platform("Zooniverse classifications", zooniverse.COLUMNS.are_in, zooniverse.read),
    Platform("a CrowdFlower or Appen report", appen.recognises, appen.read, ("item", "annotator", "label")),
    Platform("Qualtrics responses", qualtrics.recognises, qualtrics.read, ("annotator", "context")),
    Platform("a Prodigy data set", prodigy.recognises, prodigy.read, ("item", "annotator"), is_own=bool),
    Platform("a SageMaker consolidation request", sagemaker.recognises, sagemaker.read, is_own=bool),
    Platform("a COCO file", coco.recognises, coco.read, is_own=coco.is_own, may_be_gold=True),
    Platform("a doccano export", doccano.recognises, doccano.read, ("item",), is_own=doccano.is_own, may_be_gold=True),
)


def platform_of(header: list[str], objects: Sequence[dict[str, Any]] = ()) -> Platform | None:
    """Return the platform that writes this header, if one does."""
    recognised = (platform for platform in _PLATFORMS if platform.recognises(header))
    return next((each for each in recognised if each.is_own is None or any(map(each.is_own, objects))), None)


def find_export(table: Table, options: ReadOptions) -> Layout | None:
    """Return a table as a platform's export, unless it is not one or the user's flags ask for a plain table."""
    platform = platform_of(table.header, table.first.objects if isinstance(table, Records) else ())
    if platform is None or options.rater_columns or (options.gold and not platform.may_be_gold):
        return None
    for field in ("item", "annotator", "label", "context"):
        if options.columns.get(field) and field not in platform.nameable:
            table.report.note(f"read as a plain table, for --{field}-column; without it, it is read as {platform.name}")
            return None

    def read(answers: Answers) -> None:
        with answers.report.failing_at(table.header_line):
            columns = platform.read(table if platform.is_own else table.whole(), answers)
        answers.report.layout = f"{platform.name} ({columns})"

    return Layout(table, read)
