"""Decide whether the rows of a file or data frame that repeat an item and annotator are samples or corrections."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Bools, mixed
from streamctx.core.events import Column
from streamctx.core.times import NO_TIME
from streamctx.files.errors import ReadingError
from streamctx.ingest.validate import Checked

_DROPPED_BITS = 10  # of a 32-bit hash, to index a table of 4 MB
_MOST_DROPPED = 0.2
"""The share of a file's labels that may be corrections. More are likelier to be samples, or other questions."""


class Sampled(NamedTuple):
    """Rows with their samples named, and how many rows were assumed to be samples because `repeats` was unset."""

    parts: list[Checked]
    n_assumed: int


def with_samples(parts: list[Checked], settings: ModelSettings, name: str) -> Sampled:
    """Name the samples of repeated rows, so that all count and a second reading gives the same names.

    This applies to rows with no time if `repeats` is unset, and to all rows if it is `all`, where the file's `name`
    keeps its untimed samples apart from other files'. Other repeats are corrections; raises `ValueError` if too many
    are.
    """
    parts = [_with_untimed_named(part, name) for part in parts]
    counted: dict[tuple[Any, ...], dict[object, int]] = {}  # by sample, the number of each label that it holds
    numbered, standing, copies = [], set(), set()
    n_corrections = n_assumed = 0
    for part, is_repeated in zip(parts, _may_repeat(parts), strict=True):
        is_renamed, names = np.zeros(len(is_repeated), bool), []
        for row, key, sample, event_id, time, label in _rows(part, is_repeated):
            repeats, number = settings.for_context(key[0]).repeats, 1
            if repeats == "all" or (repeats is None and time == NO_TIME):
                numbers = counted.setdefault(key, {})
                number = numbers.setdefault(event_id or object(), len(numbers) + 1)  # rows with one id are one label
            if number > 1:
                n_assumed += repeats is None
                is_renamed[row] = True
                names.append(f"{sample or ''}#{number}")
            is_copy = bool(event_id) and (key, event_id, time, label) in copies
            n_corrections += repeats is None and (key, number) in standing and not is_copy
            standing.add((key, number))
            copies.add((key, event_id, time, label))
        numbered.append(replace(part, samples=part.samples.with_names(is_renamed, names)))
    if n_corrections:
        _check_corrections(n_corrections, parts)
    return Sampled(numbered, n_assumed)


def _with_untimed_named(part: Checked, name: str) -> Checked:
    """Name the samples of untimed rows, which a daemon with `repeats = "all"` would name by their arrival."""
    given, needs_name = part.samples.name, part.samples.needs_name
    is_untimed = part.is_vote & (part.time == NO_TIME) & ~needs_name
    is_unnamed = is_untimed & given.mask(lambda sample: sample is None)
    samples = part.samples.with_name(needs_name, name).with_name(is_unnamed, "")
    return replace(part, samples=samples)


def _keys(part: Checked) -> tuple[Column[str], ...]:
    return part.context, part.item, part.annotator, part.samples.stored()


def _may_repeat(parts: list[Checked]) -> list[Bools]:
    """Mark the labels that share their context, item, annotator and sample with another, and a few others."""
    hashes = [mixed(*(column.numbers(hash) for column in _keys(part))).astype(np.uint32) for part in parts]
    votes = [part.is_vote for part in parts]
    in_order = np.sort(np.concatenate([np.zeros(0, np.uint32), *map(np.compress, votes, hashes)]))
    is_repeated = np.zeros(2 ** (32 - _DROPPED_BITS), bool)
    is_repeated[in_order[1:][in_order[1:] == in_order[:-1]] >> _DROPPED_BITS] = True
    return [is_vote & is_repeated.take(own >> _DROPPED_BITS) for is_vote, own in zip(votes, hashes, strict=True)]


def _rows(part: Checked, wanted: Bools) -> Iterator[tuple[Any, ...]]:
    """Yield each wanted row's place, key, sample, id, time and label."""
    if len(rows := np.flatnonzero(wanted)):
        columns: list[Column[Any]] = [*_keys(part), part.samples.name, part.id, part.label]
        *key, samples, ids, labels = (Column(column.values, column.codes[rows]).tolist() for column in columns)
        keys = zip(*key, strict=True)
        yield from zip(rows.tolist(), keys, samples, ids, part.time[rows].tolist(), labels, strict=True)


def _check_corrections(n_corrections: int, parts: list[Checked]) -> None:
    n_labels = sum(int(part.is_vote.sum()) for part in parts)
    if n_corrections > _MOST_DROPPED * n_labels:
        dropped = f"{n_corrections:,} of {n_labels:,} labels would be dropped"
        cause = f"{dropped}, as their annotator has a later one for the same item"
        readings = {"if all count": ["--repeats", "all"], "if those are corrections": ["--repeats", "last"]}
        raise ReadingError(f"{cause}; {advice_on_questions(parts)}", readings)


def advice_on_questions(parts: list[Checked]) -> str:
    """Return the advice for repeated rows that answer different questions."""
    flag = "--prompt-column" if any(part.has_composites for part in parts) else "--context-column"
    return f"if the rows answer different questions, name that column with {flag}"
