import json

import pytest

from streamctx.cli import main
from streamctx.core.label_types import LABEL_TYPES
from streamctx.inference.hierarchy import block, sweep


@pytest.mark.parametrize("label_type", LABEL_TYPES)
def test_computing_pieces_on_a_second_thread_changes_no_result(label_type, tmp_path, monkeypatch, capsys):
    def aggregated():
        assert main(["aggregate", labels, "--type", label_type]) == 0
        return [json.loads(line) | {"time": None} for line in capsys.readouterr().out.splitlines()]

    labels = str(tmp_path / "labels.csv")
    assert main(["simulate", "--type", label_type, "--labels", "400", "--output", labels]) == 0
    monkeypatch.setattr(block, "_PIECE", 256)
    threaded = aggregated()
    monkeypatch.setattr(sweep, "map_ahead", map)
    assert threaded == aggregated()
