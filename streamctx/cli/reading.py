"""The flags and messages of the commands that read files of labels."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from streamctx.cli.output import print_json
from streamctx.cli.terminal import CommandError, UsageError, say
from streamctx.config.model import ModelSettings
from streamctx.core.fields import shown
from streamctx.core.progress import Progress
from streamctx.files import reading
from streamctx.files.formats.sources import File
from streamctx.files.label_file import LabelFile
from streamctx.files.layouts.columns import NAMEABLE
from streamctx.files.options import DEFAULT_CONTEXT, ReadOptions
from streamctx.files.questions import Questions
from streamctx.files.sides import SIDES

FILES_HELP = "CSV, TSV, JSON, a workbook, Parquet or a platform's export; gzipped or not; - for stdin"

_PREVIEW = 10
_AS_GIVEN = (  # flags that are fields of `ReadOptions` as they stand
    *("annotator", "wide", "header", "encoding", "date_order", "decimal", "strict"),
    *("rater_rows", "counts", "questions", "rankings", "anonymous", "keep_scores"),
    *("installation", "pair_inputs", "split_wordings"),
)


def add_reading(parser: argparse.ArgumentParser, *, gold: bool = False, dry_run: bool = True) -> None:
    """Add the flags that say how to read files. With `gold`, add `--gold-sheet` too."""
    group = parser.add_argument_group("reading the files")
    add = group.add_argument
    if dry_run:
        add("--dry-run", action="store_true", help="only show how the files are understood, and the first labels")
    for field in NAMEABLE:
        optional = "; '' for none" if field in ("context", "time", "id", "sample", "prompt", "error") else ""
        held = f"{field} side of a label about two items" if field in SIDES else field
        held = "marks of failed rows" if field == "error" else held
        add(f"--{field}-column", metavar="NAME", help=f"the column, or the path, that holds the {held}{optional}")
    add("--context", metavar="NAME", help="the context of rows that name none; {file} and {sheet} are filled in")
    add("--annotator", metavar="NAME", help="the annotator of a file that names nobody; likewise")
    add("--wide", action="store_true", help="each rater has a column, though the header does not show it")
    add("--rater-columns", metavar="A,B", help="the raters' columns of a wide table; * matches any text")
    add("--rater-rows", action="store_true", help="each row is a rater, and each column an item")
    add("--counts", action="store_true", help="each column counts the votes for a class")
    add("--questions", action="store_true", help="each file is one person's, and each column a question")
    add("--label-columns", metavar="A,B", help="which columns hold labels, in those three layouts; * matches any text")
    add("--rankings", action="store_true", help="each label lists candidates, the best first")
    add("--anonymous", action="store_true", help="each vote is by somebody else")
    add(
        "--tag-columns",
        metavar="A,B",
        help="the columns that hold items' tags: in the file of --items, if there is one",
    )
    add("--header", action=argparse.BooleanOptionalAction, help="whether a wide table's first row is its header")
    add("--sheet", action="append", metavar="NAME", help="read only this sheet of a workbook; may be repeated")
    if gold:
        add("--gold-sheet", metavar="NAME", help="the sheet that holds the gold")
    add("--missing", metavar="A,B", help="labels that mean no answer, besides blank, null and NaN")
    add("--rescale", action="append", type=_factor, metavar="NAME=X", help="multiply one annotator's scores by X")
    add("--keep-scores", action="store_true", help="take every number as a score, however unlike the others")
    add("--encoding", metavar="NAME", help="the encoding, if not UTF-8, UTF-16, UTF-32 or Windows-1252")
    add("--date-order", choices=("dmy", "mdy"), help="how to read a date such as 01/02/2026")
    add("--decimal", choices=("point", "comma"), help="how to read a number such as 1,234")
    add("--strict", action="store_true", help="fail on a bad row, rather than skip and report it")

    add = parser.add_argument_group("platforms").add_argument
    add("--installation", metavar="NAME", help="Label Studio: a name that keeps this installation apart from others")
    pairing = "Mechanical Turk: whether numbered answers are about the inputs of the same number"
    add("--pair-inputs", action=argparse.BooleanOptionalAction, help=pairing)
    add("--split-wordings", action="store_true", help="Zooniverse: each wording of a task is a question of its own")


def read_options(args: argparse.Namespace) -> ReadOptions:
    """Return the options that the flags of `add_reading` give."""
    try:
        return ReadOptions(
            columns={field: name for field in NAMEABLE if (name := getattr(args, f"{field}_column")) is not None},
            context=args.context or DEFAULT_CONTEXT,
            rater_columns=_names(args.rater_columns),
            label_columns=_names(args.label_columns),
            rescale=dict(args.rescale or ()),
            tag_columns=_names(args.tag_columns),
            sheets=args.sheet or (),
            missing=args.missing.split(",") if args.missing else (),
            **{name: getattr(args, name) for name in _AS_GIVEN},
        )
    except ValueError as error:
        raise UsageError(str(error)) from None


def _factor(text: str) -> tuple[str, float]:
    name, _, factor = text.rpartition("=")
    with suppress(ValueError):
        if name:
            return name.strip(), float(factor)
    raise argparse.ArgumentTypeError(f"must be an annotator and a factor, such as judge=0.1, not {text!r}")


def _names(flag: str | None) -> list[str]:
    return [name.strip() for name in flag.split(",")] if flag else []


def gold_options(args: argparse.Namespace) -> ReadOptions:
    """Return the options for reading the file of `--gold`."""
    sheets = [args.gold_sheet] if args.gold_sheet else ()
    return replace(read_options(args), gold=True, sheets=sheets, sampled=getattr(args, "sampled", False))


def open_labels(files: Sequence[str | File], args: argparse.Namespace, settings: ModelSettings) -> LabelFile:
    """Read and check whole files of labels."""
    paths = [path if path == "-" else Path(path).resolve() for path in files if isinstance(path, str)]
    if len(set(paths)) < len(paths):
        raise UsageError("a file is named twice")
    options = read_options(args)
    has_tags = options.names_items_by_tags or not getattr(args, "items", None)
    return read_files(files, settings, options if has_tags else replace(options, tag_columns=()))


def open_items(
    files: Sequence[str], args: argparse.Namespace, settings: ModelSettings, labels: LabelFile | None
) -> LabelFile:
    """Read files of items. If the labels have one context, they need not name it."""
    options = replace(read_options(args), items=True)
    if labels and len(asked := labels.asked()) == 1:
        options = replace(options, context=min(asked))
    return read_files(files, settings, options)


def add_predictions(parser: argparse.ArgumentParser) -> None:
    text = "a model's probabilities for each item, as its prior; may be repeated"
    parser.add_argument("--predictions", action="append", default=[], metavar="FILE", help=text)


def open_predictions(args: argparse.Namespace, settings: ModelSettings, labels: LabelFile | None) -> list[LabelFile]:
    """Read the files of `--predictions`, if there are any. If the labels have one context, they need not name it."""
    if not args.predictions:
        return []
    if [*args.files, *args.predictions, args.gold].count("-") > 1:
        raise UsageError("only one file can come from stdin")
    options = replace(
        read_options(args), predictions=True, annotator=None, sheets=(), wide=False, rater_columns=(), header=None
    )
    options = replace(options, tag_columns=(), rescale={})
    if labels and len(labels.contexts) == 1:
        options = replace(options, context=min(labels.contexts))
    predictions = read_files(args.predictions, settings, options)
    if labels:
        predictions.compare_with(labels, settings)
        predictions.check_predictions(labels.classes_named().__getitem__)
    return [predictions]


def open_gold(args: argparse.Namespace, settings: ModelSettings, labels: LabelFile | set[str]) -> LabelFile:
    """Read the file of `--gold`, given the labels or only their contexts. It need not name a sole context."""
    if args.gold == "-" and "-" in args.files:
        raise UsageError("only one file can come from stdin")
    contexts = labels if isinstance(labels, set) else labels.contexts
    asked = labels if isinstance(labels, set) else labels.asked()
    options = replace(gold_options(args), context=min(asked)) if len(asked) == 1 else gold_options(args)
    gold = read_files([args.gold], settings, options, None if isinstance(labels, set) else labels.questions)
    if unlabelled := sorted(gold.contexts - contexts):
        if contexts and len(unlabelled) == len(gold.contexts):
            cause = f"its context {shown(unlabelled[0])} is not one of those labelled, such as {shown(min(contexts))}"
            raise CommandError(f"{gold.reports[0].name}: {cause}")
        gold.reports[0].note(f"nothing is labelled in some of its contexts, such as {shown(unlabelled[0])}")
    if not isinstance(labels, set):
        gold.compare_with(labels, settings)
    return gold


def read_files(
    files: Sequence[str | File], settings: ModelSettings, options: ReadOptions, questions: Questions | None = None
) -> LabelFile:
    """Read and check whole files, showing progress. Fails if any file has nothing usable."""
    with Progress() as line:
        read = reading.read(
            files, settings, options, questions=questions, progress=lambda share: line.show(f"reading: {share:.0%}")
        )
    with_labels = {report.file for report in read.reports if not report.is_empty}
    for report in read.reports:
        if report.file not in with_labels:
            report_reading(read)
            raise CommandError(f"{report.file}: nothing in it can be used")
    return read


def report_reading(*files: LabelFile) -> None:
    """Print how each file was understood, and what was assumed, left out and skipped."""
    for report in chain.from_iterable(file.reports for file in files):
        for line in (report.summary(), *report.lines()):
            say(line)


def print_preview(read: LabelFile) -> None:
    """Print the first labels as JSON Lines, for `--dry-run`."""
    print_json(read.preview(_PREVIEW))
