"""A small data directory, in the layout that the benchmarks read."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest

from streamctx.core.values import Value
from streamctx.simulation import Crowd, Design

SMALL = Design(labels=120, labels_per_item=4, contexts=1, annotators=8)
CASES = {
    "single/pets": replace(SMALL, classes=3),
    "multi/affect-by-emotion": replace(SMALL, labels_per_item=2, contexts=3),
    "multi/affect-by-headline": replace(SMALL, labels_per_item=2, contexts=10),
    "other/birds": replace(SMALL, labels=20, labels_per_item=5, contexts=2, annotators=5),
    "scalar/stars": replace(SMALL, type="scalar"),
    "vector/boxes": replace(SMALL, type="vector"),
}


def spelled(label: Value) -> str:
    if isinstance(label, tuple):
        return json.dumps(label)
    return {"no": "0", "yes": "1"}.get(str(label), str(label))


@pytest.fixture
def data(tmp_path: Path) -> Path:
    for name, design in CASES.items():
        crowd, directory = Crowd(design), tmp_path / "data" / name
        directory.mkdir(parents=True)
        labels = zip(*(column.tolist() for column in crowd.columns(crowd.assignments)), strict=True)
        gold = ((*key, truth) for key, truth in crowd.gold().items())
        for file, header, rows in (("labels", "context item annotator", labels), ("gold", "context item", gold)):
            with (directory / f"{file}.csv").open("w", newline="") as out:
                csv.writer(out).writerows(
                    [[*header.split(), "label"], *([*row[:-1], spelled(row[-1])] for row in rows)]
                )
    return tmp_path / "data"
