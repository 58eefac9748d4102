"""`streamctx report`: one HTML page that says what may be concluded from a project."""

import argparse
from pathlib import Path

from streamctx.cli import options
from streamctx.cli.output import check_output, write
from streamctx.cli.project import add_contrast, add_project, contrast_from, labelled_contexts, open_project
from streamctx.cli.report.findings import findings_of
from streamctx.cli.report.page import page
from streamctx.cli.terminal import CommandError, UsageError, say
from streamctx.core.fields import listed, shown

_MOST_CONTEXTS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    default = Path("report.html")
    parser.add_argument("--output", "-o", type=Path, default=default, metavar="FILE", help=f"{default} by default")
    add_contrast(parser, required=False)
    add_project(parser)


def main(args: argparse.Namespace) -> None:
    wants_difference = any((args.a, args.b, args.label, args.pair_by))
    if wants_difference and not (args.by and args.a and args.b):
        raise UsageError("a difference needs all of --by, --a and --b")
    contrast = contrast_from(args) if wants_difference else None
    check_output(args.output, *args.files, args.items, args.gold, args.config)
    with open_project(args) as project:
        cards = labelled_contexts(project)
        if args.context:
            name, names = options.identifier(args.context), [card.context for card in cards]
            if not (cards := [card for card in cards if card.context == name]):
                raise CommandError(f"there are no labels in the context {shown(name)}, but in {listed(names, 5)}")
        largest = sorted(cards, key=lambda card: -card.n_labels)[:_MOST_CONTEXTS]
        findings = [findings_of(project, card, args.by, contrast) for card in largest]
    if args.by and all(each.refusal for each in findings):
        raise CommandError(str(findings[0].refusal))
    write([page(findings, len(cards)).encode()], args.output)
    say(f"wrote {args.output}")
