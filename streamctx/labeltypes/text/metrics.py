"""How close texts are to their gold, word by word. Case and punctuation do not count."""

from collections.abc import Sequence
from statistics import fmean

import msgspec
from rapidfuzz.distance import Levenshtein

from streamctx.labeltypes.base.metrics import OURS, Case, GivenLabels, Metrics
from streamctx.labeltypes.text.words import word_keys


class TextScores(msgspec.Struct):
    """`wer` is the word error rate, as a mean over items; `exact` is the share of items with no wrong word."""

    n_items: int
    wer: float
    exact: float


def _words(text: str) -> list[str]:
    return [key for key in word_keys(text) if any(map(str.isalnum, key))]


def text_scores(texts: Sequence[str], truths: Sequence[str]) -> TextScores:
    """Score each text against its gold.

    >>> text_scores(["The cat sat down.", "a dog"], ["the cat sat down", "the dog"])
    TextScores(n_items=2, wer=0.25, exact=0.5)
    """
    as_words = zip(map(_words, texts), map(_words, truths), strict=True)
    rates = [Levenshtein.distance(words, truth) / max(len(truth), 1) for words, truth in as_words]
    return TextScores(len(rates), fmean(rates), fmean(rate == 0 for rate in rates))


def medoid(texts: Sequence[str]) -> str:
    """Return the text that is closest to the others.

    >>> medoid(["a b x", "a b c", "a y c"])
    'a b c'
    """
    words = list(map(_words, texts))
    distances = [sum(Levenshtein.distance(one, other) for other in words) for one in words]
    return texts[distances.index(min(distances))]


class TextMetrics(Metrics[TextScores]):
    """The baseline is the medoid of an item's texts."""

    columns = (("wer", "WER", ".4f"), ("exact", "exact", ".4f"))

    def score(self, cases: Sequence[Case], labels: GivenLabels | None) -> dict[str, TextScores]:
        truths = [str(case.truth) for case in cases]
        scores = {OURS: text_scores([str(case.posterior.label) for case in cases], truths)}
        if labels is not None:
            scores["medoid"] = text_scores([medoid(labels[case.key]) for case in cases], truths)
        return scores


METRICS = TextMetrics()
