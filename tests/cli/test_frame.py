import subprocess
import sys

import pytest

from streamctx import __version__
from streamctx.cli import COMMANDS, main
from tests.support.command import COMMAND, environment


def test_help_lists_the_commands_and_imports_no_dependency():
    script = "import sys; from streamctx.cli import main; main(['--help']); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert all(f"\n  {name} " in done.stdout for name in COMMANDS)
    assert not {"numpy", "scipy", "kafka", "msgspec", "starlette", "uvicorn"} & set(done.stderr.split())


def test_aggregating_a_plain_csv_imports_nothing_that_it_does_not_need(tmp_path):
    (tmp_path / "labels.csv").write_text("item,annotator,label\ni,a,sí\n", "utf-8")
    script = "import sys; from streamctx.cli import main; main(['aggregate', 'labels.csv']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, cwd=tmp_path)
    assert "1 label" in done.stderr
    assert not {"dateutil", "httpx", "kafka", "pandas", "pyarrow", "starlette", "xml.etree"} & set(done.stdout.split())


@pytest.mark.parametrize(("call", "frozen"), [("main()", True), ("main(sys.argv[1:])", False)])
def test_modules_are_exempt_from_garbage_collection_only_in_the_commands_own_process(call, frozen):
    script = f"import gc, sys; from streamctx.cli import main; {call}; print(gc.isenabled(), gc.get_freeze_count())"
    done = subprocess.run([sys.executable, "-c", script, "settings", "-h"], capture_output=True, text=True, check=True)
    enabled, count = done.stdout.split()[-2:]
    assert (enabled, int(count) > 10_000) == ("True", frozen)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    assert main([name, "--help"]) == 0
    assert capsys.readouterr().out.startswith(f"usage: streamctx {name}")


@pytest.mark.parametrize(
    ("name", "required"), [("aggregate", "FILE..."), ("send", "FILE..."), ("evaluate", "FILE... --gold FILE")]
)
def test_the_usage_line_names_what_is_required(name, required, capsys):
    assert main([name, "--help"]) == 0
    assert capsys.readouterr().out.startswith(f"usage: streamctx {name} {required} [options]\n")


def test_the_version_goes_to_stdout(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"streamctx {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "usage: streamctx COMMAND"),
        (["agregate"], "did you mean aggregate?"),
        (["run", "--tokn", "hunter2"], "did you mean --token?"),
        (["run", "--tokn=hunter2"], "did you mean --token?"),
        (["aggregate", "labels.csv", "--no-heder"], "did you mean --no-header?"),
        (["aggregate", "labels.csv", "--outptu"], "did you mean --output?"),
        (["run", "--model", "best"], "--model must be one of"),
        (["run", "--listen", "8470"], "host:port"),
        (["demo", "--labels", "0"], "above 0"),
        (["simulate", "--annotators", "2"], "cannot give an item 5 labels"),
        (["export", "--url", "nowhere"], "--url"),
        (["export", "--url", "a", "--bootstrap-servers", "b"], "not both"),
        (["\x1b[2J"], r"\x1b[2J"),
    ],
)
def test_misuse_exits_2_with_the_cause_on_stderr(arguments, message, capsys):
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert message in err
    assert "hunter2" not in err


def test_a_file_that_cannot_be_written_exits_1_by_name(tmp_path, capsys):
    assert main(["simulate", "--output", str(tmp_path / ("long" * 100))]) == 1
    assert "long: File name too long" in capsys.readouterr().err


def test_a_reader_that_leaves_early_is_no_error():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "simulate", "--labels", "100000"], env=environment(), **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
