"""The flags and messages of the commands that read a file of labels."""

import argparse
from dataclasses import replace

from streamctx.cli.console import CommandError, UsageError, say
from streamctx.cli.progress import Progress
from streamctx.config.model import ModelSettings
from streamctx.files import reading
from streamctx.files.columns import NAMEABLE
from streamctx.files.errors import FileError
from streamctx.files.options import ReadOptions
from streamctx.files.reading import LabelFile
from streamctx.files.text import Source
from streamctx.ingest.fields import shown

FILE_HELP = "CSV, TSV, JSON Lines, a JSON array or a platform's export; gzipped or not; - for stdin"


def add_reading(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say how to read a file."""
    group = parser.add_argument_group("reading the file")
    for field in NAMEABLE:
        optional = "; '' for none" if field in ("context", "time", "id") else ""
        group.add_argument(f"--{field}-column", metavar="NAME", help=f"the column that holds the {field}{optional}")
    group.add_argument("--context", metavar="NAME", help="the context of rows that name none, in place of `default`")
    group.add_argument("--missing", metavar="A,B", help="labels that mean no answer, besides blank, null and NaN")
    group.add_argument("--encoding", metavar="NAME", help="the encoding, if not UTF-8, UTF-16 or Windows-1252")
    group.add_argument("--date-order", choices=("dmy", "mdy"), help="how to read a date such as 01/02/2026")
    group.add_argument("--decimal", choices=("point", "comma"), help="how to read a number such as 1,234")
    group.add_argument("--strict", action="store_true", help="fail on a bad row, rather than skip and report it")


def read_options(args: argparse.Namespace) -> ReadOptions:
    """Return what the flags of `add_reading` say."""
    columns = {field: name for field in NAMEABLE if (name := getattr(args, f"{field}_column")) is not None}
    return ReadOptions(
        columns=columns,
        context=args.context or "default",
        encoding=args.encoding,
        date_order=args.date_order,
        decimal=args.decimal,
        missing=args.missing.split(",") if args.missing else (),
        strict=args.strict,
    )


def open_labels(path: str | Source, args: argparse.Namespace, settings: ModelSettings) -> LabelFile:
    """Read and check a whole file of labels."""
    return _read(path, settings, read_options(args))


def open_gold(args: argparse.Namespace, settings: ModelSettings, contexts: set[str]) -> LabelFile:
    """Read the file of `--gold`, for labels in `contexts`. If there is just one, the file need not name it."""
    if args.gold == args.file == "-":
        raise UsageError("only one file can come from stdin")
    options = replace(read_options(args), gold=True)
    gold = _read(args.gold, settings, replace(options, context=min(contexts)) if len(contexts) == 1 else options)
    if strangers := sorted(gold.contexts - contexts):
        if contexts and len(strangers) == len(gold.contexts):
            cause = f"its context {shown(strangers[0])} is not one of those labelled, such as {shown(min(contexts))}"
            raise CommandError(f"{gold.report.name}: {cause}")
        gold.report.note(f"nothing is labelled in some of its contexts, such as {shown(strangers[0])}")
    return gold


def _read(path: str | Source, settings: ModelSettings, options: ReadOptions) -> LabelFile:
    with Progress() as progress:
        try:
            return reading.read(path, settings, options, progress=lambda share: progress.show(f"reading: {share:.0%}"))
        except FileError as error:
            raise CommandError(str(error)) from None


def report_reading(file: LabelFile) -> None:
    """Say what was assumed, left out and skipped."""
    for line in file.report.lines():
        say(line)
