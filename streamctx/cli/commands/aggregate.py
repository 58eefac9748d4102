"""`streamctx aggregate`: files of labels to converged posteriors."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from streamctx.cli.options import add_model, positive, settings_from
from streamctx.cli.output import add_output, check_class_columns, check_output, write_cards, write_posteriors
from streamctx.cli.progress import Progress
from streamctx.cli.reading import (
    FILES_HELP,
    add_predictions,
    add_reading,
    open_gold,
    open_labels,
    open_predictions,
    print_preview,
    report_reading,
)
from streamctx.cli.terminal import CommandError, say
from streamctx.config.model import ModelSettings
from streamctx.core.events import Events
from streamctx.core.messages import Posterior
from streamctx.engine import Engine
from streamctx.engine.state.stats import Collapse
from streamctx.files.label_file import LabelFile
from streamctx.files.report import count
from streamctx.ingest.options import spread

_BULK = 250_000
_PAGE = 5000
_MOST_WARNINGS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("files", nargs="+", metavar="FILE", help=FILES_HELP)
    add_output(parser)
    parser.add_argument("--annotators", type=Path, metavar="FILE", help="write the annotators' scorecards here too")
    parser.add_argument("--gold", metavar="FILE", help="known answers, with item and label columns")
    add_predictions(parser)
    parser.add_argument("--stream", type=positive, metavar="N", help="feed N labels a sweep, as the daemon would")
    add_model(parser)
    add_reading(parser, gold=True)


def main(args: argparse.Namespace) -> None:
    """Read, fit and write."""
    settings = settings_from(args, ModelSettings)
    check_output(args.output, *args.files, *args.predictions, args.gold, args.config)
    check_output(args.annotators, *args.files, *args.predictions, args.gold, args.config, args.output)
    check_class_columns(args)
    labels = open_labels(args.files, args, settings)
    gold = [open_gold(args, settings, labels)] if args.gold else []
    predictions = open_predictions(args, settings, labels)
    inputs = [*gold, *predictions, labels]
    for file in inputs:
        report_reading(file)
    if args.dry_run:
        print_preview(labels)
        return
    engine = fit(inputs, settings, args.stream)
    stats = engine.stats.counts()
    if not stats.items:
        raise CommandError("there is nothing to aggregate: every label is blank, excluded or taken back")
    with Progress() as progress:
        if args.annotators:
            write_cards([engine.cards.annotators(detail=True)], args.annotators)
        write_posteriors(
            pages(engine, progress if args.output else None), args.output, class_columns=args.class_columns
        )

    counts = (
        (stats.labels, "label"),
        (stats.items, "item"),
        (stats.annotators, "annotator"),
        (stats.contexts, "context"),
    )
    summary = [count(*pair) for pair in counts]
    if stats.predictions:
        summary.append(count(stats.predictions, "prediction"))
    if stats.skips:
        summary.append(count(stats.skips, "blank answer"))
    if stats.ignored:
        summary.append(f"{stats.ignored:,} ignored for not having their context's vector length or classes")
    given = sum(file.n_labels for file in (*predictions, labels))
    if (replaced := given - stats.labels - stats.predictions - stats.skips - stats.ignored) > 0:
        summary.append(f"{replaced:,} replaced by a later label or taken back")
    say(", ".join(summary))
    _warn_of_collapses(engine.stats.collapses())
    _warn_of_components(engine)


def _ranked_contexts(engine: Engine) -> list[str]:
    settings = engine.fit.settings
    contexts = engine.contexts.in_use() if settings.may_have_sides else []
    return [context for context in contexts if settings.for_context(context).has_sides]


def _warn_of_components(engine: Engine) -> None:
    cards = (card for context in _ranked_contexts(engine) for card in engine.cards.contexts(context))
    for card in islice((card for card in cards if (card.n_components or 0) > 1), _MOST_WARNINGS):
        say(
            f"warning: context {card.context!r}: the comparisons do not connect all candidates; they fall into "
            f"{card.n_components:,} sets, and scores from different sets cannot be compared"
        )


def _warn_of_collapses(collapses: list[Collapse]) -> None:
    for collapse in collapses[:_MOST_WARNINGS]:
        say(
            f"warning: context {collapse.context!r}: {collapse.item_share:.1%} of the results are {collapse.label!r}, "
            f"but only {collapse.vote_share:.1%} of the labels are; check some by hand, or compare with --model vote"
        )
    if len(collapses) > _MOST_WARNINGS:
        say(f"warning: the same goes for {count(len(collapses) - _MOST_WARNINGS, 'other context')}")


def fit(inputs: list[LabelFile], settings: ModelSettings, stream: int | None = None) -> Engine:
    """Return a converged engine that holds the files' events."""
    engine = Engine(settings)
    batches: Iterable[Events] = (
        spread(events, file.questions.settings)[0] for file in inputs for events in file.events()
    )
    with Progress() as progress:
        batches = _counted(batches, sum(file.n_events for file in inputs), progress)
        if stream:
            for batch in _resized(batches, stream):
                engine.apply(batch)
                engine.sweep()
        else:
            engine.apply_all(_joined(batches))
        engine.converge(lambda residual: progress.show(f"converging: {residual:.2g}, to reach {settings.tolerance:g}"))
    return engine


def _counted(batches: Iterable[Events], total: int, progress: Progress) -> Iterator[Events]:
    done = 0
    for batch in batches:
        yield batch
        done += len(batch)
        progress.show(f"adding labels: {done:,} of {total:,}")


def _joined(batches: Iterable[Events]) -> Iterator[Events]:
    held: list[Events] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= _BULK:
            yield Events.concat(held)
            held = []
    if held:
        yield Events.concat(held)


def _resized(batches: Iterable[Events], size: int) -> Iterator[Events]:
    rest = Events.empty()
    for batch in batches:
        rest = Events.concat([rest, batch])
        whole = len(rest) - len(rest) % size
        for start in range(0, whole, size):
            yield rest.take(slice(start, start + size))
        rest = rest.take(slice(whole, None)) if whole else rest
    if len(rest):
        yield rest


def pages(engine: Engine, progress: Progress | None = None) -> Iterator[list[Posterior]]:
    """Yield all of an engine's posteriors: first those of candidates, the best of each context first."""
    ranked = _ranked_contexts(engine)
    for context in ranked:
        yield engine.posteriors.ranking(context, limit=sys.maxsize // 2)[0]
    shown = set(ranked)
    cursor: int | None = 0
    done = 0
    while cursor is not None:
        page, cursor = engine.posteriors.page(cursor=cursor, limit=_PAGE)
        yield [posterior for posterior in page if posterior.context not in shown] if shown else page
        done += len(page)
        if progress:
            progress.show(f"writing: {done:,} posteriors")
