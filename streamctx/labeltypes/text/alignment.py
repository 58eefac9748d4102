"""Lining up an item's texts word by word, so that they can vote.

The texts are aligned to the one that is closest to the others. No annotator's weight enters, so an alignment
lasts until the item's labels change.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, chain, combinations, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from rapidfuzz.distance import Levenshtein

from streamctx.core.columns.arrays import Ints
from streamctx.core.id_keys import id_key
from streamctx.labeltypes.text.constants import TEXT
from streamctx.labeltypes.text.words import split_words, word_key, word_keys

NO_VOTE = -1
"""The place in an alignment of a text that is left out of it."""

_Span: TypeAlias = tuple[int, int]
"""The words that a text has in a slot: where they start and end."""


class _Text(NamedTuple):
    words: list[str]
    keys: list[str]
    weight: float  # of the labels that give it


class Alignment(NamedTuple):
    """An item's `T` texts, cut into `S` slots.

    In a slot, each text has a *spelling* of a *choice* of words, or of none.
    Both are numbered slot by slot, and those of texts that are closer to the others come first.
    """

    spelling: Ints  # (T, S)
    choice: Ints  # of each spelling
    slot: Ints  # of each choice
    written: tuple[str, ...]  # each spelling

    def text(self, spellings: list[int]) -> str:
        """Join one spelling for each slot. Should those be all empty, return the most central text."""
        voted, central = ("".join(map(self.written.__getitem__, each)) for each in (spellings, self.spelling[0]))
        return voted.strip() or central.strip()

    @property
    def nbytes(self) -> int:
        return sum(map(sys.getsizeof, chain([self], self, self.written)))


class Aligned(NamedTuple):
    """An item's labels, aligned."""

    alignment: Alignment
    text: list[int]  # of each label: its place in the alignment, or `NO_VOTE`
    error: list[float]  # of each label: its share of wrong words, against the item's other labels


def error_rate(text: str, truth: str) -> float:
    """Return the words that must be changed to make one text the other, as a share of the longer."""
    return Levenshtein.normalized_distance(word_keys(text), word_keys(truth))


def align(labels: Sequence[str], weights: Sequence[float], annotators: Sequence[int] | None = None) -> Aligned:
    """Align an item's labels, of which there is at least one, and measure their errors. Order does not matter."""
    weight_of: dict[str, float] = defaultdict(float)
    annotators = annotators or range(len(labels))
    own_weight: dict[tuple[str, int], float] = defaultdict(float)  # equal samples do not confirm each other
    for label, weight, annotator in zip(labels, weights, annotators, strict=True):
        weight_of[label] += weight
        own_weight[label, annotator] += weight
    weight_of = {label: round(weight, 9) for label, weight in weight_of.items()}  # so that ties stay ties
    distinct = sorted(weight_of)
    most = min(TEXT.most_texts, TEXT.most_characters // max(1, *map(len, distinct)))
    if len(distinct) > most:
        distinct = sorted(distinct, key=lambda label: (-weight_of[label], id_key(label)))[:most]
    texts = [_Text(words := split_words(label), list(map(word_key, words)), weight_of[label]) for label in distinct]

    distance = _distances(texts)
    central_first = sorted(range(len(texts)), key=lambda at: round(distance[at], 9))
    place = {distinct[at]: rank for rank, at in enumerate(central_first)}
    total, medoid = sum(text.weight for text in texts), distinct[central_first[0]]
    error = [
        distance[central_first[place[label]]] / max(total - weight, 1) if label in place else error_rate(label, medoid)
        for label, weight in zip(labels, map(own_weight.__getitem__, zip(labels, annotators, strict=True)), strict=True)
    ]
    ordered = [texts[at] for at in central_first]
    return Aligned(_numbered(_slots(ordered), ordered), [place.get(label, NO_VOTE) for label in labels], error)


def _distances(texts: list[_Text]) -> list[float]:
    """Return each text's distance to the others, summed by their weights."""
    total = [0.0] * len(texts)
    for (at, one), (other_at, other) in combinations(enumerate(texts), 2):
        distance = Levenshtein.normalized_distance(one.keys, other.keys)
        total[at] += distance * other.weight
        total[other_at] += distance * one.weight
    return total


def _slots(texts: list[_Text]) -> list[tuple[_Span, ...]]:
    """Return each text's span in each slot: one slot for every word of the first text, and one for every gap in use."""
    bounds = [_bounds(texts[0].keys, text.keys) for text in texts]
    edges = list(zip(*bounds, strict=True))
    return [tuple(zip(starts, ends, strict=True)) for starts, ends in pairwise(edges) if starts != ends]


def _bounds(backbone: list[str], keys: list[str]) -> list[int]:
    """Cut a text into gap, word, gap, …, word, gap. Return where each begins, and where the last ends."""
    lengths = [0, 1] * len(backbone) + [0]
    for edit in Levenshtein.editops(backbone, keys):
        if edit.tag == "insert":
            lengths[2 * edit.src_pos] += 1
        elif edit.tag == "delete":
            lengths[2 * edit.src_pos + 1] = 0
    return list(accumulate(lengths, initial=0))


def _numbered(slots: list[tuple[_Span, ...]], texts: list[_Text]) -> Alignment:
    """Number the spellings and choices. Slots that follow each other, and on which all texts agree, become one."""
    columns: list[list[int]] = []
    choice: list[int] = []
    slot: list[int] = []
    written: list[str] = []
    was_agreed = False
    for spans in slots:
        given = ["".join(text.words[start:end]) for (start, end), text in zip(spans, texts, strict=True)]
        is_agreed = given.count(given[0]) == len(given)
        if is_agreed and was_agreed:
            written[-1] += given[0]
            continue
        was_agreed = is_agreed
        spellings: dict[str, int] = {}
        choices: dict[tuple[str, ...], int] = {}
        for spelled, (start, end), text in zip(given, spans, texts, strict=True):
            if spelled not in spellings:
                spellings[spelled] = len(written)
                written.append(spelled)
                choice.append(choices.setdefault(tuple(text.keys[start:end]), len(slot) + len(choices)))
        slot += [len(columns)] * len(choices)
        columns.append(list(map(spellings.__getitem__, given)))
    return Alignment(
        np.array(columns, np.int32).T.copy(), np.array(choice, np.int32), np.array(slot, np.int32), tuple(written)
    )
