"""Rows of one file or data frame that repeat an item and annotator: which are samples, and which are corrections."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Bools, mixed
from streamctx.core.events import NO_TIME, Column
from streamctx.ingest.validate import Checked

_MOST_DROPPED = 0.2
"""The share of a file's labels that may be corrections. More are likelier to be samples, or other questions."""


class Numbered(NamedTuple):
    """Rows with their samples, and how many of them were only assumed to be further samples."""

    parts: list[Checked]
    n_assumed: int


def with_samples(parts: list[Checked], settings: ModelSettings, name: str) -> Numbered:
    """Name the samples of repeated rows, so that all count and reading them again gives the same names.

    That is done for untimed rows unless `repeats` is set, and for all rows if it is `all`, where the file's `name`
    sets its untimed rows apart from other files'. Raises `ValueError` if too many of the others would be dropped.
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
    return Numbered(numbered, n_assumed)


def _with_untimed_named(part: Checked, name: str) -> Checked:
    """Name the samples that nothing else names. A daemon that keeps all repeats would go by when they came."""
    given, needs_name = part.samples.name, part.samples.needs_name
    is_untimed = part.is_vote & (part.time == NO_TIME) & ~needs_name
    is_unnamed = is_untimed & given.numbers(lambda sample: sample is None).astype(bool)
    samples = part.samples.with_name(needs_name, name).with_name(is_unnamed, "")
    return replace(part, samples=samples)


def _keys(part: Checked) -> tuple[Column[str], ...]:
    return part.context, part.item, part.annotator, part.samples.stored()


def _may_repeat(parts: list[Checked]) -> list[Bools]:
    """Mark the labels of each part whose context, item, annotator and sample have the same hash as another's."""
    hashes = [mixed(*(column.numbers(hash) for column in _keys(part))) for part in parts]
    votes = [part.is_vote for part in parts]
    in_order = np.sort(np.concatenate([np.zeros(0, np.int64), *map(np.compress, votes, hashes)]))
    repeated = in_order[1:][in_order[1:] == in_order[:-1]]
    return [is_vote & np.isin(own, repeated) for is_vote, own in zip(votes, hashes, strict=True)]


def _rows(part: Checked, wanted: Bools) -> Iterator[tuple[Any, ...]]:
    """Yield each wanted row's place, key, sample, id, time and label."""
    if wanted.any():
        keys = zip(*(column.take(wanted).tolist() for column in _keys(part)), strict=True)
        samples, ids, labels = (column.take(wanted).tolist() for column in (part.samples.name, part.id, part.label))
        yield from zip(
            np.flatnonzero(wanted).tolist(), keys, samples, ids, part.time[wanted].tolist(), labels, strict=True
        )


def _check_corrections(n_corrections: int, parts: list[Checked]) -> None:
    n_labels = sum(int(part.is_vote.sum()) for part in parts)
    if n_corrections > _MOST_DROPPED * n_labels:
        raise ValueError(
            f"{n_corrections:,} of {n_labels:,} labels would be dropped, as their annotator has a later one for the "
            "same item; pass --repeats all if all count, or --repeats last if those are corrections; "
            f"{if_questions_differ(parts)}"
        )


def if_questions_differ(parts: list[Checked]) -> str:
    """Say what to do if repeated rows are neither samples nor corrections."""
    flag = "--prompt-column" if any(part.has_composites for part in parts) else "--context-column"
    return f"if the rows answer different questions, name that column with {flag}"
