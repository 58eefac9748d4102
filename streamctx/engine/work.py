"""Count the work that each annotator did in a period."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

import msgspec

from streamctx.config.model import ModelSettings
from streamctx.core.events import Events, event_times
from streamctx.core.people import Work
from streamctx.core.values import Tag, Value, class_key, tag_of
from streamctx.engine.core import Engine
from streamctx.engine.label_issues import class_of
from streamctx.engine.state.listing import Listing

_COUNTS = ("labels", "skips", "tests", "tests_passed")


class WorkDone(msgspec.Struct):
    """What one instance knows of an annotator's work in one context."""

    annotator: str
    context: str
    counts: dict[str, int]
    failed: list[str]  # the items of the tests that were not passed, if the context is an option


def work_done(engine: Engine, context: str | None, period: range) -> Callable[[], list[WorkDone]]:
    """Copy the labels in memory. Return a function that counts them and the cold ones, and needs no lock."""
    labels, settings = engine.labels, engine.settings
    of_labels = Listing(context=context, excluded=True)
    of_gold = replace(of_labels, op="gold")
    hot, hot_gold = ([rows.events for _, rows in each.hot_pieces(labels)] for each in (of_labels, of_gold))
    cold_pieces = of_labels.cold_pieces(labels, engine.archive)

    def count() -> list[WorkDone]:
        counter = _Counter(settings, period)
        counter.add(hot, hot_gold)
        for stored, nodes, rows in cold_pieces:
            counter.add([rows.events], [of_gold.cold_rows(labels, stored, nodes).events])
        return [WorkDone(*key, dict(counts), counter.failed[key]) for key, counts in counter.counts.items()]

    return count


class _Counter:
    def __init__(self, settings: ModelSettings, period: range) -> None:
        self.counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)  # by annotator and context
        self.failed: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self._settings, self._period = settings, period
        self._class_key = cache(self._class_key_of)

    def _class_key_of(self, context: str, value: Value) -> str | None:
        name = class_of(self._settings.for_context(context), value)
        return name and class_key(name)

    def add(self, pieces: Iterable[Events], gold: list[Events]) -> None:
        """Count each piece's labels. All that an item has are in one, and it counts once for an annotator."""
        known = Events.concat(gold)
        answers = dict(
            zip(zip(known.context.tolist(), known.item.tolist(), strict=True), known.label.tolist(), strict=True)
        )
        for piece in pieces:
            time = event_times(piece.time)
            is_work = piece.label.mask(lambda value: tag_of(value) != Tag.PREDICTION)
            events = piece.take(is_work & (time >= self._period.start) & (time < self._period.stop))
            given: defaultdict[tuple[str, str, str], list[Value]] = defaultdict(list)
            columns = events.annotator, events.context, events.item, events.label
            for annotator, context, item, value in zip(*(column.tolist() for column in columns), strict=True):
                given[annotator, context, item] += [] if value is None else [value]
            for (annotator, context, item), values in given.items():
                self.counts[annotator, context]["labels" if values else "skips"] += 1
                if values and (context, item) in answers:
                    self._add_test((annotator, context), item, values, answers[context, item])

    def _add_test(self, key: tuple[str, str], item: str, values: list[Value], answer: Value) -> None:
        context = key[1]
        right = self._class_key(context, answer)
        is_passed = right is not None and all(self._class_key(context, value) == right for value in values)
        self.counts[key].update(tests=1, tests_passed=is_passed)
        if not is_passed and self._settings.question_of(context):
            self.failed[key].append(item)


def combined(parts: Iterable[WorkDone], settings: ModelSettings) -> list[Work]:
    """Add up each annotator's work, by name. A question counts once, and its test is passed if every option is."""
    by_question: defaultdict[tuple[str, str], list[WorkDone]] = defaultdict(list)
    for part in parts:
        by_question[part.annotator, settings.question_of(part.context) or part.context].append(part)
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (annotator, _), options in by_question.items():
        counts = {name: max(part.counts.get(name, 0) for part in options) for name in _COUNTS}
        if failed := {item for part in options for item in part.failed}:
            counts["tests_passed"] = max(counts["tests"] - len(failed), 0)
        totals[annotator].update(counts)
    return [Work(annotator=annotator, **counts) for annotator, counts in sorted(totals.items())]
