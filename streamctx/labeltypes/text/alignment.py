"""Lining up an item's texts word by word, so that they can vote.

The texts are aligned to the one that is closest to the others. No annotator's weight enters, so an alignment
lasts until the item's labels change.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, combinations, compress
from typing import NamedTuple, TypeAlias

import numpy as np
from rapidfuzz.distance import Levenshtein

from streamctx.core.columns.arrays import Ints
from streamctx.core.id_keys import id_key
from streamctx.labeltypes.text.constants import TEXT
from streamctx.labeltypes.text.words import split_words, word_key, word_keys

NO_VOTE = -1
"""The place in an alignment of a text that is left out of it."""

_Key: TypeAlias = str | tuple[str, ...]
"""What a text has in a slot, as it is compared: the key of a word, or the keys of any number in a gap."""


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
    return Aligned(_numbered(ordered), [place.get(label, NO_VOTE) for label in labels], error)


def _distances(texts: list[_Text]) -> list[float]:
    """Return each text's distance to the others, summed by their weights."""
    total = [0.0] * len(texts)
    for (at, one), (other_at, other) in combinations(enumerate(texts), 2):
        distance = Levenshtein.normalized_distance(one.keys, other.keys)
        total[at] += distance * other.weight
        total[other_at] += distance * one.weight
    return total


def _cut(text: _Text, backbone: list[str]) -> tuple[list[str], list[_Key]]:
    """Cut a text into gap, word, gap, …, word, gap, along a backbone's words. Return each part's spelling and key."""
    spelled = [""] * (2 * len(backbone) + 1)
    keys: list[_Key] = [()] * len(spelled)
    for tag, start, end, own_start, own_end in Levenshtein.opcodes(backbone, text.keys).as_list():
        own = slice(own_start, own_end)
        if tag == "insert":
            spelled[2 * start], keys[2 * start] = "".join(text.words[own]), tuple(text.keys[own])
        elif tag != "delete":
            words = slice(2 * start + 1, 2 * end, 2)
            spelled[words], keys[words] = text.words[own], text.keys[own]
    return spelled, keys


def _numbered(texts: list[_Text]) -> Alignment:
    """Number the spellings and choices in each slot: every word of the first text, and every gap in use.

    Slots that follow each other, and on which all texts agree, become one.
    """
    cells: list[int] = []  # slot by slot, each text's spelling
    choice: list[int] = []
    slot: list[int] = []
    written: list[str] = []
    was_agreed = False
    all_spelled, all_keys = zip(*(_cut(text, texts[0].keys) for text in texts), strict=True)
    parts = zip(zip(*all_spelled, strict=True), zip(*all_keys, strict=True), strict=True)
    for given, keys in compress(parts, map(any, zip(*all_spelled, strict=True))):
        is_agreed = given.count(given[0]) == len(given)
        if is_agreed and was_agreed:
            written[-1] += given[0]
            continue
        was_agreed = is_agreed
        spellings: dict[str, int] = {}
        choices: dict[_Key, int] = {}
        for at, spelled in enumerate(given):
            if spelled not in spellings:
                spellings[spelled] = len(written)
                written.append(spelled)
                choice.append(choices.setdefault(keys[at], len(slot) + len(choices)))
        slot += [len(cells) // len(texts)] * len(choices)
        cells += map(spellings.__getitem__, given)
    spelling = np.array(cells, np.int32).reshape(-1, len(texts)).T.copy()
    return Alignment(spelling, np.array(choice, np.int32), np.array(slot, np.int32), tuple(written))
