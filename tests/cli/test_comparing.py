"""`audit`, `compare` and `report`, from files and from a daemon."""

import csv
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from streamctx import Client
from streamctx.cli import main
from tests.support import wait_until
from tests.support.command import environment
from tests.support.systems import Systems

ROOT = Path(__file__).parents[2]
CONTRAST = ("--by", "system", "--a", "v1", "--b", "v2", "--label", "pass", "--pair-by", "prompt")
WORSE = Systems(rates=(0.7, 0.4), flattered=(0, 0.7))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(list(arguments)), *capsys.readouterr())


@pytest.fixture(params=["files", "daemon"])
def source(request, tmp_path, serve):
    """Return a function that gives the flags for a project of some messages."""

    def source(messages):
        if request.param == "files":
            (tmp_path / "project.jsonl").write_text("\n".join(map(json.dumps, messages)))
            return ("project.jsonl",)
        client = Client(url := serve())
        assert not client.send(messages).rejected
        wait_until(lambda: all(card.converged for card in client.contexts()))
        return "--url", url

    return source


def test_compare_fails_a_job_only_when_the_second_system_is_shown_to_be_worse(run, source):
    where = source([*WORSE.messages, *WORSE.audit(every=2)])
    code, out, _ = run("compare", *where, *CONTRAST)
    assert (code, out.split(".")[0]) == (0, "'v1' has a higher rate of 'pass' than 'v2'")
    code, out, said = run("compare", *where, *CONTRAST, "--fail-if-worse", "--json")
    assert (code, json.loads(out)["verdict"], said.splitlines()[-1]) == (3, "a", "streamctx: 'v2' is worse than 'v1'")
    assert run("compare", *where, *CONTRAST, "--fail-if-worse", "--lower-is-better")[0] == 0
    assert run("compare", *where, *CONTRAST, "--fail-if-worse", "--a", "v2", "--b", "v1")[0] == 0


def test_a_job_with_no_audit_does_not_pass_for_a_good_one(run, source):
    code, out, said = run("compare", *source(WORSE.messages), *CONTRAST, "--fail-if-worse")
    assert (code, "too small to tell" in said, "no verdict without an audit" in out) == (1, True, True)


def test_a_wrong_question_ends_with_its_cause(run, source, tmp_path):
    where = source([*Systems(5).messages, *Systems(5, context="d").messages])
    for command, flags, code, cause in (
        ("compare", CONTRAST, 2, "several contexts ('c', 'd')"),
        ("compare", (*CONTRAST, "--context", "d", "--b", "v3"), 1, "no labelled item has 'v3'"),
        ("compare", (*CONTRAST, "--b", "v1"), 2, "two different values"),
        ("report", ("--by", "model"), 1, "has the tag 'model'"),
        ("report", ("--a", "v1"), 2, "needs all of --by, --a and --b"),
        ("report", ("--context", "e"), 1, "no labels in the context 'e'"),
        ("audit", ("--context", "e"), 1, "nothing to audit"),
    ):
        found, out, said = run(command, *where, *flags)
        assert (found, out, cause in said) == (code, "", True), said
    assert not (tmp_path / "report.html").exists()


def test_a_drawn_audit_is_answered_in_its_file_and_is_never_overwritten(run, tmp_path):
    systems = Systems(names=("=v1", "v2"))
    rows = [
        [each["item"], *each["item"].split("/"), *list(each.values())[2:]]
        for each in systems.messages
        if "label" in each
    ]
    with (tmp_path / "labels.csv").open("w") as file:
        csv.writer(file).writerows([["item", "system", "prompt", "judge", "label"], *rows])
    files = ("labels.csv", "--tag-columns", "system,prompt")
    assert run("audit", *files, "--pair-by", "prompt", "--limit", "60", "-o", "audit.csv")[0] == 0
    drawn = (tmp_path / "audit.csv").read_text()
    assert drawn.count("'=v1/") == 30  # so that a spreadsheet does not run them
    (tmp_path / "audit.csv").write_text(drawn.replace(",,,\n", ",,,pass\n").replace(",,,\r\n", ",,,pass\n"))
    assert "may hold an expert's answers" in run("audit", *files, "-o", "audit.csv")[2]
    found = json.loads(run("compare", *files, *CONTRAST, "--a", "=v1", "--gold", "audit.csv", "--sampled", "--json")[1])
    assert (found["of_a"]["n_sampled"], found["of_b"]["n_sampled"]) == (30, 30)


@pytest.mark.parametrize("on_kafka", [False, True])
def test_an_export_has_tags_and_is_filtered_by_them(run, request, on_kafka):
    settings = request.getfixturevalue("topics").settings if on_kafka else {}
    Client(url := request.getfixturevalue("serve")(**settings)).send(Systems(3).messages)
    where = (
        ("--bootstrap-servers", settings["bootstrap_servers"], "--prefix", settings["prefix"])
        if on_kafka
        else ("--url", url)
    )
    wait_until(lambda: len(run("export", *where)[1].splitlines()) == 6)
    assert re.findall(r'"item":"(.*?)"', run("export", *where, "--tag", "system=v2", "--tag", "prompt=1")[1]) == [
        "v2/1"
    ]
    assert run("export", *where, "--labels", "project.csv")[0] == 0
    assert json.loads(run("compare", "project.csv", *CONTRAST, "--json")[1])["n_pairs"] == 3


@pytest.mark.programs
def test_the_guide_goes_from_judgments_to_a_verdict(serve, tmp_path):
    address = (url := serve()).removeprefix("http://")
    variables = environment(STREAMCTX_LISTEN=address, no_proxy="127.0.0.1")
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "comparing.md").read_text("utf-8"), re.DOTALL)
    command = ["bash", "-ec", "\n".join(blocks).replace("127.0.0.1:8470", address)]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "There is no verdict without an audit" in done.stdout
    assert "exit code 3" in done.stdout
    assert 'streamctx_difference_verdict{context="answers",difference="v2",verdict="worse"} 1.0' in done.stdout
    assert "'v1' has a higher rate of 'pass'" in (tmp_path / "report.html").read_text()
    assert Client(url).difference("pass", by="system", a="v1", b="v2", context="answers").verdict == "a"


@pytest.mark.slow
def test_the_example_overturns_its_judges(capsys):
    runpy.run_path(str(ROOT / "examples" / "systems.py"))["main"]()
    first, *_, verdict, _, _ = capsys.readouterr().out.splitlines()
    assert "less that of 'v1' is +" in first
    assert verdict.startswith("'v1' has a higher rate")
