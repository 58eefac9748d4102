"""`streamctx aggregate`: files of labels to converged posteriors."""

import argparse
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from streamctx.cli import reading
from streamctx.cli.fitting import fit
from streamctx.cli.options import add_model, positive, settings_from
from streamctx.cli.output import add_output, check_class_columns, check_output, extension, write
from streamctx.cli.platform_output import add_format, check_format, write_in_format
from streamctx.cli.terminal import CommandError, UsageError, say
from streamctx.config.model import ModelSettings
from streamctx.core.progress import Progress
from streamctx.engine import Engine
from streamctx.engine.publish.questions import with_question_cards
from streamctx.engine.state.listing import export
from streamctx.files.report import count
from streamctx.files.sides import SideColumns, side_columns
from streamctx.files.writers.results import PosteriorPage, encode_cards, encode_contexts, encode_posteriors

_PAGE = 5000
_MOST_WARNINGS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help=reading.FILES_HELP)
    add_output(parser)
    add_format(parser)
    parser.add_argument("--items", metavar="FILE", help="the items' texts, urls and tags, for --format")
    parser.add_argument("--annotators", type=Path, metavar="FILE", help="write the annotators' scorecards here too")
    parser.add_argument(
        "--contexts", type=Path, metavar="FILE", dest="context_cards", help="and the contexts' cards, with rates, here"
    )
    parser.add_argument("--gold", metavar="FILE", help="known answers, with item and label columns")
    parser.add_argument("--sampled", action="store_true", help="the gold is for items that were drawn at random")
    reading.add_predictions(parser)
    parser.add_argument("--stream", type=positive, metavar="N", help="feed N labels a sweep, as the daemon would")
    add_model(parser)
    reading.add_reading(parser, gold=True)


def main(args: argparse.Namespace) -> None:
    settings = settings_from(args, ModelSettings)
    if args.sampled and not args.gold:
        raise UsageError("--sampled needs --gold")
    outputs = args.output, args.annotators, args.context_cards
    for place, path in enumerate(outputs):
        check_output(path, *args.files, *args.predictions, args.gold, args.items, args.config, *outputs[:place])
    check_class_columns(args)
    check_format(args)
    labels = reading.open_labels(args.files, args, settings)
    gold = [reading.open_gold(args, settings, labels)] if args.gold else []
    predictions = reading.open_predictions(args, settings, labels)
    items = [reading.open_items([args.items], args, settings, labels)] if args.items else []
    inputs = [*items, *gold, *predictions, labels]
    reading.report_reading(*inputs)
    if args.dry_run:
        reading.print_preview(labels)
        return
    engine = fit(inputs, settings, args.stream)
    if not engine.stats.counts().items:
        raise CommandError("there is nothing to aggregate: every label is blank, excluded or taken back")
    if args.annotators:
        write(encode_cards([engine.cards.annotators(detail=True)], extension(args.annotators)), args.annotators)
    if args.context_cards:
        cards = with_question_cards(engine.cards.contexts(), engine.settings)
        write(encode_contexts(cards, extension(args.context_cards)), args.context_cards)
    _write_posteriors(engine, args)
    _print_summary(engine, sum(file.n_labels for file in (*predictions, labels)))


def _write_posteriors(engine: Engine, args: argparse.Namespace) -> None:
    if args.format:
        write_in_format(args, engine.posteriors.page(limit=engine.stats.counts().items)[0], export(engine.labels, None))
        return
    with Progress() as progress:
        posteriors = _pages(engine, progress if args.output else None)
        write(encode_posteriors(posteriors, extension(args.output), class_columns=args.class_columns), args.output)


def _pages(engine: Engine, progress: Progress | None) -> Iterator[PosteriorPage]:
    """Yield all of an engine's posteriors. Those of ranked contexts come first, each context's in order of score."""
    ranked = [context for context, columns in _sided_contexts(engine).items() if columns.is_ranked]
    for context in ranked:
        yield engine.posteriors.ranking(context, limit=sys.maxsize // 2)[0]
    for number, page in enumerate(engine.posteriors.columns(_PAGE, without=ranked)):
        if progress:
            progress.show(f"writing: {number * _PAGE:,} posteriors")
        yield page


def _print_summary(engine: Engine, n_read: int) -> None:
    """Print what became of the `n_read` labels and predictions that an engine was given, and any warnings."""
    stats = engine.stats.counts()
    always = {"label": stats.labels, "item": stats.items, "annotator": stats.annotators, "context": stats.contexts}
    if_any = {"prediction": stats.predictions, "blank answer": stats.skips}
    counts = [count(number, noun) for noun, number in (always | if_any).items() if number or noun in always]
    if stats.ignored:
        counts.append(f"{stats.ignored:,} ignored for not having their context's vector length or classes")
    if (replaced := n_read - stats.labels - stats.predictions - stats.skips - stats.ignored) > 0:
        counts.append(f"{replaced:,} replaced by a later label or taken back")
    say(", ".join(counts))
    _warn_of_collapses(engine)
    warnings = (
        f"warning: context {context!r}: {warning}"
        for context, columns in _sided_contexts(engine).items()
        for warning in filter(None, map(columns.warning, engine.cards.contexts(context)))
    )
    for line in islice(warnings, _MOST_WARNINGS):
        say(line)


def _sided_contexts(engine: Engine) -> dict[str, SideColumns]:
    """Return the contexts in use whose label type has sides, each with that type's `COLUMNS`."""
    contexts = engine.contexts.in_use() if engine.settings.may_have_sides else []
    return {name: columns for name in contexts if (columns := side_columns(engine.settings.for_context(name)))}


def _warn_of_collapses(engine: Engine) -> None:
    collapses = engine.stats.collapses()
    for collapse in collapses[:_MOST_WARNINGS]:
        say(
            f"warning: context {collapse.context!r}: {collapse.item_share:.1%} of the results are {collapse.label!r}, "
            f"but only {collapse.vote_share:.1%} of the labels are; check some by hand, or compare with --model vote"
        )
    if len(collapses) > _MOST_WARNINGS:
        say(f"warning: the same goes for {count(len(collapses) - _MOST_WARNINGS, 'other context')}")
