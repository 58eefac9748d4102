"""Whole processes: `aggregate` beside Crowd-Kit, JSON Lines beside CSV, and start-up."""

import compileall
import csv
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import streamctx
from benchmarks.speed import launcher
from streamctx.simulation import Design

STREAMCTX = (sys.executable, "-m", "streamctx")
_LAUNCHER = (sys.executable, "-I", "-S", launcher.__file__)
_COLUMNS = ("context", "item", "annotator", "label")


class Load(NamedTuple):
    """A simulated crowd. With `integer_ids`, its items, annotators and labels are all written as integers."""

    design: Design
    integer_ids: bool = False


class Cost(NamedTuple):
    seconds: float
    peak_bytes: float


class Run(NamedTuple):
    seconds: float  # by the clock
    peak_bytes: float
    printed: str


class Batch(NamedTuple):
    """Medians for one load."""

    seconds: float
    peak_bytes: float
    peer_seconds: float
    peer_peak_bytes: float
    peer_fit_seconds: float


def byte_compile() -> None:
    """Compile the package, as pip does on installing one, so that no timed process has to."""
    compileall.compile_dir(Path(streamctx.__file__).parent, quiet=1)


def run(*command: object) -> Run:
    """Run a command to its end."""
    done = subprocess.run([*_LAUNCHER, *map(str, command)], capture_output=True, text=True, check=True)
    seconds, peak_bytes = map(float, done.stderr.split())
    return Run(seconds, peak_bytes, done.stdout)


def simulate(design: Design, path: Path) -> Path:
    """Save a simulated crowd's labels as CSV."""
    names = ("type", "labels", "labels_per_item", "contexts", "annotators", "classes", "candidates")
    flags = (f"--{name.replace('_', '-')}={getattr(design, name)}" for name in names)
    run(*STREAMCTX, "simulate", *flags, "--output", path)
    return path


def _rows(load: Load, scratch: Path) -> Iterator[dict[str, str | int]]:
    """Yield a load's labels. Integer ids number each column's names in order of appearance."""
    numbers: dict[str, dict[str, int]] = {column: {} for column in _COLUMNS[1:] if load.integer_ids}
    with simulate(load.design, scratch / "simulated.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            yield row | {column: known.setdefault(row[column], len(known)) for column, known in numbers.items()}


def write_csv(load: Load, scratch: Path) -> Path:
    """Save a load's labels as CSV."""
    path = scratch / "labels.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, _COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(_rows(load, scratch))
    return path


def _write_json_lines(load: Load, scratch: Path) -> Path:
    """Write with the spaces that `json.dumps` puts in by default, as most people's files have them."""
    path = scratch / "labels.jsonl"
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in _rows(load, scratch))
    return path


def _aggregate(labels: Path, scratch: Path) -> Run:
    return run(*STREAMCTX, "aggregate", labels, "--output", scratch / "posteriors.csv")


def _median_cost(runs: Sequence[Run]) -> Cost:
    return Cost(median(each.seconds for each in runs), median(each.peak_bytes for each in runs))


def batch(labels: Path, scratch: Path, repeats: int, peer_python: str) -> Batch:
    """Time `aggregate` and Crowd-Kit in turn, each from a CSV of labels to a CSV of probabilities."""
    ours, theirs = [], []
    for _ in range(repeats):
        ours.append(_aggregate(labels, scratch))
        theirs.append(run(peer_python, "-m", "benchmarks.speed.crowdkit_peer", labels, scratch / "probabilities.csv"))
    return Batch(*_median_cost(ours), *_median_cost(theirs), median(float(each.printed) for each in theirs))


def csv_and_json_lines(load: Load, scratch: Path, repeats: int) -> tuple[Cost, Cost]:
    """Time `aggregate` on the same labels as CSV and as JSON Lines, in turn."""
    table, lines = write_csv(load, scratch), _write_json_lines(load, scratch)
    on_table, on_lines = [], []
    for _ in range(repeats):
        on_table.append(_aggregate(table, scratch))
        on_lines.append(_aggregate(lines, scratch))
    return _median_cost(on_table), _median_cost(on_lines)


def start_up(scratch: Path, repeats: int) -> tuple[float, float, float]:
    """Return the seconds of a bare interpreter, of `--help`, and of `aggregate` on 100 labels."""
    labels = simulate(Design(labels=100), scratch / "few.csv")
    commands = ((sys.executable, "-c", ""), (*STREAMCTX, "--help"), (*STREAMCTX, "aggregate", labels))
    turns = [[run(*command).seconds for command in commands] for _ in range(repeats)]
    bare, usage, few = map(median, zip(*turns, strict=True))
    return bare, usage, few
