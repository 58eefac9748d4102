"""`streamctx evaluate`: score posteriors against gold, beside majority vote."""

import argparse
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamctx import labeltypes
from streamctx.cli import reading
from streamctx.cli.fitting import fit
from streamctx.cli.options import add_model, settings_from
from streamctx.cli.output import check_output
from streamctx.cli.terminal import CommandError, UsageError, say
from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.atomic import replacing
from streamctx.core.events import Events, Kind
from streamctx.core.label_types import LABEL_TYPES, LabelType
from streamctx.core.messages import Posterior
from streamctx.core.values import Value
from streamctx.evaluation import Evaluation, evaluate, given_labels, metrics_of, tables
from streamctx.files.formats.sources import File, load
from streamctx.files.label_file import LabelFile
from streamctx.files.posteriors import read_posteriors
from streamctx.files.report import count
from streamctx.labeltypes.base.metrics import Key

_IMAGES = (".png", ".svg", ".pdf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="posteriors; or labels, to aggregate without the gold")
    parser.add_argument("--gold", required=True, metavar="FILE", help="the right answers, with item and label columns")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw a reliability plot: .png, .svg or .pdf")
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    reading.add_predictions(parser)
    add_model(parser)
    reading.add_reading(parser, gold=True)


def main(args: argparse.Namespace) -> None:
    settings = settings_from(args, ModelSettings)
    if args.plot:
        _check_plot(args.plot)
    files, posteriors = _open(args)
    labels = given = None
    if posteriors is None:
        labels = reading.open_labels(files, args, settings)
        inputs = [*reading.open_predictions(args, settings, labels), labels]
        reading.report_reading(*inputs)
        implied = {context: ContextSettings(type=name) for context, name in labels.questions.types.items()}
        of_labels = msgspec.structs.replace(settings, contexts=implied | settings.contexts)
        gold = reading.open_gold(args, _gold_settings_for_labels(of_labels), labels)
    elif args.predictions:
        raise UsageError("--predictions goes with labels, and this file holds posteriors")
    else:
        say(f"{args.files[0]}: {count(len(posteriors), 'posterior')}")
        for posterior in posteriors:
            posterior.type = posterior.type or settings.for_context(posterior.context).label_type
        contexts = {posterior.context for posterior in posteriors}
        gold = reading.open_gold(args, _gold_settings_for_posteriors(posteriors), contexts)
    reading.report_reading(gold)
    if args.dry_run:
        reading.print_preview(labels or gold)
        return
    if labels is not None:
        engine = fit(inputs, settings)
        posteriors = engine.posteriors.page(limit=engine.stats.counts().items)[0]
        given = given_labels(engine)

    evaluation = evaluate(posteriors or [], _answers(gold), given)
    if evaluation.n_missing:
        say(f"not scored: {count(evaluation.n_missing, 'gold item')} with no matching posterior")
    if evaluation.n_pinned:
        say(f"not scored: {count(evaluation.n_pinned, 'item')} whose gold the model was given")
    if not evaluation.scores:
        raise CommandError("there is nothing to score")
    print(_as_json(evaluation) if args.json else tables(evaluation))
    if args.plot:
        _plot(evaluation, args.plot)


def _open(args: argparse.Namespace) -> tuple[list[str | File], list[Posterior] | None]:
    """Return the files and, if there is one and it holds posteriors, those."""
    if len(args.files) > 1:
        return args.files, None
    file = load(args.files[0], reading.read_options(args))
    return [file], read_posteriors(file)


def _gold_type(label_type: LabelType) -> LabelType:
    return metrics_of(LABEL_TYPES[label_type].folder).gold_type(label_type)


def _gold_settings_for_posteriors(posteriors: list[Posterior]) -> ModelSettings:
    """Return settings under which each context's gold is read to suit the type of its posteriors."""
    types = {posterior.context: _gold_type(str(posterior.type)) for posterior in posteriors}
    usual = max(set(types.values()), key=list(types.values()).count, default=None)
    others = {context: ContextSettings(type=kind) for context, kind in types.items() if kind != usual}
    return ModelSettings(type=usual, contexts=others)


def _gold_settings_for_labels(settings: ModelSettings) -> ModelSettings:
    """Return the labels' settings with the types as which gold is read. Classes stay, since they check the gold."""

    def fields(own: ContextSettings) -> dict[str, Any]:
        return msgspec.structs.asdict(own) | ({} if own.has_classes else {"type": _gold_type(own.label_type)})

    contexts = {pattern: ContextSettings(**fields(own)) for pattern, own in settings.contexts.items()}
    changed: dict[str, Any] = fields(settings) | {"contexts": contexts}
    return ModelSettings(**changed)


def _answers(gold: LabelFile) -> dict[Key, Value]:
    events = Events.concat(gold.events())
    events = events.take(events.kind == Kind.GOLD)
    events = events.take(np.lexsort((events.order, events.time)))
    keys = zip(events.context.tolist(), events.item.tolist(), strict=True)
    latest = dict(zip(keys, events.label.tolist(), strict=True))
    return {key: label for key, label in latest.items() if label is not None}


def _check_plot(path: Path) -> None:
    if path.suffix.lower() not in _IMAGES:
        raise UsageError(f"--plot takes a file ending in {', '.join(_IMAGES)}")
    check_output(path, parquet=False)
    if find_spec("matplotlib") is None:
        raise CommandError("--plot needs matplotlib: install it, or streamctx's `plot` extra")


def _plot(evaluation: Evaluation, path: Path) -> None:
    folder = next((folder for folder in evaluation.scores if metrics_of(folder).can_plot), None)
    if folder is None:
        raise CommandError("--plot is for items that have classes, and there are none")
    with replacing(path) as file:
        metrics_of(folder).plot(evaluation.scores[folder], file, path.suffix.lower()[1:])


def _as_json(evaluation: Evaluation) -> str:
    scores = {folder: evaluation.scores.get(folder, {}) for folder in labeltypes.FOLDERS}
    return msgspec.json.encode(scores | {"n_missing": evaluation.n_missing, "n_pinned": evaluation.n_pinned}).decode()
