"""SageMaker Ground Truth's consolidation requests: each data object with its workers' forms."""

from typing import Any

import msgspec

from streamctx.core.fields import shown
from streamctx.files.answers import Answers, Origin
from streamctx.files.cells.values import cell_text
from streamctx.files.formats.records import Records
from streamctx.files.platforms import crowd_html


class _Data(msgspec.Struct):
    content: str | dict[str, Any] | None = None


class _Annotation(msgspec.Struct, rename="camel"):
    worker_id: str | int
    annotation_data: _Data


class _DataObject(msgspec.Struct, rename="camel"):
    dataset_object_id: str | int
    annotations: list[_Annotation]
    data_object: Any = None


def recognises(header: list[str]) -> bool:
    return {"datasetObjectId", "annotations"} <= set(header)


def read(table: Records, answers: Answers) -> str:
    """Read every field of the form as a context."""
    for line, record in table.one_by_one():
        try:
            given = msgspec.convert(record, _DataObject)
        except (msgspec.ValidationError, UnicodeError) as error:
            answers.report.skip(line, f"not a SageMaker data object: {error}")
            continue
        if given.data_object:  # every job numbers its objects from 0
            answers.item_contents[str(given.dataset_object_id)] = cell_text(given.data_object)
        for annotation in given.annotations:
            try:
                form = crowd_html.grouped(dict(crowd_html.fields(annotation.annotation_data.content)))
            except ValueError as error:
                answers.report.skip(line, f"the `content` from {shown(annotation.worker_id)} {error}")
                continue
            for context, value in sorted(form.items()):
                crowd_html.add(answers, Origin(line, given.dataset_object_id, annotation.worker_id), context, value)
    return "item 'datasetObjectId', annotator 'workerId'"
