"""The further label types: comparisons and text beside their peers, and what one label costs as the state grows."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

from benchmarks.speed import processes
from streamctx import fit_predict
from streamctx.config.model import ModelSettings
from streamctx.core.events import Events
from streamctx.engine import Engine
from streamctx.ingest.decode import Decoder
from streamctx.simulation import Crowd, Design

NEW_LABELS = 200
_PEERS: dict[str, dict[str, tuple[str, ...]]] = {  # by type and name: a module, and its first arguments
    "pairwise": {
        "Crowd-Kit's `NoisyBradleyTerry`": ("benchmarks.speed.crowdkit_types_peer", "pairwise"),
        "evalica's `bradley_terry`": ("benchmarks.speed.evalica_peer",),
    },
    "text": {"Crowd-Kit's `ROVER`": ("benchmarks.speed.crowdkit_types_peer", "text")},
}
_WARM_UP_ROWS = 100
_BATCH = 50_000


def _comparisons(labels: int, candidates: int) -> Design:
    return Design(type="pairwise", labels=labels, labels_per_item=1, contexts=1, annotators=200, candidates=candidates)


def _fit_seconds(design: Design, labels: Path) -> float:
    """Return the CPU seconds from a data frame to a series, as the peer's are measured."""
    import pandas as pd

    frame = pd.read_csv(labels).rename(columns={"item": "task", "annotator": "worker"}).drop(columns="context")
    fit_predict(frame.head(_WARM_UP_ROWS), type=design.type)  # which imports what the fit needs
    began = time.process_time()
    fit_predict(frame, type=design.type)
    return time.process_time() - began


def beside_peers(labels: int, scratch: Path, repeats: int, peer_python: str) -> Iterator[Sequence[str]]:
    """Yield the times and ratios of each load and peer: of the fit alone, and from file to file."""
    loads = {
        f"{labels:,} comparisons of 50 candidates": _comparisons(labels, 50),
        f"{labels:,} comparisons of 2,000 candidates": _comparisons(labels, 2000),
        f"{labels:,} texts": Design(type="text", labels=labels, contexts=1, annotators=200),
    }
    output = scratch / "results.csv"
    for title, design in loads.items():
        path, peers = processes.simulate(design, scratch / "labels.csv"), _PEERS[design.type]
        ours, theirs = [], defaultdict(list)
        for _ in range(repeats):
            whole = processes.run(*processes.STREAMCTX, "aggregate", path, "--type", design.type, "--output", output)
            ours.append((_fit_seconds(design, path), whole.seconds))
            for name, module in peers.items():
                peer = processes.run(peer_python, "-m", *module, path, output)
                theirs[name].append((float(peer.printed), peer.seconds))
        for name, turns in theirs.items():
            of_fit, of_whole = map(_cells, _medians(ours), _medians(turns))
            yield title, name, *of_fit, *of_whole


def _medians(turns: Sequence[tuple[float, float]]) -> Iterator[float]:
    return map(median, zip(*turns, strict=True))


def _cells(seconds: float, peer_seconds: float) -> tuple[str, str]:
    return f"{seconds:.3g} s, {peer_seconds:.3g} s", f"{peer_seconds / seconds:.3g}×"


def _growing(labels: int) -> dict[str, Design]:
    rated = Design(labels=labels, annotators=200, classes=5)
    return {
        "ratings": replace(rated, type="ordinal"),
        "soft labels": replace(rated, soft=1),
        "labels beside predictions": replace(rated, models=1),
        "comparisons of 50 candidates": _comparisons(labels, 50),
        "comparisons, 40 for each candidate": _comparisons(labels, max(labels // 20, 2)),
        "texts": replace(rated, type="text"),
    }


def _predictions(crowd: Crowd, settings: ModelSettings) -> Iterator[Events]:
    messages, decoder = crowd.predictions(), Decoder(settings)
    for start in range(0, len(messages), _BATCH):
        decoder.add_messages(messages[start : start + _BATCH], source="benchmark", received=0, offset=start)
        yield decoder.take()[0]


class _Trickle:
    """A converged engine that takes further labels one at a time."""

    def __init__(self, design: Design) -> None:
        crowd, settings = Crowd(replace(design, labels=design.labels + NEW_LABELS)), ModelSettings(type=design.type)
        self._new = map(crowd.events, crowd.assignments[design.labels :].batches(1))
        self._engine = Engine(settings)
        self._engine.apply_all(_predictions(crowd, settings))
        self._engine.apply_all(map(crowd.events, crowd.assignments[: design.labels].batches(_BATCH)))
        self._engine.converge()
        while self._engine.publisher.publish().updates:
            pass

    def take_one(self) -> tuple[float, float]:
        """Return the CPU seconds until the label's posteriors are made, and until all has converged again."""
        events, began = next(self._new), time.process_time()
        self._engine.apply(events)
        self._engine.publisher.publish(revisions=False)
        ready = time.process_time() - began
        self._engine.converge()
        self._engine.publisher.publish()
        return ready, time.process_time() - began


def one_label(labels: int) -> Iterator[Sequence[str]]:
    """Yield, for each load, the mean cost of a label in a state of this size and in one ten times as large."""
    for (title, small), large in zip(_growing(labels).items(), _growing(10 * labels).values(), strict=True):
        states = _Trickle(small), _Trickle(large)
        turns = [[state.take_one() for state in states] for _ in range(NEW_LABELS)]
        means = ([fmean(seconds) for seconds in zip(*own, strict=True)] for own in zip(*turns, strict=True))
        cells = [(f"{a * 1e3:.1f} ms, {b * 1e3:.1f} ms", f"{b / a:.2f}×") for a, b in zip(*means, strict=True)]
        yield title, *cells[0], *cells[1]
