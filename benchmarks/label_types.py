"""Score ratings, soft labels, predictions, comparisons and text on public data sets, beside their peers."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple, TypeAlias

from benchmarks.accuracy.categorical import STREAM
from benchmarks.cases import Case, DataError, load_group, read_rows
from benchmarks.fitting import Posteriors, fit, published, score
from benchmarks.report import Report, directory, parser_for, run
from streamctx.evaluation import evaluate
from streamctx.labeltypes.pairwise.metrics import rank_scores
from streamctx.labeltypes.text.metrics import text_scores

Scores: TypeAlias = dict[str, float]
"""By metric."""

_METRICS = {"accuracy": "accuracy", "log_loss": "log loss", "mae": "error", "kendall_tau": "tau", "wer": "WER"}
_HIGHER_IS_BETTER = ("accuracy", "kendall_tau")
_NOT_PEERS = ("prototype", "as-categorical")  # earlier models of this project's own
_LEAST_LOSS = 0.0005  # less would not show in a table


def _of_classes(case: Case, posteriors: Posteriors) -> Scores:
    scores = score(case, posteriors)
    return {"accuracy": scores.accuracy, "log_loss": scores.log_loss}


def _of_ratings(case: Case, posteriors: Posteriors) -> Scores:
    scores = evaluate(posteriors.values(), case.gold).scores["categorical"]["streamctx"]
    return {"accuracy": scores.accuracy, "log_loss": scores.log_loss, "mae": scores.mae or 0.0}


def _of_candidates(case: Case, posteriors: Posteriors) -> Scores:
    """A candidate that was never compared gets its context's median score."""
    scores = {key: float(str(posteriors[key].label)) for key in case.gold if key in posteriors}
    by_context = defaultdict(list)
    for (context, _), value in scores.items():
        by_context[context].append(value)
    scores |= {key: median(by_context[key[0]] or [0.0]) for key in case.gold if key not in scores}
    return {"kendall_tau": rank_scores(scores, {key: float(str(gold)) for key, gold in case.gold.items()}).kendall_tau}


def _of_texts(case: Case, posteriors: Posteriors) -> Scores:
    texts = [str(posteriors[key].label) for key in case.gold]
    return {"wer": text_scores(texts, list(map(str, case.gold.values()))).wer}


GROUPS: dict[str, Callable[[Case, Posteriors], Scores]] = {
    "ordinal": _of_ratings,
    "soft": _of_classes,
    "prior": _of_classes,
    "pairwise": _of_candidates,
    "text": _of_texts,
}


class Result(NamedTuple):
    """All scores on one case."""

    name: str
    ours: Scores
    streamed: Scores
    peers: dict[str, Scores]


def _recorded_peers(path: Path, group: str, case: str) -> dict[str, Scores]:
    peers: dict[str, Scores] = defaultdict(dict)
    for row in read_rows(path, "group", "case", "method", "metric", "value") if path.exists() else ():
        if (row["group"], row["case"]) == (group, case) and row["method"] not in _NOT_PEERS:
            try:
                peers[row["method"]][row["metric"]] = float(row["value"])
            except (TypeError, ValueError):
                raise DataError(f"{path}: a score of {row['method']} on {case} is not a number") from None
    return peers


def _results(data: Path, group: str) -> Iterator[Result]:
    for case in load_group(data / group):
        ours, streamed = (GROUPS[group](case, published(fit(case, stream=stream))) for stream in (None, STREAM))
        yield Result(case.name, ours, streamed, _recorded_peers(data / "peers.csv", group, case.name))


def _mean(results: list[Result]) -> Result:
    """Average the cases, for the peers that were run on all of them."""

    def mean(cases: list[Scores]) -> Scores:
        return {name: fmean(scores[name] for scores in cases) for name in cases[0] if all(name in s for s in cases)}

    methods = [method for method in results[0].peers if all(method in result.peers for result in results)]
    return Result(
        "**mean**",
        mean([result.ours for result in results]),
        mean([result.streamed for result in results]),
        {method: mean([result.peers[method] for result in results]) for method in methods},
    )


def _show_group(report: Report, group: str, results: list[Result]) -> None:
    mean = _mean(results)

    def cell(scores: Scores) -> str:
        return ", ".join(f"{scores[metric]:.3f}" if metric in scores else "none" for metric in mean.ours)

    rows = [
        [result.name, cell(result.ours), cell(result.streamed), *(cell(result.peers[name]) for name in mean.peers)]
        for result in (*results, mean)
    ]
    report.table(f"types-{group}", ["Case", "streamctx", "As a stream", *mean.peers], rows)


def _losses(group: str, result: Result) -> Iterator[Sequence[object]]:
    """Yield the best peer by each metric, where it beats us."""
    for metric, ours in result.ours.items():
        sign = 1 if metric in _HIGHER_IS_BETTER else -1
        leads = {name: sign * (scores[metric] - ours) for name, scores in result.peers.items() if metric in scores}
        if leads and leads[best := max(leads, key=leads.__getitem__)] >= _LEAST_LOSS:
            yield f"{group}/{result.name}", _METRICS[metric], ours, best, result.peers[best][metric]


def measure(args: argparse.Namespace, report: Report) -> None:
    """Make a table for each group that has cases, and one of the losses."""
    data, losses = args.data / "types", []
    groups = [group for group in args.group or GROUPS if any((data / group).glob("*/"))]
    if not groups:
        raise DataError(f"{data} has no case under {', '.join(args.group or GROUPS)}; see benchmarks/README.md")
    for group in groups:
        results = list(_results(data, group))
        _show_group(report, group, results)
        losses += [row for result in results for row in _losses(group, result)]
    if not args.group:
        report.table("types-losses", ["Case", "Score", "streamctx", "Best peer", "Its score"], losses)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parser_for("label_types", __doc__)
    parser.add_argument("--data", type=directory, required=True, metavar="DIR", help="see benchmarks/README.md")
    parser.add_argument("--group", choices=GROUPS, action="append", help="a group to score; all by default")
    run(parser, argv, measure)


if __name__ == "__main__":
    main()
