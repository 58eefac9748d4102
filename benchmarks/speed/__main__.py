"""Measure the default model's speed and memory beside its peers, in turn, and report medians and ratios."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.report import Report, parser_for, run
from benchmarks.speed import drain, engine, journal, kafka, label_types, plain_crowd, processes
from benchmarks.speed.daemons import CLIENTS
from benchmarks.speed.processes import Load
from streamctx.simulation import STANDARD_LOAD, Design
from tests.support.broker import any_broker

_ON_KAFKA = ("drain", "latency", "restart", "replay", "idle", "ids", "compaction")
PARTS = ("batch", "shapes", "plain-crowd", "jsonl", "growth", "types", "types-growth", "start", *_ON_KAFKA)
_MB = 1e6
_BATCH_COLUMNS = ("load", "`aggregate`", "Crowd-Kit", "ratio", "peak memory", "Crowd-Kit's")


def _standard(design: Design) -> dict[str, Load]:
    return {"standard": Load(design), "standard, integer ids": Load(design, integer_ids=True)}


def _shapes(design: Design) -> dict[str, Load]:
    return {
        "10 classes": Load(replace(design, classes=10)),
        "one context": Load(replace(design, contexts=1)),
        f"{design.labels // 50:,} contexts": Load(replace(design, contexts=design.labels // 50)),
    }


def _batch_cells(batch: processes.Batch) -> tuple[str, ...]:
    times = f"{batch.seconds:.1f} s", f"{batch.peer_seconds:.1f} s", f"{batch.peer_seconds / batch.seconds:.1f}×"
    return *times, f"{batch.peak_bytes / _MB:.0f} MB", f"{batch.peer_peak_bytes / _MB:.0f} MB"


def _plain_crowd(args: argparse.Namespace, scratch: Path) -> Iterator[Sequence[str]]:
    for title, shape in plain_crowd.shapes(args.labels).items():
        labels = plain_crowd.write_csv(shape, args.labels, scratch / "labels.csv", np.random.default_rng(7))
        yield title, *_batch_cells(processes.batch(labels, scratch, args.repeats, args.peer_python))


def _files(loads: dict[str, Load], args: argparse.Namespace, scratch: Path, report: Report, name: str) -> None:
    whole, live = [], []
    for title, load in loads.items():
        batch = processes.batch(processes.write_csv(load, scratch), scratch, args.repeats, args.peer_python)
        state = engine.measure(load.design, scratch)
        whole.append((title, *_batch_cells(batch), f"{engine.distance_from_fixed_point(load.design, scratch):.3f}"))
        ready, converged = (
            (f"{seconds * 1e3:.1f} ms", f"{batch.peer_fit_seconds / seconds:,.0f}×")
            for seconds in (state.ready_seconds, state.converged_seconds)
        )
        live.append((title, f"{batch.peer_fit_seconds:.1f} s", *ready, *converged))
    report.table(f"{name}-file", [*_BATCH_COLUMNS, "from the fixed point"], whole)
    columns = ["load", "Crowd-Kit's refit", "posteriors ready", "ratio", "converged again", "ratio"]
    report.table(f"{name}-update", columns, live)


def _json_lines(design: Design, repeats: int, scratch: Path, report: Report) -> None:
    rows = []
    for title, load in _standard(design).items():
        table, lines = processes.csv_and_json_lines(load, scratch, repeats)
        times = f"{table.seconds:.1f} s", f"{lines.seconds:.1f} s", f"{lines.seconds / table.seconds:.2f}×"
        rows.append((title, *times, f"{table.peak_bytes / _MB:.0f} MB", f"{lines.peak_bytes / _MB:.0f} MB"))
    report.table("jsonl", ["load", "CSV", "JSON Lines", "ratio", "peak memory, CSV", "JSON Lines"], rows)


def _growth(load: Design, args: argparse.Namespace, scratch: Path, report: Report) -> None:
    sizes = (load.labels, 10 * load.labels)
    turns = [[engine.measure(replace(load, labels=size), scratch) for size in sizes] for _ in range(args.repeats)]
    small, large = (engine.State._make(map(median, zip(*runs, strict=True))) for runs in zip(*turns, strict=True))
    each = [state.seconds / size for state, size in zip((small, large), sizes, strict=True)]
    slope = (large.resident_bytes - small.resident_bytes) / (sizes[1] - sizes[0])
    rows = [
        ("CPU a label, to converged", *(f"{seconds * 1e6:.1f} µs" for seconds in each), f"{each[1] / each[0]:.2f}×"),
        (
            "resident memory",
            *(f"{s.resident_bytes / _MB:,.0f} MB" for s in (small, large)),
            f"{slope:.0f} bytes a label",
        ),
        ("100 new labels, posteriors ready", *(f"{s.ready_seconds * 1e3:.1f} ms" for s in (small, large)), ""),
    ]
    report.table("growth", ["measure", *(f"{size:,} labels" for size in sizes), "between them"], rows)


def _drain(bootstrap: str, load: Design, repeats: int) -> Iterator[Sequence[str]]:
    found = drain.drain(bootstrap, load, repeats)
    plain = found["kafka-python"].peer_rate
    for client, drains in found.items():
        yield client, "plain loop", "1", f"{drains.peer_rate:,.0f}", f"{drains.peer_rate / plain:.2f}×", "", "", ""
        for size, ours in ((1, drains.single), (drain.BATCH, drains.batched)):
            ratios = (f"{rate / plain:.2f}×" for rate in (ours.rate, ours.settled_rate))
            costs = f"{ours.posteriors_per_label:.2f}", f"{ours.resident_bytes / _MB:.0f} MB"
            yield client, "streamctx", str(size), f"{ours.rate:,.0f}", *ratios, *costs


def _latency(bootstrap: str, load: Design, repeats: int) -> Iterator[Sequence[str]]:
    for client in CLIENTS:
        bare, steady, flooded = kafka.latency(bootstrap, client, load, repeats)
        paths = {"1,000 labels a second": steady, "a quiet context beside a flood": flooded}
        if client == "kafka-python":  # which the probe itself uses
            paths = {"bare produce and consume": bare} | paths
        for path, found in paths.items():
            delays = f"{found.median * 1e3:.0f} ms", f"{found.p99 * 1e3:.0f} ms"
            yield client, path, *delays, f"{found.records_per_label:.2f}"


def _replay(bootstrap: str, load: Design, repeats: int) -> Iterator[Sequence[str]]:
    found = kafka.replay(bootstrap, load, repeats)
    bare = found.bare
    reads = {
        "bare kafka-python consumer": bare,
        "replay: reading and decoding": found.reading,
        "replay: the engine": found.engine,
        "replay: in all": found.whole,
    }
    for title, read in reads.items():
        clock = f"{read.seconds:.1f} s", f"{read.seconds / bare.seconds:.2f}×"
        cpu = f"{read.cpu_seconds / load.labels * 1e6:.1f} µs", f"{read.cpu_seconds / bare.cpu_seconds:.2f}×"
        yield title, *clock, *cpu


def _ids(bootstrap: str, load: Design) -> Iterator[Sequence[str]]:
    for partitions in (1, 8, 64):
        size, running, restart = journal.ids(bootstrap, load, partitions)
        peaks = f"{running / _MB:.0f} MB", f"{restart / _MB:.0f} MB", f"{restart / running:.2f}×"
        yield str(partitions), f"{size:.0f}", *peaks


def _compaction(bootstrap: str, events: int) -> Iterator[Sequence[str]]:
    once, *_ = stages = journal.compaction(bootstrap, events)
    for title, (size, seconds) in zip(("sent once", f"after {events:,} corrections", "compacted"), stages, strict=True):
        start = f"{seconds:.1f} s", f"{seconds / once.start_seconds:.1f}×"
        yield title, f"{size / 1e3:,.0f} kB", f"{size / once.size:,.1f}×", *start


def _on_kafka(parts: Sequence[str], load: Design, repeats: int, report: Report) -> None:
    with ExitStack() as stack:
        bootstrap = os.environ.get("STREAMCTX_TEST_BOOTSTRAP") or stack.enter_context(any_broker())
        ends = {"Kafka": bootstrap, "SQLite": None}
        if "drain" in parts:
            header = ["client", "reader", "labels a record", "labels a CPU second", "ratio", "ratio, to converged"]
            report.table("drain", [*header, "posteriors a label", "memory"], _drain(bootstrap, load, repeats))
        if "latency" in parts:
            header = ["client", "path", "median", "99th percentile", "records a label"]
            report.table("latency", header, _latency(bootstrap, load, repeats))
        if "restart" in parts:
            starts = [(name, *(f"{s:.1f} s" for s in kafka.restart(end, load, repeats))) for name, end in ends.items()]
            report.table("restart", ["back end", "after a stop", "after a crash", "with no snapshot"], starts)
        if "replay" in parts:
            header = ["reader", "time", "ratio", "CPU a record", "ratio of CPU"]
            report.table("replay", header, _replay(bootstrap, load, repeats))
        if "idle" in parts:
            idles = {name: kafka.idle(end) for name, end in ends.items()}
            quiet = [(name, f"{idle.core_share:.1%}", f"{idle.published:.0f}") for name, idle in idles.items()]
            report.table("idle", ["back end", "share of a core", "posteriors published"], quiet)
        if "ids" in parts:
            header = ["partitions", "journal bytes a label", "peak while running", "peak of a restart", "ratio"]
            report.table("ids", header, _ids(bootstrap, load))
        if "compaction" in parts:
            header = ["1,000 labels", "journal", "ratio", "start with no snapshot", "ratio"]
            report.table("compaction", header, _compaction(bootstrap, load.labels))


def _require_peer(name: str, module: str, python: str) -> None:
    if subprocess.run([python, "-c", f"import {module}"], check=False).returncode:
        sys.exit(f'{name} is the peer: pip install ".[bench]", or name a Python that has it with --peer-python')


def _measure(args: argparse.Namespace, report: Report) -> None:
    parts, load = args.only or PARTS, replace(STANDARD_LOAD, labels=args.labels)
    if {"batch", "shapes", "plain-crowd", "types"} & set(parts):
        _require_peer("Crowd-Kit", "crowdkit", args.peer_python)
    if "types" in parts:
        _require_peer("evalica", "evalica", args.peer_python)
    processes.byte_compile()
    with tempfile.TemporaryDirectory(prefix="streamctx-benchmark-") as directory:
        scratch = Path(directory)
        if "batch" in parts:
            _files(_standard(load), args, scratch, report, "batch")
        if "shapes" in parts:
            _files(_shapes(load), args, scratch, report, "shapes")
        if "plain-crowd" in parts:
            report.table("plain-crowd-file", _BATCH_COLUMNS, _plain_crowd(args, scratch))
        if "jsonl" in parts:
            _json_lines(load, args.repeats, scratch, report)
        if "growth" in parts:
            _growth(load, args, scratch, report)
        if "types" in parts:
            header = ["load", "peer", "the fit: ours, theirs", "ratio", "file to file: ours, theirs", "ratio"]
            rows = label_types.beside_peers(load.labels // 10, scratch, args.repeats, args.peer_python)
            report.table("types-file", header, rows)
        if "types-growth" in parts:
            header = ["load", "posteriors ready: small, large", "ratio", "converged again: small, large", "ratio"]
            report.table("types-growth", header, label_types.one_label(load.labels // 20))
        if "start" in parts:
            times = [f"{seconds:.2f} s" for seconds in processes.start_up(scratch, 3 * args.repeats)]
            report.table("start", ["bare Python", "`streamctx --help`", "`aggregate` on 100 labels"], [times])
    if set(_ON_KAFKA) & set(parts):
        _on_kafka(parts, load, args.repeats, report)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the benchmark."""
    parser = parser_for("speed", __doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="a part to run; all by default")
    parser.add_argument("--labels", type=int, default=STANDARD_LOAD.labels, help="the load's size (%(default)s)")
    parser.add_argument("--repeats", type=int, default=3, help="runs behind each median (%(default)s)")
    parser.add_argument("--peer-python", default=sys.executable, metavar="PATH", help="a Python that has the peers")
    run(parser, argv, _measure)


if __name__ == "__main__":
    main()
