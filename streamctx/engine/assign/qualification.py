"""Decide where an annotator gets real work, where only tests, and where nothing."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamctx.config.model import ContextSettings
from streamctx.core.columns.arrays import Floats, Ints
from streamctx.engine.cards import verdicts
from streamctx.engine.cards.scorecards import Scorecards, Subjects
from streamctx.engine.fit.fit import Fit
from streamctx.inference.estimates import share_estimates
from streamctx.inference.tally import Tally


@dataclass(frozen=True)
class _Constants:
    """Both are set by judgement."""

    least_tests: int = 5  # to fail on, unless `qualifying_gold` is lower. Higher: the unlucky fail less, the bad later.
    least_share: float = 0.5  # of the tests, where skips leave no more. Higher: more who skip are left with no work.


_TUNED = _Constants()


class Trial(NamedTuple):
    """A context, or a question's options, in which an annotator may be kept to tests."""

    contexts: Ints
    wanted: int  # the tests that are to be answered first
    answered: int
    is_flagged: bool
    has_failed: bool

    def tests_owed(self, n_gold: int, n_unseen: int) -> float | None:
        """Return how many more tests they get in place of work, given the gold; or `None` if they get work."""
        needed = min(self.wanted, n_gold)
        if self.answered < needed and (n_unseen or self.answered < _TUNED.least_share * needed):
            return needed - self.answered
        if self.has_failed:
            return 0
        return np.inf if self.is_flagged else None


def trials(fit: Fit, scorecards: Scorecards, annotator: str, contexts: Ints) -> list[Trial]:
    """Return a trial for each of some contexts in which an annotator has yet to qualify, has failed or is flagged."""
    graph, number = fit.graph, np.array([fit.annotator_number(annotator)])
    is_known = annotator in graph.annotators.names.number
    pairs = graph.pairs.of_annotator.members(number[: int(is_known)])
    pairs = pairs[np.isin(graph.pairs.context.take(pairs), contexts)]
    is_suspect = is_known and _is_flagged(scorecards.tallies.overall(number)[:, 0])
    tallies = dict(zip(graph.pairs.context.take(pairs).tolist(), scorecards.tallies.of_pairs(pairs).T, strict=True))
    asks = fit.map_settings(lambda own: bool(own.qualifying_gold), contexts).astype(bool)
    may_be_flagged = scorecards.may_be_flagged(Subjects(number.repeat(len(pairs)), pairs))
    has_met_gold = [tally[Tally.GOLD_SCORED] > 0 for tally in tallies.values()]
    watched = graph.pairs.context.take(pairs)[np.logical_or(may_be_flagged, has_met_gold)]
    by_question = defaultdict(list)
    for context in contexts[asks | is_suspect | np.isin(contexts, watched)].tolist():
        name = graph.contexts.names.names[context]
        by_question[fit.settings.question_of(name) or name].append(context)
    found = []
    for question, own in by_question.items():
        of_options = np.array([tallies.get(context, np.zeros(len(Tally))) for context in own])
        trial = _trial(fit.settings.for_context(question), np.array(own), of_options)
        if trial.answered < trial.wanted or trial.has_failed or trial.is_flagged or is_suspect:
            found.append(trial._replace(is_flagged=trial.is_flagged or is_suspect))
    return found


def _trial(settings: ContextSettings, contexts: Ints, tallies: Floats) -> Trial:
    """Judge an annotator by their tally in each context. A question's options are judged together."""
    total, answered = tallies.sum(axis=0), round(tallies[:, Tally.ON_GOLD].max())
    wanted, has_failed = settings.qualifying_gold or 0, False
    if (
        settings.min_gold_accuracy
        and total[Tally.GOLD_SCORED]
        and answered >= min(wanted or np.inf, _TUNED.least_tests)
    ):
        [accuracy] = share_estimates(total[[Tally.GOLD_RIGHT]], total[[Tally.GOLD_SCORED]])
        has_failed = accuracy.high < settings.min_gold_accuracy
    return Trial(contexts, wanted, answered, _is_flagged(total), has_failed)


def _is_flagged(tally: Floats) -> bool:
    flags = verdicts.flags(tally)
    return bool(flags["spam"] or flags["inverted"])
