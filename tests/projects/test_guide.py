import csv
import re
import subprocess
import sys
from pathlib import Path

import pytest

from streamctx import Client
from tests.support.command import environment

GUIDE = Path(__file__).parents[2] / "docs" / "projects.md"


@pytest.mark.programs
def test_the_guides_commands_take_a_project_to_its_end(serve, tmp_path):
    address = (url := serve()).removeprefix("http://")
    variables = environment(STREAMCTX_LISTEN=address, no_proxy="127.0.0.1")
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
    printed = []
    for block in re.findall(r"```sh\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL):
        command = ["bash", "-ec", block.replace("127.0.0.1:8470", address)]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        assert '"reason"' not in done.stdout
        printed.append(done.stdout)

    _, handed_out, watched, reported, closed, _ = printed
    assert re.search("Loved it|Fell apart", handed_out)
    assert '"annotator":"ann"' in watched
    assert '"rates_corrected": true' in reported
    assert '"closed": true' in closed
    with (tmp_path / "answers.csv").open() as answers:
        assert {row["item"]: row["p_good"] for row in csv.DictReader(answers)} == {
            "r1": "1.0",
            "r2": "0.0",
            "r4": "0.0",
        }
    assert "Loved it" in (tmp_path / "project.jsonl").read_text()
    assert (Client(url).contexts(), Client(url).annotators()) == ([], [])
