"""`streamctx audit`: draw items at random, for an expert to answer."""

import argparse
from pathlib import Path

from streamctx.cli.options import identifier, positive
from streamctx.cli.output import check_output, extension, write
from streamctx.cli.project import add_project, chosen_context, open_project
from streamctx.cli.terminal import CommandError, say
from streamctx.files.report import count
from streamctx.files.writers.results import encode_audit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--limit", type=positive, default=100, metavar="N", help="how many items; 100 by default")
    together = "draw together the items that share a value of this tag"
    parser.add_argument("--pair-by", type=identifier, metavar="TAG", help=together)
    formats = "a new .csv, .tsv, .jsonl or .json file; JSON Lines on stdout by default"
    parser.add_argument("--output", "-o", type=Path, metavar="FILE", help=formats)
    add_project(parser)


def main(args: argparse.Namespace) -> None:
    check_output(args.output, parquet=False)
    if args.output and args.output.is_file():
        raise CommandError(f"{args.output} exists, and may hold an expert's answers; name a new file")
    with open_project(args) as project:
        items = project.audit(chosen_context(args, project), limit=args.limit, pair_by=args.pair_by)
    if not items:
        raise CommandError("there is nothing to audit: no item of that context has labels and no gold")
    write(encode_audit(items, extension(args.output)), args.output)
    say(f"drew {count(len(items), 'item')}; fill in every `label`, and pass the file as --gold with --sampled")
