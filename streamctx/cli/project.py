"""Open a project, from files or in a daemon, for the commands that draw conclusions from it."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

from streamctx.api.client import DaemonError
from streamctx.cli import options, reading
from streamctx.cli.connection import OverHttp
from streamctx.cli.fitting import fit
from streamctx.cli.terminal import CommandError, UsageError
from streamctx.config.differences import Contrast
from streamctx.config.model import ModelSettings
from streamctx.config.service import Settings
from streamctx.core.fields import listed
from streamctx.core.messages import AnnotatorCard, AuditItem, ContextCard, Difference, Posterior, RatesByTag
from streamctx.engine import Engine
from streamctx.engine.errors import QueryError
from streamctx.engine.publish.questions import with_question_cards

Project: TypeAlias = "InFiles | OverHttp"


class InFiles:
    """Answers as a daemon would, from an engine that has converged on some files."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def contexts(self) -> list[ContextCard]:
        return with_question_cards(self._engine.cards.contexts(), self._engine.settings)

    def annotators(self, *, context: str) -> list[AnnotatorCard]:
        return self._engine.cards.annotators(context=context)

    def ranking(self, context: str) -> list[Posterior]:
        return self._engine.posteriors.ranking(context, limit=sys.maxsize // 2)[0]

    def audit(self, context: str, *, limit: int, pair_by: str | None) -> list[AuditItem]:
        return self._engine.assigner.audit(context, limit, pair_by)

    def rates_by_tag(self, context: str, by: str) -> RatesByTag:
        return self._engine.by_tag.rates(context, by)()

    def difference_of(self, context: str, contrast: Contrast) -> Difference:
        return self._engine.by_tag.difference(context, contrast)()


def add_project(parser: argparse.ArgumentParser) -> None:
    """Add the files, the flags for reading and fitting them, and those that name a daemon instead."""
    parser.add_argument("files", nargs="*", metavar="FILE", help=f"labels: {reading.FILES_HELP}. With none, a daemon's")
    parser.add_argument("--items", metavar="FILE", help="the items, with any text, url and tags")
    parser.add_argument("--gold", metavar="FILE", help="known answers, with item and label columns")
    parser.add_argument("--sampled", action="store_true", help="the gold is an audit: its items were drawn at random")
    add = options.add_settings(parser, "daemon", ("token",))
    add("--url", help="A daemon's HTTP address. Without it or files, the `listen` setting.")
    options.add_model(parser)
    reading.add_reading(parser, gold=True, dry_run=False)


def add_contrast(parser: argparse.ArgumentParser, *, required: bool) -> None:
    """Add the flags that say which difference is wanted."""
    add, name = parser.add_argument_group("the difference").add_argument, options.identifier
    add("--by", type=name, required=required, metavar="TAG", help="the tag that tells the systems apart")
    add("--a", type=name, required=required, metavar="VALUE", help="its value for the first system, the baseline")
    add("--b", type=name, required=required, metavar="VALUE", help="and for the second")
    add("--label", type=name, metavar="CLASS", help="the class whose rate is compared; without it, the mean is")
    add("--pair-by", type=name, metavar="TAG", help="a tag that the items of both share, such as their prompt")


def contrast_from(args: argparse.Namespace, *, lower_is_better: bool = False) -> Contrast:
    try:
        names = {name: getattr(args, name) for name in ("by", "a", "b", "label", "pair_by")}
        return Contrast(**names, lower_is_better=lower_is_better)
    except ValueError as error:
        raise UsageError(str(error)) from None


@contextmanager
def open_project(args: argparse.Namespace) -> Iterator[Project]:
    """Yield the project that the flags name. A query that it refuses fails the command."""
    of_files = [args.items, args.gold, args.tag_columns, *options.flags_from(args).keys() - {"token"}]
    if args.url and args.files:
        raise UsageError("give files or --url, not both")
    if not args.files and any(of_files):
        raise UsageError("these flags are for reading files; name the files of labels, or `streamctx send` them first")
    if args.sampled and not args.gold:
        raise UsageError("--sampled needs --gold")
    try:
        yield _fitted(args) if args.files else OverHttp(args.url, options.settings_from(args, Settings))
    except (DaemonError, QueryError) as error:
        raise CommandError(str(error)) from None


def _fitted(args: argparse.Namespace) -> InFiles:
    settings = options.settings_from(args, ModelSettings, without=["token"])
    labels = reading.open_labels(args.files, args, settings)
    items = [reading.open_items([args.items], args, settings, labels)] if args.items else []
    gold = [reading.open_gold(args, settings, labels)] if args.gold else []
    if gold and not args.sampled:
        gold[0].reports[0].note("this gold is no audit; if its items were drawn at random, pass --sampled")
    reading.report_reading(*items, *gold, labels)
    return InFiles(fit([*items, *gold, labels], settings))


def labelled_contexts(project: Project) -> list[ContextCard]:
    """Return the cards of the contexts that have labels. Fails if there are none."""
    if not (cards := [card for card in project.contexts() if card.n_labels or card.n_predictions]):
        raise CommandError("no context has a label yet")
    return cards


def chosen_context(args: argparse.Namespace, project: Project) -> str:
    """Return the context of `--context`, or else the only one that has labels."""
    if args.context:
        return options.identifier(args.context)
    if len(names := [card.context for card in labelled_contexts(project)]) > 1:
        raise UsageError(f"there are several contexts ({listed(names, 5)}); choose one with --context")
    return names[0]
