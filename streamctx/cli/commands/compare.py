"""`streamctx compare`: the difference between two systems, and a verdict that can fail a CI job."""

import argparse

from streamctx.cli.output import print_json
from streamctx.cli.project import add_contrast, add_project, chosen_context, contrast_from, open_project
from streamctx.cli.terminal import CommandError, printable
from streamctx.core.fields import shown


class _Worse(CommandError):
    exit_code = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_contrast(parser, required=True)
    fails = "exit with 3 if the verdict is that b is worse, and with 1 if no audit allows a verdict"
    parser.add_argument("--fail-if-worse", action="store_true", help=fails)
    parser.add_argument("--lower-is-better", action="store_true", help="as for a rate of errors")
    parser.add_argument("--json", action="store_true", help="print the difference as JSON")
    add_project(parser)


def main(args: argparse.Namespace) -> None:
    contrast = contrast_from(args, lower_is_better=args.lower_is_better)
    with open_project(args) as project:
        difference = project.difference_of(chosen_context(args, project), contrast)
    if args.json:
        print_json([difference], indent=2)
    else:
        print(printable("\n".join([difference.conclusion, *difference.advice])), flush=True)
    if args.fail_if_worse and difference.anytime is None:
        raise CommandError("the audit is too small to tell whether the second system is worse")
    if args.fail_if_worse and contrast.outcome(difference.verdict) == "worse":
        raise _Worse(f"{shown(contrast.b)} is worse than {shown(contrast.a)}")
