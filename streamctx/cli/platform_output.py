"""`--format`: write posteriors of marks as another program reads them."""

import argparse
from collections.abc import Iterable
from itertools import takewhile

import msgspec

from streamctx.cli.output import extension, write
from streamctx.cli.terminal import CommandError, UsageError, say
from streamctx.core.messages import Label, Posterior
from streamctx.files.platforms import coco_writer
from streamctx.files.platforms.label_studio import writer as label_studio_writer
from streamctx.files.report import count

_WRITERS = {"coco": coco_writer, "label-studio": label_studio_writer}
_UNDESCRIBED = Label()


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=_WRITERS, help="write the consensus of marks as JSON for this program")


def check_format(args: argparse.Namespace) -> None:
    """Refuse `--format` beside an output that is named for another format."""
    if args.format and extension(args.output) not in ("", ".json"):
        raise UsageError(f"--format {args.format} writes JSON; give an --output that ends in .json")


def write_in_format(args: argparse.Namespace, posteriors: Iterable[Posterior], exported: Iterable[Label]) -> None:
    """Write the posteriors that the format can hold. `exported` has the project's messages, in sending order."""
    writer = _WRITERS[args.format]
    before_answers = takewhile(lambda message: message.op not in ("gold", "label", "predict"), exported)
    described = {(message.context, message.item): message for message in before_answers if message.op == "item"}
    posteriors = list(posteriors)
    fitting = [posterior for posterior in posteriors if posterior.type in writer.TYPES]
    if not fitting:
        raise CommandError(f"--format {args.format} is for {' or '.join(writer.TYPES)}, and there are none")
    document = writer.document((each, described.get((each.context, each.item), _UNDESCRIBED)) for each in fitting)
    write([msgspec.json.encode(document), b"\n"], args.output)
    if len(fitting) < len(posteriors):
        say(f"left out {count(len(posteriors) - len(fitting), 'posterior')} of other label types")
