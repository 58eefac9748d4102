"""Score the consensus of spans and boxes, its confidence and the annotators' cards against gold."""

import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases import Case, DataError
from benchmarks.fitting import fit, published
from streamctx.config.model import ModelSettings
from streamctx.core.events import Events
from streamctx.core.messages import Label
from streamctx.core.values import as_sent, from_marks
from streamctx.engine import Engine
from streamctx.evaluation import given_labels
from streamctx.files import reading
from streamctx.files.errors import FileError
from streamctx.files.options import ReadOptions
from streamctx.ingest.decode import Decoder
from streamctx.labeltypes.marks.bank import GEOMETRIES
from streamctx.labeltypes.marks.codec import Marks, read_marks
from streamctx.labeltypes.marks.metrics import are_right, majority, mark_scores

LEAST_GOLD_MARKS = 50
"""That an annotator's items must have, for their card to be checked."""


def load_cases(data: Path) -> Iterator[Case]:
    """Yield the cases under `more/spans` and `more/boxes`. Raises `DataError` if one cannot be read."""
    for label_type in GEOMETRIES:
        for directory in sorted((data / "more" / label_type).glob("*/")):
            try:
                labels = _events(directory / "labels.jsonl", label_type, gold=False)
                gold = _events(directory / "gold.jsonl", label_type, gold=True)
            except (OSError, FileError) as error:
                raise DataError(str(error)) from None
            keys = zip(gold.context.tolist(), gold.item.tolist(), strict=True)
            yield Case(directory.name, labels, dict(zip(keys, gold.label.tolist(), strict=True)), label_type)


def _events(path: Path, label_type: str, *, gold: bool) -> Events:
    return Events.concat(reading.read(str(path), ModelSettings(type=label_type), ReadOptions(gold=gold)).events())


def thinned(case: Case, labels: int, seed: int) -> Case:
    """Return a case with at most this many of each item's labels, drawn at random."""
    rows = defaultdict(list)
    for row, key in enumerate(case.keys.tolist()):
        rows[key].append(row)
    draw = random.Random(seed).sample
    kept = sorted(row for own in rows.values() for row in draw(own, min(labels, len(own))))
    return replace(case, labels=case.labels.take(np.array(kept)))


def _truths(case: Case) -> list[Marks]:
    return [read_marks(truth, case.type) for truth in case.gold.values()]


def _as_marks(case: Case, marks: Any) -> Marks:
    return read_marks(from_marks(marks), case.type)


def f1(case: Case, engine: Engine) -> float:
    posteriors = published(engine)
    return mark_scores([_as_marks(case, posteriors[key].label) for key in case.gold], _truths(case)).f1


def vote_f1(case: Case, engine: Engine, *, keeps_ties: bool) -> float:
    """Score the majority over our own candidates, with a mean box and the commonest range and class."""
    labels = given_labels(engine)
    votes = [majority(labels[key], case.type, keeps_ties=keeps_ties) for key in case.gold]
    return mark_scores(votes, _truths(case)).f1


def confidence_and_rightness(case: Case, engine: Engine) -> list[tuple[float, bool]]:
    """Return the confidence of each kept mark, and whether it matches gold."""
    posteriors = published(engine)
    found: list[tuple[float, bool]] = []
    for key, truth in zip(case.gold, _truths(case), strict=True):
        sent: Any = posteriors[key].label
        marks = [_as_marks(case, [mark])[0] for mark in sent]
        found += zip((mark["confidence"] for mark in sent), are_right(marks, truth), strict=True)
    return found


class CardCheck(NamedTuple):
    """How the cards of a case's busier annotators compare with their precision and recall against gold."""

    annotators: int
    precision_correlation: float
    recall_correlation: float
    precision_covered: float
    recall_covered: float


def check_cards(case: Case, engine: Engine) -> CardCheck:
    """A mark counts as found if it falls into one candidate with a mark of gold, as it does for a card."""
    with_gold = fit(replace(case, labels=Events.concat([_on_gold_items(case), _gold_events(case)])))
    true = {(card.context, card.annotator): card for card in with_gold.cards.annotators(detail=True)}
    n_marks: defaultdict[tuple[str | None, str], int] = defaultdict(int)
    for key, annotator in zip(case.keys.tolist(), case.labels.annotator.tolist(), strict=True):
        n_marks[key[0], annotator] += len(read_marks(case.gold.get(key, ()), case.type))
    cards = engine.cards.annotators(detail=True)
    pairs = [(c, true[c.context, c.annotator]) for c in cards if n_marks[c.context, c.annotator] >= LEAST_GOLD_MARKS]
    correlations, covered = [], []
    for name in ("precision", "recall"):
        both = [(getattr(card, name), getattr(gold, name)) for card, gold in pairs]
        estimates = [(own, gold.mean) for own, gold in both if own and gold]
        means = np.array([(own.mean, gold) for own, gold in estimates])
        correlations.append(float(np.corrcoef(means.T)[0, 1]) if len(means) > 2 else np.nan)
        covered.append(fmean(own.low <= gold <= own.high for own, gold in estimates) if estimates else np.nan)
    return CardCheck(len(pairs), *correlations, *covered)


def _on_gold_items(case: Case) -> Events:
    return case.labels.take(case.keys.mask(case.gold.__contains__))


def _gold_events(case: Case) -> Events:
    decoder = Decoder(case.settings())
    gold = [Label(op="gold", context=c, item=item, label=as_sent(truth)) for (c, item), truth in case.gold.items()]
    decoder.add_messages(gold, source="gold", received=0, offset=0)
    return decoder.take()[0]
