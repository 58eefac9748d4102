"""Encode pages of results in the format that a file's extension names. Any other extension gives JSON Lines."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeAlias

import msgspec

from streamctx.core.limits import MAX_CLASSES
from streamctx.core.messages import AnnotatorCard, AuditItem, ContextCard, Label, Posterior
from streamctx.core.people import Work
from streamctx.engine.publish.fields import columns_of, posteriors_of
from streamctx.files.errors import FileError
from streamctx.files.writers import delimited
from streamctx.inference.protocols import Fields

PosteriorPage: TypeAlias = list[Posterior] | Fields
"""Some posteriors, as messages or as columns."""

PARQUET = ".parquet"
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
TABLE_EXTENSIONS = (*_SEPARATORS, PARQUET)

_JSON = msgspec.json.Encoder()
_CLASS_PREFIX = "p_"
_ESTIMATES = ("accuracy", "gold_accuracy", "recent_accuracy", "precision", "recall")

# Users' scripts may go by position, so a new column goes at the end.
_POSTERIOR_COLUMNS = (
    *("context", "item", "label", "confidence", "stddev", "n_labels", "status", "flags"),
    *("probabilities", "other", "votes", "revision", "time", "mean"),
)
_LATER_POSTERIOR_COLUMNS = (
    *(name for name in Posterior.__struct_fields__ if name not in (*_POSTERIOR_COLUMNS, "rank", "dropped")),
    *("rank_low", "rank_high", "dropped"),
)
_CARD_COLUMNS = (
    *("annotator", "context", "trust", "n_labels", "n_skips", "accuracy", "accuracy_low", "accuracy_high"),
    *("flags", "expertise", "bias", "noise", "time"),
    *("n_gold", "gold_accuracy", "gold_accuracy_low", "gold_accuracy_high"),
    *("recent_accuracy", "recent_accuracy_low", "recent_accuracy_high", "drifted_since", "consistency"),
    *("side_bias", "duplicate_of"),
    *("precision", "precision_low", "precision_high", "recall", "recall_low", "recall_high"),
)
_AUDIT_COLUMNS = ("context", "item", "text", "url", "label")
_LABEL_COLUMNS = ("op", *(name for name in Label.__struct_fields__ if name not in ("op", "if_unset")))


def encode_posteriors(
    pages: Iterable[PosteriorPage], extension: str, *, class_columns: bool = False
) -> Iterator[bytes]:
    """Return a file's bytes in chunks. With `class_columns`, a table has a column for each class's probability."""
    pages = filter(None, pages)
    if extension not in TABLE_EXTENSIONS:
        return _json((posteriors_of(page) if isinstance(page, dict) else page for page in pages), extension)
    tables: Iterable[Fields] = (page if isinstance(page, dict) else columns_of(page) for page in pages)
    tables = map(_with_rank_columns, tables)
    added: list[str] = []
    if class_columns:
        tables = list(tables)
        added = _add_class_columns(tables)
    return _table(tables, (*_POSTERIOR_COLUMNS, *added, *_LATER_POSTERIOR_COLUMNS), extension)


def encode_cards(pages: Iterable[list[AnnotatorCard]], extension: str) -> Iterator[bytes]:
    """Return the bytes of a file of annotators' scorecards, in chunks."""
    if extension not in TABLE_EXTENSIONS:
        return _json(pages, extension)
    return _table(map(_card_columns, filter(None, pages)), _CARD_COLUMNS, extension)


def encode_contexts(cards: list[ContextCard], extension: str) -> Iterator[bytes]:
    """Return the bytes of a file of contexts' cards, in chunks. In a table, a nested field is JSON."""
    if extension not in TABLE_EXTENSIONS:
        return _json([cards], extension)
    return _table(map(columns_of, filter(None, [cards])), ContextCard.__struct_fields__, extension)


def encode_work(work: list[Work], extension: str) -> Iterator[bytes]:
    """Return the bytes of a file with a row for each annotator's work, in chunks."""
    if extension not in TABLE_EXTENSIONS:
        return _json([work], extension)
    return _table(map(columns_of, filter(None, [work])), Work.__struct_fields__, extension)


def encode_labels(pages: Iterable[list[Label]], extension: str) -> Iterator[bytes]:
    """Return the bytes of a file of input messages, in chunks."""
    if extension not in TABLE_EXTENSIONS:
        return _json(pages, extension)
    return _table(map(_label_columns, filter(None, pages)), _LABEL_COLUMNS, extension)


def encode_audit(items: list[AuditItem], extension: str) -> Iterator[bytes]:
    """Return the bytes of a file in which to answer an audit. It has no tags, which could sway the answers."""
    rows = [{name: getattr(each, name, None) for name in _AUDIT_COLUMNS} for each in items]
    if extension not in TABLE_EXTENSIONS:
        return _json([rows], extension)
    return _table([{name: [row[name] for row in rows] for name in _AUDIT_COLUMNS}], _AUDIT_COLUMNS, extension)


def _with_rank_columns(table: Fields) -> Fields:
    if not any(ranks := table.get("rank", ())):
        return table
    return table | {f"rank_{end}": [getattr(rank, end, None) for rank in ranks] for end in ("low", "high")}


def _add_class_columns(tables: list[Fields]) -> list[str]:
    """Give every table a column for each class that any of them has. Return the names of those columns."""
    probabilities = [[of_item or {} for of_item in _column(table, "probabilities")] for table in tables]
    classes = dict.fromkeys(name for of_table in probabilities for of_item in of_table for name in of_item)
    if len(classes) > MAX_CLASSES:
        raise FileError(f"there are {len(classes):,} classes, more than the limit of {MAX_CLASSES:,} columns")
    for table, of_table in zip(tables, probabilities, strict=True):
        table.update({_CLASS_PREFIX + name: [of_item.get(name) for of_item in of_table] for name in classes})
    return [_CLASS_PREFIX + name for name in classes]


def _card_columns(cards: list[AnnotatorCard]) -> Fields:
    columns = columns_of(cards)
    for field in _ESTIMATES:
        estimates = columns[field]
        for suffix, part in (("", "mean"), ("_low", "low"), ("_high", "high")):
            columns[field + suffix] = [getattr(estimate, part, None) for estimate in estimates]
    return columns


def _label_columns(labels: list[Label]) -> Fields:
    return columns_of(labels) | {"label": [None if each.label is msgspec.UNSET else each.label for each in labels]}


def _length(table: Fields) -> int:
    return len(table["context" if "context" in table else "annotator"])


def _column(table: Fields, name: str) -> Sequence[Any]:
    return table.get(name) or [None] * _length(table)


def _json(pages: Iterable[Sequence[object]], extension: str) -> Iterator[bytes]:
    if extension != ".json":
        yield from map(_JSON.encode_lines, pages)
        return
    before = b"\n"
    yield b"["
    for page in filter(None, pages):
        yield before + b",\n".join(map(_JSON.encode, page))
        before = b",\n"
    yield b"\n]\n"


def _table(tables: Iterable[Fields], names: Sequence[str], extension: str) -> Iterator[bytes]:
    if extension == PARQUET:
        from streamctx.files.writers import parquet  # needs the `parquet` extra

        tables = list(tables)
        yield parquet.encode({name: list(chain(*(_column(table, name) for table in tables))) for name in names})
        return
    yield delimited.header(names, _SEPARATORS[extension])
    for table in tables:
        if _length(table):
            cells = table | {"flags": list(map(" ".join, table.get("flags", ())))}
            yield delimited.rows([cells.get(name) for name in names], _SEPARATORS[extension])
