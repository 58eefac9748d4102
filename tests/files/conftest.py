import json
from dataclasses import dataclass
from functools import partial

import pytest

from streamctx.cli import main
from tests.files.rows import Read


@pytest.fixture
def read(tmp_path):
    return partial(Read, tmp_path)


@dataclass
class Run:
    """What `streamctx aggregate` did."""

    code: int
    out: str
    said: str

    @property
    def votes(self):
        """By (context, item): the votes or, if it has gold, that."""
        posteriors = map(json.loads, self.out.splitlines())
        return {(p["context"], p["item"]): p["label"] if "gold" in p["flags"] else p["votes"] for p in posteriors}

    @property
    def items(self):
        """The same by item, for a file with one context."""
        return {item: votes for (_, item), votes in self.votes.items()}

    @property
    def remarks(self):
        """What was said between the first file's summary and the closing counts."""
        return self.said.splitlines()[1:-1]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty directory, after writing `files` there."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, files=None, command="aggregate"):
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(content, "utf-8")
        return Run(main([command, *map(str, arguments)]), *capsys.readouterr())

    return run
