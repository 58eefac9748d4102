"""`streamctx simulate`: a crowd with known truth, written to files or fed to a daemon."""

import argparse
import csv
import gzip
import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TextIO, get_args

import msgspec

from streamctx.cli import options
from streamctx.cli.connection import add_connection, connect, report_sending
from streamctx.cli.output import check_output, extension
from streamctx.cli.terminal import UsageError
from streamctx.core.label_types import LABEL_TYPES, LabelType
from streamctx.core.messages import Label
from streamctx.core.values import as_sent
from streamctx.simulation import Assignments, Crowd, Design

_BATCH = 500
_BATCH_NUMBERS = 40_000  # keeps a batch of long vectors within one Kafka record
_WRITE_BATCH = 50_000
_TICK = 0.1
_DESIGN = {
    "labels": "how many labels",
    "labels_per_item": "how many annotators label each item",
    "contexts": "how many contexts",
    "annotators": "how many annotators",
    "classes": "how many classes, or levels",
    "dimensions": "the length of a vector",
    "candidates": "how many candidates a context has, if they are compared",
    "soft": "the share of annotators who give probabilities",
    "models": "how many classifiers predict every item",
    "spammers": "the share of annotators who answer at random",
    "inverters": "the share who give the wrong answer when they know the right one",
    "skew": "how unequal their activity is; 0 for equal",
    "seed": "the same seed gives the same crowd",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    formats = ".jsonl, .csv or .tsv; JSON Lines on stdout by default"
    parser.add_argument("--output", "-o", type=Path, metavar="FILE", help=formats)
    parser.add_argument("--truth", type=Path, metavar="FILE", help="also write the true labels, as gold")
    parser.add_argument("--rate", type=options.positive, metavar="N", help="labels a second; unlimited by default")
    crowd = parser.add_argument_group("crowd")
    crowd.add_argument("--type", choices=get_args(LabelType), default=Design.type, help="the kind of label")
    for name, text in _DESIGN.items():
        default = getattr(Design, name)
        flag, metavar = "--" + name.replace("_", "-"), "N" if isinstance(default, int) else "X"
        crowd.add_argument(flag, type=type(default), default=default, metavar=metavar, help=f"{text} ({default})")
    add_connection(parser)


def main(args: argparse.Namespace) -> None:
    """Write the crowd's labels, or send them. Only a flag names a daemon, so that none is fed by accident."""
    feeding = args.url or options.flags_from(args).get("bootstrap_servers")
    if feeding and args.output:
        raise UsageError("give --output or a daemon to feed, not both")
    check_output(args.output, args.config, parquet=False)
    check_output(args.truth, args.config, args.output, parquet=False)
    try:
        crowd = Crowd(Design(type=args.type, **{name: getattr(args, name) for name in _DESIGN}))
    except ValueError as error:
        raise UsageError(str(error)) from None
    if args.truth:
        gold = [
            {"context": context, "item": item, "label": as_sent(label)}
            for (context, item), label in crowd.gold().items()
        ]
        _write(args.truth, ("context", "item", "label"), [gold])
    if feeding:
        numbers = crowd.design.classes if crowd.design.soft or crowd.design.models else crowd.truth[0].size
        with connect(args) as connection:
            receipt = connection.send_all(_batches(crowd, args.rate, max(1, min(_BATCH, _BATCH_NUMBERS // numbers))))
        report_sending(receipt, connection.name)
    else:
        subject = ("prompt", "left", "right") if LABEL_TYPES[crowd.design.type].has_sides else ("item",)
        header = ("context", *subject, "annotator", "label", *["op"] * bool(crowd.design.models))
        _write(args.output, header, map(msgspec.to_builtins, _batches(crowd, args.rate, _WRITE_BATCH)))


def _batches(crowd: Crowd, rate: int | None, most: int) -> Iterator[list[Label]]:
    """Yield the predictions, and then the labels."""
    predictions = crowd.predictions()
    yield from (predictions[start : start + most] for start in range(0, len(predictions), most))
    yield from map(crowd.messages, paced(crowd.assignments, rate, most))


def paced(rows: Assignments, rate: int | None, most: int) -> Iterator[Assignments]:
    """Yield batches of at most `most` labels, no faster than `rate` labels a second."""
    due = time.monotonic()
    for batch in rows.batches(min(most, max(1, round(rate * _TICK))) if rate else most):
        if rate:
            # After a stall, carry on at the rate; do not make up for more than a second of it.
            due = max(due + len(batch) / rate, time.monotonic() - 1)
            time.sleep(max(0.0, due - time.monotonic()))
        yield batch


def _write(path: Path | None, header: Sequence[str], pages: Iterable[list[dict[str, object]]]) -> None:
    """Write each page as it comes, so that a file that is written at a `--rate` can be followed."""
    suffix = extension(path)
    with _open(path) as file:
        table = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",", lineterminator="\n")
        if tabular := suffix in (".csv", ".tsv"):
            table.writerow(header)
        for page in pages:
            if tabular:
                table.writerows([_cell(row.get(name)) for name in header] for row in page)
            else:
                file.write(msgspec.json.Encoder().encode_lines(page).decode())
            file.flush()


def _cell(value: object) -> object:
    return json.dumps(value) if isinstance(value, dict | list) else value


def _open(path: Path | None) -> AbstractContextManager[TextIO]:
    if path is None or str(path) == "-":
        return nullcontext(sys.stdout)
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "wt", encoding="utf-8", newline="")
    return path.open("w", encoding="utf-8", newline="")
