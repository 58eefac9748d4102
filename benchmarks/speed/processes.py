"""Whole processes: `aggregate` beside Crowd-Kit, and start-up."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from streamctx.simulation import Design

STREAMCTX = (sys.executable, "-m", "streamctx")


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


def run(*command: object) -> Run:
    """Run a command to its end."""
    began = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as child:
        assert child.stdout is not None
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args)
    return Run(time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), printed)


def write_load(design: Design, path: Path) -> Path:
    """Save a simulated crowd's labels as CSV."""
    flags = (f"--{name}={getattr(design, name)}" for name in ("labels", "contexts", "annotators", "classes"))
    run(*STREAMCTX, "simulate", *flags, "--output", path)
    return path


def batch(design: Design, scratch: Path, repeats: int, peer_python: str) -> Batch:
    """Time a file's way to probabilities, here and with Crowd-Kit, in turn."""
    labels, ours, theirs = write_load(design, scratch / "labels.csv"), [], []
    for _ in range(repeats):
        ours.append(run(*STREAMCTX, "aggregate", labels, "--output", scratch / "posteriors.jsonl"))
        theirs.append(run(peer_python, "-m", "benchmarks.speed.crowdkit_peer", labels, scratch / "probabilities.csv"))
    costs = (
        median(getattr(each, cost) for each in runs) for runs in (ours, theirs) for cost in ("seconds", "peak_bytes")
    )
    return Batch._make([*costs, median(float(each.printed) for each in theirs)])


def start_up(scratch: Path, repeats: int) -> tuple[float, float, float]:
    """Return the seconds of a bare interpreter, of `--help`, and of `aggregate` on 100 labels."""
    labels = write_load(Design(labels=100), scratch / "few.csv")
    commands = ((sys.executable, "-c", ""), (*STREAMCTX, "--help"), (*STREAMCTX, "aggregate", labels))
    turns = [[run(*command).seconds for command in commands] for _ in range(repeats)]
    bare, usage, few = map(median, zip(*turns, strict=True))
    return bare, usage, few
