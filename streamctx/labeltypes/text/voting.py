"""The weighted vote of aligned texts, for many items at once.

A label counts ln(1 + its pair's odds of a right word). Each slot goes to the choice with most weight, in its spelling
with most weight. With `W` the weights of a slot's choices, and 0 for words that nobody gave:

    p = softmax(W / (1 + temper (n − 1)))        confidence = the least p of any slot's winner
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, largest, totals
from streamctx.core.columns.grouping import starts_of_runs
from streamctx.core.columns.segments import Segments
from streamctx.labeltypes.text.alignment import Alignment
from streamctx.labeltypes.text.constants import TEXT


class Consensus(NamedTuple):
    """The vote of `n` items."""

    slots: Segments
    spelling: Ints  # of each slot's winner, by its number in its own alignment
    confidence: Floats  # (n,)

    def digests(self) -> Ints:
        """Return a number for each item that changes when a winner does."""
        mixed = (self.spelling.astype(np.int64) + 1) ** 2 * 1_000_003 % (2**31 - 1)
        return np.add.reduceat(mixed, self.slots.start)


def vote(alignments: Sequence[Alignment], weight: Floats, sources: Floats) -> Consensus:
    """Let each item's texts vote. `weight` has shape (n, `most_texts`), and `sources` has shape (n,)."""
    sizes = np.array([(*each.spelling.shape, len(each.choice), len(each.slot)) for each in alignments]).T
    texts, slots, spellings, choices = map(Segments, sizes)
    cells = texts.count * slots.count

    def joined(parts: list[Ints], offsets: Ints, lengths: Ints) -> Ints:
        return np.concatenate(parts, axis=None) + offsets.repeat(lengths)

    spelling = joined([each.spelling for each in alignments], spellings.start, cells)
    choice = joined([each.choice for each in alignments], choices.start, spellings.count)
    slot = joined([each.slot for each in alignments], slots.start, choices.count)
    of_cells = weight[np.arange(TEXT.most_texts) < texts.count[:, None]].repeat(texts.spread(slots.count))
    of_spellings = totals(of_cells, spelling, len(choice))
    of_choices = totals(of_spellings, choice, len(slot))

    best_choice = _first_of_the_best(of_choices, slot)
    in_best = np.flatnonzero(choice == best_choice[slot[choice]])
    best_spelling = in_best[_first_of_the_best(of_spellings[in_best], slot[choice[in_best]])]

    logit = of_choices / choices.spread(1 + TEXT.temper * np.maximum(sources - 1, 0))
    highest = largest(logit, slot, len(best_choice))
    odds_against = np.bincount(slot, np.exp(logit - highest[slot])) + np.exp(-highest)
    confidence = 1 / np.maximum.reduceat(odds_against, slots.start)
    return Consensus(slots, best_spelling - slots.spread(spellings.start), confidence)


def _first_of_the_best(weight: Floats, slot: Ints) -> Ints:
    """Return the place of each slot's winner. Slots come in order, and none is empty."""
    tied = np.flatnonzero(weight >= largest(weight, slot, int(slot[-1]) + 1)[slot] - TEXT.tie)
    return tied[starts_of_runs(slot[tied])]
