"""`streamctx evaluate`: score posteriors against gold, beside majority vote."""

import argparse
from collections import defaultdict
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamctx.cli.commands.aggregate import fit, pages
from streamctx.cli.options import add_model, settings_from
from streamctx.cli.output import check_output
from streamctx.cli.reading import (
    add_predictions,
    add_reading,
    open_gold,
    open_labels,
    open_predictions,
    print_preview,
    read_options,
    report_reading,
)
from streamctx.cli.terminal import CommandError, UsageError, say
from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.atomic import replacing
from streamctx.core.label_types import LabelType
from streamctx.core.messages import Posterior
from streamctx.core.values import Value
from streamctx.engine import Engine
from streamctx.evaluation.rankings import win_rates
from streamctx.evaluation.scores import Evaluation, Key, evaluate, is_text
from streamctx.files.errors import FileError
from streamctx.files.formats.sources import File, load
from streamctx.files.label_file import LabelFile
from streamctx.files.posteriors import read_posteriors
from streamctx.files.report import count

_IMAGES = (".png", ".svg", ".pdf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("files", nargs="+", metavar="FILE", help="posteriors; or labels, to aggregate without the gold")
    parser.add_argument("--gold", required=True, metavar="FILE", help="the right answers, with item and label columns")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw a reliability plot: .png, .svg or .pdf")
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    add_predictions(parser)
    add_model(parser)
    add_reading(parser, gold=True)


def main(args: argparse.Namespace) -> None:
    """Print the scores."""
    settings = settings_from(args, ModelSettings)
    if args.plot:
        _check_plot(args.plot)
    files, posteriors = _open(args)
    labels = means = texts = None
    if posteriors is None:
        labels = open_labels(files, args, settings)
        inputs = [*open_predictions(args, settings, labels), labels]
        for file in inputs:
            report_reading(file)
        gold = open_gold(args, _with_any_scores(settings), labels)
    elif args.predictions:
        raise UsageError("--predictions goes with labels, and this file holds posteriors")
    else:
        say(f"{args.files[0]}: {count(len(posteriors), 'posterior')}")
        gold = open_gold(args, _types_of(posteriors), {posterior.context for posterior in posteriors})
    report_reading(gold)
    if args.dry_run:
        print_preview(labels or gold)
        return
    if labels is not None:
        engine = fit(inputs, settings)
        posteriors = list(chain.from_iterable(pages(engine)))
        means, texts = _means(engine, posteriors), _texts(engine, posteriors)

    compared = {context for context in gold.contexts if settings.for_context(context).has_sides}
    evaluation = evaluate(posteriors or [], _answers(gold), means, compared, texts)
    if evaluation.n_missing:
        say(f"not scored: {count(evaluation.n_missing, 'gold item')} with no matching posterior")
    if evaluation.n_pinned:
        say(f"not scored: {count(evaluation.n_pinned, 'item')} whose gold the model was given")
    if not (evaluation.categorical or evaluation.real or evaluation.pairwise or evaluation.text):
        raise CommandError("there is nothing to score")
    print(msgspec.json.encode(evaluation).decode() if args.json else "\n\n".join(_tables(evaluation)))
    if args.plot:
        _plot(evaluation, args.plot)


def _open(args: argparse.Namespace) -> tuple[list[str | File], list[Posterior] | None]:
    """Return the files and, if there is one and it holds posteriors, those."""
    if len(args.files) > 1:
        return args.files, None
    try:
        file = load(args.files[0], read_options(args))
        return [file], read_posteriors(file)
    except FileError as error:
        raise CommandError(str(error)) from None


def _types_of(posteriors: list[Posterior]) -> ModelSettings:
    """Return settings under which gold is read as the same type as its posterior."""
    types = {posterior.context: _type_of(posterior) for posterior in posteriors}
    usual = max(set(types.values()), key=list(types.values()).count, default=None)
    others = {context: ContextSettings(type=kind) for context, kind in types.items() if kind != usual}
    return ModelSettings(type=usual, contexts=others)


def _with_any_scores(settings: ModelSettings) -> ModelSettings:
    """Return settings under which the gold of candidates is a number on any scale, since only its order is used."""

    def fields(own: ContextSettings) -> dict[str, Any]:
        return msgspec.structs.asdict(own) | ({"type": "scalar"} if own.has_sides else {})

    contexts = {pattern: ContextSettings(**fields(own)) for pattern, own in settings.contexts.items()}
    changed: dict[str, Any] = fields(settings) | {"contexts": contexts}
    return ModelSettings(**changed)


def _answers(gold: LabelFile) -> dict[Key, Value]:
    versions = chain.from_iterable(
        zip(
            batch.time.tolist(),
            batch.order.tolist(),
            *(c.tolist() for c in (batch.context, batch.item, batch.label)),
            strict=True,
        )
        for batch in gold.events()
    )
    latest = {(context, item): label for _, _, context, item, label in sorted(versions, key=lambda row: row[:2])}
    return {key: label for key, label in latest.items() if label is not None}


def _means(engine: Engine, posteriors: list[Posterior]) -> dict[Key, list[float]]:
    real_items = {(p.context, p.item) for p in posteriors if not isinstance(p.label, str)}
    labels = defaultdict(list)
    standing = engine.standing() if real_items else []
    for context, item, _, label in standing:
        if (context, item) in real_items:
            labels[context, item].append(np.atleast_1d(label))
    means = {key: np.mean(numbers, axis=0).tolist() for key, numbers in labels.items()}
    return means | {key: [rate] for key, rate in win_rates(standing).items()}


def _texts(engine: Engine, posteriors: list[Posterior]) -> dict[Key, list[str]]:
    texts: dict[Key, list[str]] = {(p.context, p.item): [] for p in posteriors if is_text(p)}
    for context, item, _, label in engine.standing() if texts else ():
        if (context, item) in texts:
            texts[context, item].append(str(label))
    return texts


def _type_of(posterior: Posterior) -> LabelType:
    if isinstance(posterior.label, str):
        return "text" if is_text(posterior) else "categorical"
    return "vector" if isinstance(posterior.label, list) else "scalar"


def _tables(evaluation: Evaluation) -> list[str]:
    """Return a table for each kind of score."""
    has_ratings = any(scores.mae is not None for scores in evaluation.categorical.values())
    tables = {
        ("accuracy", "log loss", "ECE", "MAE" * has_ratings): [
            _row(name, f"{c.n_items}", f"{c.accuracy:.4f}", f"{c.log_loss:.4f}", f"{c.ece:.4f}", _optional(c.mae))
            for name, c in evaluation.categorical.items()
        ],
        ("RMSE", "MAE", "in 90%"): [
            _row(name, f"{r.n_items}", f"{r.rmse:.5g}", f"{r.mae:.5g}", _optional(r.coverage))
            for name, r in evaluation.real.items()
        ],
        ("tau",): [_row(name, f"{p.n_items}", f"{p.kendall_tau:.4f}") for name, p in evaluation.pairwise.items()],
        ("WER", "exact"): [
            _row(name, f"{t.n_items}", f"{t.wer:.4f}", f"{t.exact:.4f}") for name, t in evaluation.text.items()
        ],
    }
    return ["\n".join([_row("method", "items", *header), *rows]) for header, rows in tables.items() if rows]


def _optional(score: float | None) -> str:
    return "" if score is None else f"{score:.4f}"


def _row(name: str, *cells: str) -> str:
    return f"{name:<14}{''.join(f'{cell:>11}' for cell in cells)}".rstrip()


def _check_plot(path: Path) -> None:
    if path.suffix.lower() not in _IMAGES:
        raise UsageError(f"--plot takes a file ending in {', '.join(_IMAGES)}")
    check_output(path, parquet=False)
    if find_spec("matplotlib") is None:
        raise CommandError("--plot needs matplotlib: install it, or streamctx's `plot` extra")


def _plot(evaluation: Evaluation, path: Path) -> None:
    from streamctx.evaluation.plot import plot_reliability

    if not evaluation.categorical:
        raise CommandError("--plot is for categorical items, and there are none")
    with replacing(path) as file:
        plot_reliability(evaluation.categorical, file, path.suffix.lower()[1:])
