import json
import shlex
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
    arguments: list[str]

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
    def commands(self):
        """The arguments of each command that was suggested, as a shell would read them."""
        return [shlex.split(line)[2:] for line in self.said.splitlines() if line.startswith("    streamctx ")]

    @property
    def flags(self):
        """What each of those adds to the command that was run."""
        assert all(command[: len(self.arguments)] == self.arguments for command in self.commands)
        return [command[len(self.arguments) :] for command in self.commands]

    @property
    def posteriors(self):
        """By item, for a file with one context."""
        return {posterior["item"]: posterior for posterior in map(json.loads, self.out.splitlines())}

    @property
    def ranking(self):
        """Each candidate with its number of labels, the best first."""
        return [(item, posterior["n_labels"]) for item, posterior in self.posteriors.items()]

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
        return Run(main([command, *map(str, arguments)]), *capsys.readouterr(), list(map(str, arguments)))

    return run
