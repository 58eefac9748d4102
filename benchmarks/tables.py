"""Time a table with many raters' columns, and measure `label_issues` beside cleanlab."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from string import ascii_lowercase
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.cases import read_rows
from benchmarks.report import Report, directory, parser_for, run
from streamctx import Estimator
from streamctx.cli.options import positive

_SHAPES = ((5, 0.2), (200, 0.2), (2000, 0.01), (10_000, 0.002))  # items, and the share of cells that are filled
_FIRST = (100, 500, 1000)


def _seconds(path: Path, *flags: str) -> float:
    began = time.perf_counter()
    command = [sys.executable, "-m", "streamctx", "aggregate", str(path), *flags]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def _wide_row(n_raters: int, n_items: int, filled: float, runs: int) -> list[object]:
    rng = np.random.default_rng(0)
    raters = ["W" + "".join(rng.choice(list(ascii_lowercase), 8)) for _ in range(n_raters)]
    answers = rng.choice(["yes", "no"], (n_items, n_raters), p=[0.7, 0.3])
    wide = pd.DataFrame(answers, pd.Index([f"s{n}" for n in range(n_items)], name="item"), raters)
    wide = wide.where(rng.random(wide.shape) < filled)
    long = wide.melt(var_name="annotator", value_name="label", ignore_index=False).dropna()
    with TemporaryDirectory() as name:
        paths = Path(name, "wide.csv"), Path(name, "long.csv")
        wide.to_csv(paths[0])
        long.to_csv(paths[1])
        times = [[_seconds(path) for path in paths] for _ in range(runs)]
    in_columns, in_rows = map(median, zip(*times, strict=True))
    return [n_items, f"{len(long):,}", f"{in_columns:.2f} s", f"{in_rows:.2f} s", f"{in_columns / in_rows:.1f}×"]


def _frame(path: Path) -> pd.DataFrame:
    return pd.DataFrame(read_rows(path, "item", "label")).rename(columns={"item": "task", "annotator": "worker"})


def labels_and_gold(case: Path) -> tuple[pd.DataFrame, "pd.Series[Any]"]:
    """Read a case that has one context."""
    labels, gold = _frame(case / "labels.csv"), _frame(case / "gold.csv")
    return labels[["task", "worker", "label"]], gold.set_index("task")["label"]


def are_wrong(labels: pd.DataFrame, gold: "pd.Series[Any]") -> "pd.Series[Any]":
    """Return 1 for a label that differs from its gold, 0 for one that does not, and NaN where there is no gold."""
    truth = labels["task"].map(gold)
    return (labels["label"] != truth).astype(float).where(truth.notna())


def _beside_cleanlab(case: Path, seeds: int) -> Iterator[list[object]]:
    """Keep one random label an item, and give both methods those labels and one model's predictions."""
    from cleanlab.filter import find_label_issues

    labels, gold = labels_and_gold(case)
    for model, rows in _frame(case / "predictions.csv").groupby("worker"):
        predictions = pd.DataFrame(list(map(json.loads, rows["label"])), rows["task"]).fillna(0)
        counts = []
        for seed in range(seeds):
            one = labels.sample(frac=1, random_state=seed).drop_duplicates("task")
            of_labels = predictions.loc[one["task"]].to_numpy()
            given = predictions.columns.get_indexer(pd.Index(one["label"]))
            flagged = find_label_issues(given, of_labels / of_labels.sum(axis=1, keepdims=True), n_jobs=1)
            theirs = are_wrong(one[flagged], gold)
            ours = are_wrong(Estimator().fit(one, predictions=predictions).label_issues(), gold)
            as_long, as_many_with_gold = ours[: len(theirs)], ours.dropna()[: theirs.count()]
            of_lists = [theirs.sum(), theirs.count(), as_long.sum(), as_long.count()]
            counts.append([len(theirs), *of_lists, as_many_with_gold.sum()])
        length, found, with_gold, own, own_with_gold, on_gold = np.mean(counts, axis=0)
        lists = f"{found:.1f} of {with_gold:.0f}", f"{own:.1f} of {own_with_gold:.0f}"
        yield [case.name, model, f"{length:,.0f}", *lists, own / found, on_gold / found]


def measure(args: argparse.Namespace, report: Report) -> None:
    """Time the tables and, given the data, rank its labels. cleanlab is measured if it is installed."""
    rows = [_wide_row(args.raters, items, filled, args.runs) for items, filled in _SHAPES[: args.shapes]]
    report.table("wide", ["items", "labels", "in columns", "in rows", "ratio"], rows)
    if not args.data:
        return
    labels, gold = labels_and_gold(args.data / "single" / "dog")
    wrong = are_wrong(Estimator().fit(labels).label_issues(), gold)
    header = [*(f"first {length:,}" for length in _FIRST), "all labels"]
    report.table("issues-of-a-crowd", header, [[*(float(wrong[:length].mean()) for length in _FIRST), wrong.mean()]])
    if find_spec("cleanlab"):
        cases = sorted((args.data / "types" / "prior").iterdir())
        header = ["case", "model", "length", "cleanlab", "ours", "ratio", "ratio among items with gold"]
        report.table(
            "issues-beside-cleanlab", header, [r for case in cases for r in _beside_cleanlab(case, args.seeds)]
        )


def main(argv: Sequence[str] | None = None) -> None:
    parser = parser_for("tables", __doc__)
    parser.add_argument("--data", type=directory, metavar="DIR", help="the public data sets")
    parser.add_argument("--raters", type=positive, default=3000, help="columns of the wide tables (%(default)s)")
    parser.add_argument("--shapes", type=positive, default=len(_SHAPES), help="tables to time (%(default)s)")
    parser.add_argument("--runs", type=positive, default=3, help="runs of each, for a median (%(default)s)")
    parser.add_argument("--seeds", type=positive, default=10, help="draws of one label an item (%(default)s)")
    run(parser, argv, measure)


if __name__ == "__main__":
    main()
