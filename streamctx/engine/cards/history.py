"""Histories: summaries of a fixed size, from which the search of `change_points` can go on without the labels.

With E_t(s) the log likelihood of skill `s` by the first `t` of `n` labels, the evidence for guessing after `t` is

    (max_s E_t(s) − E_t(0)) − (max_s E_n(s) − E_n(0))

Only the first part depends on `t`, and later labels do not change it. So a history need keep only the best `t` so far.
"""

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, get, put, totals
from streamctx.core.columns.grouping import starts_of_runs
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Table, column
from streamctx.engine.cards.change_points import ACCURACIES, TUNED, accuracies, as_counts, log_likelihoods
from streamctx.inference.protocols import Checks

_SKILLS = np.linspace(-1.5, 3, 19, dtype=np.float32)[:, None]  # half as fine as with the labels at hand, to save memory
_GUESSING = int(np.abs(_SKILLS).argmin())

# A recent label is kept as one byte: the chance that it is right, as if there were two classes. 0 stands for no label.
_STEPS = 254
_CHANCES = np.append(0.5, np.linspace(0, 1, _STEPS + 1))
_OF_BYTES = log_likelihoods(Checks(_CHANCES, np.array(2.0), np.array(np.nan)), ACCURACIES)


class Histories(Table):
    """A history for each pair, or for each annotator. A row of zeros is that of no labels."""

    def __init__(self) -> None:
        self.labels = column(np.int64)
        self.recent = column(np.uint8, TUNED.recent)  # the last labels
        self.recent_time = column(float)  # about their mean time
        self.classes = column(np.float32)  # these two are means over them too, and are as in `Checks`
        self.usual = column(np.float32)
        self.overall = column(np.float32, len(_SKILLS))  # E_n, less its maximum
        self.before = column(np.int64)  # the best t; 0 until there is one
        self.evidence = column(np.float32)  # for it
        self.former_skill = column(np.uint8)  # the place of the likeliest skill before it
        self.after = column(np.float32, len(_SKILLS))  # E_n − E_t, less its maximum
        self.since = column(np.int64)  # the time of the first label after it

    def copy_of(self, rows: Ints) -> "Histories":
        """Return some histories as a table of their own."""
        copy = Histories()
        copy.size = copy.capacity = len(rows)
        for name, values in self.columns().items():
            setattr(copy, name, get(values, rows))
        return copy

    def replace(self, rows: Ints, new: "Histories") -> None:
        for name, values in new.columns().items():
            put(getattr(self, name), rows, values)

    def clear(self, rows: Ints) -> None:
        self.load(rows, {})

    def extend(self, rows: Ints, runs: Segments, checks: Checks, times: Ints) -> None:
        """Add a run of labels, in order of time, to each of some histories.

        Labels that are older than a full history's recent ones are left out, since they would be taken for later.
        """
        is_full = self.labels[rows] >= TUNED.recent
        at = np.flatnonzero(times >= runs.spread(np.where(is_full, self.recent_time[rows], -np.inf)))
        runs, places = Segments.of_runs(runs.owner[at])
        if len(at):
            rows, checks, times = rows[places], Checks(*get(np.array(checks), at)), times[at]
            self._follow_change_point(rows, runs, checks, times)
            self._follow_recent(rows, runs, checks, times)
            self.labels[rows] += runs.count

    def _follow_change_point(self, rows: Ints, runs: Segments, checks: Checks, times: Ints) -> None:
        checks = Checks(*np.array(checks, np.float32))  # which is quicker; sums are in double precision
        each, former = log_likelihoods(checks, accuracies(checks, _SKILLS)).astype(float), get(self.overall, rows)
        earlier = each.cumsum(axis=1)
        earlier -= each  # E_t, with t the labels before each
        earlier += runs.spread(former - earlier[:, runs.start])
        added = runs.sum(each)
        overall, before = former + added, runs.spread(self.labels[rows] - runs.start) + np.arange(len(times))

        lead = np.where(before >= TUNED.min_before, _lead(earlier[_GUESSING:], 0), -np.inf)
        peaks = np.flatnonzero(lead == runs.spread(np.maximum.reduceat(lead, runs.start)))
        best = peaks[starts_of_runs(runs.owner[peaks])]
        former_lead = np.where(
            self.before[rows] > 0, self.evidence[rows] + _lead(former.astype(float), _GUESSING), -np.inf
        )
        moves = lead[best] > former_lead
        moved, to = rows[moves], best[moves]
        self.before[moved], self.since[moved] = before[to], times[to]
        self.former_skill[moved] = earlier[:, to].argmax(axis=0)

        after = np.where(moves, overall - earlier[:, best], get(self.after, rows) + added)
        put(self.after, rows, after - after.max(axis=0))
        put(self.overall, rows, overall - overall.max(axis=0))
        evidence = np.maximum(lead[best], former_lead) - _lead(overall, _GUESSING)
        self.evidence[rows] = np.where(self.before[rows] > 0, evidence, 0)

    def _follow_recent(self, rows: Ints, runs: Segments, checks: Checks, times: Ints) -> None:
        last = runs.start + runs.count - 1
        age, new = runs.spread(last) - np.arange(len(times)), np.minimum(runs.count, TUNED.recent)
        at = np.flatnonzero(age < TUNED.recent)
        owner, chance = runs.owner[at], checks.chance[at]
        of_two = chance / (chance + (1 - chance) / (checks.classes[at] - 1))
        former_place = np.minimum(np.arange(TUNED.recent)[:, None] + new, TUNED.recent - 1)
        recent = self.recent[former_place, rows]
        recent[TUNED.recent - 1 - age[at], owner] = 1 + (of_two * _STEPS).round()
        put(self.recent, rows, recent)

        share = new / np.minimum(self.labels[rows] + new, TUNED.recent)
        from_last = times[at] - times[last][owner]  # so that the mean of equal times is exact
        time, classes, usual = (
            totals(np.array([from_last, checks.classes[at], checks.usual[at]]), owner, len(rows)) / new
        )
        for means, mean in ((self.recent_time, times[last] + time), (self.classes, classes), (self.usual, usual)):
            means[rows] += share * (mean - means[rows])

    def findings(self) -> Floats:
        """Return the recent right and wrong answers, 1 for a change point, and its time: (4, histories)."""
        found, rows = np.zeros((4, self.size)), np.flatnonzero(self.labels[: self.size])
        cells = get(self.recent, rows).astype(np.intp) * len(rows) + np.arange(len(rows))
        counts = np.bincount(cells.ravel(), minlength=len(_CHANCES) * len(rows)).reshape(len(_CHANCES), -1)
        found[:2, rows] = as_counts(_OF_BYTES @ counts)
        is_likely = (self.evidence >= TUNED.evidence) & (self.labels - self.before >= TUNED.min_after)
        for row in np.flatnonzero(is_likely).tolist():
            if self._has_dropped(row):
                found[2:, row] = 1, self.since[row]
        return found

    def _has_dropped(self, row: int) -> bool:
        """Tell whether skill fell far at the best change point, and has not recovered."""
        usual = Checks(np.array(np.nan), self.classes[[row]].astype(float), self.usual[[row]].astype(float))
        accuracy = accuracies(usual, _SKILLS)
        lead = accuracy[:, 0] - 1 / usual.classes
        chance = _CHANCES[self.recent[-(self.labels[row] - self.before[row]) :, row]]
        recent = log_likelihoods(Checks(chance, np.array(2.0), usual.usual), accuracy).sum(axis=1)
        former, since, now = lead[[self.former_skill[row], self.after[:, row].argmax(), recent.argmax()]]
        return bool(since < TUNED.lead_after * former and now < TUNED.lead_now * former)


def _lead(log_likelihood: Floats, guessing: int) -> Floats:
    """Return by how much the likeliest skill beats guessing, which is at a given place."""
    lead: Floats = log_likelihood.max(axis=0) - log_likelihood[guessing]
    return lead
