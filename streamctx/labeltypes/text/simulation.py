"""A crowd that writes down sentences."""

from itertools import product

import numpy as np

from streamctx.core.columns.arrays import Array
from streamctx.core.events import Column
from streamctx.core.values import Value
from streamctx.labeltypes.base.design import Role
from streamctx.labeltypes.base.simulation import Asked, Indices, Task

_VOCABULARY = ["".join(letters) for letters in product("bdklmst", "aeiou", "lnrv", "aio")]
_SHORTEST, _LONGEST = 6, 16  # words of a sentence
_NO_WORD = -1


class Transcriptions(Task):
    """The truth has shape (items, places), with a word's number in every other place at most, so one can be put in."""

    def draw_truth(self, rng: np.random.Generator) -> Indices:
        """Draw sentences of made-up words."""
        places, lengths = np.arange(2 * _LONGEST), rng.integers(_SHORTEST, _LONGEST + 1, (self.design.items, 1))
        words = rng.integers(len(_VOCABULARY), size=(self.design.items, len(places)))
        return np.where((places % 2 == 0) & (places < 2 * lengths), words, _NO_WORD)

    def answers(self, asked: Asked) -> Indices:
        """Mishear, drop and add words. A spammer makes them all up, and an inverter writes them backward."""
        item, annotator, role = asked.item[:, None], asked.annotator[:, None], asked.role[:, None]
        streams = 4 + 2 * np.arange(self.truth.shape[1])
        truth = np.where(role == Role.INVERTER, self.truth[asked.item, ::-1], self.truth[asked.item])
        error_rate = np.where(role == Role.SPAMMER, 1, 0.5 / (1 + np.exp(asked.skill[:, None])))
        slip = self.noise.uniform(item, annotator, streams) / error_rate  # below 1 for a mistake
        other = (self.noise.uniform(item, annotator, streams + 1) * len(_VOCABULARY)).astype(np.int64)
        is_word, is_first = truth != _NO_WORD, streams == streams[0]
        is_made_up = np.where(is_word, slip < 0.75, slip < 0.05) | (is_first & (slip < 1))
        return np.select([is_made_up, slip < 1], [other, _NO_WORD], truth)

    def as_labels(self, answers: Array) -> Column[Value]:
        """Write sentences, with a capital and a full stop."""
        words = ([_VOCABULARY[word] for word in row if word != _NO_WORD] for row in answers.tolist())
        return Column.of([f"{' '.join(sentence).capitalize()}." for sentence in words])


SIMULATION = {"text": Transcriptions}
