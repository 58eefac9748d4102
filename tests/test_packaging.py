"""The package works when it is installed outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

import streamctx
from tests.support import require_program

ROOT = Path(__file__).parent.parent


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("STREAMCTX_", "GIT_", "PYTHON"))}
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of what the package is built from, with any changes not yet committed."""
    copy = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "streamctx", copy / "streamctx", ignore=shutil.ignore_patterns("__pycache__"))
    for file in [ROOT / "pyproject.toml", ROOT / ".gitignore", *ROOT.glob("README*")]:
        shutil.copy(file, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", dist, cwd=source)
    return next(dist.glob("*.whl"))


@pytest.fixture(scope="module")
def git_url(source, tmp_path_factory):
    git = require_program("git", install="Git")
    repository = shutil.copytree(source, tmp_path_factory.mktemp("git") / "streamctx")
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    run(git, "init", cwd=repository)
    run(git, "add", ".", cwd=repository)
    run(git, *author, "commit", "--message", "Add the package", cwd=repository)
    return f"git+{repository.as_uri()}"


@pytest.fixture(scope="module", params=["wheel", pytest.param("git_url", marks=pytest.mark.programs)])
def installed(request, tmp_path_factory):
    """The command, in a new environment that borrows this one's libraries so that nothing is downloaded."""
    home = tmp_path_factory.mktemp("venv")
    python = home / "bin" / "python"
    venv.create(home, symlinks=True)
    (site,) = home.glob("lib/python*/site-packages")
    (site / "borrowed.pth").write_text("\n".join(path for path in sys.path if path.endswith("-packages")))
    pip = ["-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    run(python, *pip, request.getfixturevalue(request.param), cwd=home)
    location = run(python, "-c", "import streamctx; print(streamctx.__file__)", cwd=home)
    assert Path(location.strip()).is_relative_to(site)
    return home / "bin" / "streamctx"


def test_the_wheel_holds_every_file_of_the_package(source, wheel):
    files = {path.relative_to(source).as_posix() for path in (source / "streamctx").rglob("*") if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {name for name in files if "/." not in name and "__pycache__" not in name}
    assert "streamctx/py.typed" in packed
    assert wheel.name.startswith(f"streamctx-{streamctx.__version__}-")


def test_the_installed_demo_runs(installed, tmp_path):
    run(installed, "demo", "--labels", "2000", "--no-browser", "--exit", "--listen", "127.0.0.1:0", cwd=tmp_path)


def test_the_installed_command_aggregates_a_file(installed, tmp_path):
    truth = {"h1": "yes", "h2": "no"}
    rows = [f"anger,{item},{annotator},{label}\n" for item, label in truth.items() for annotator in ("w1", "w2", "w3")]
    (tmp_path / "labels.csv").write_text("context,item,annotator,label\n" + "".join(rows))
    posteriors = map(json.loads, run(installed, "aggregate", "labels.csv", cwd=tmp_path).splitlines())
    assert {posterior["item"]: posterior["label"] for posterior in posteriors} == truth
