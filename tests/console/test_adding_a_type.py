"""A label type is one folder and one line. These tests add `bearing` so to a copy of the package."""

import json
import shutil
from pathlib import Path

import pytest

import streamctx as package
from tests.support import wait_until
from tests.support.command import daemon_in, request, streamctx

AROUND_NORTH = [{"item": "mast", "annotator": who, "label": label} for who, label in (("a", 350), ("b", 14))]


@pytest.fixture(scope="module")
def with_bearing(tmp_path_factory):
    """Have the commands that this module's tests start run the copy, in an empty directory."""
    root, unwanted = tmp_path_factory.mktemp("package"), shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(Path(package.__file__).parent, root / "streamctx", ignore=unwanted)
    shutil.copytree(
        Path(__file__).parents[1] / "labeltypes" / "bearing", copy / "labeltypes" / "bearing", ignore=unwanted
    )
    registry = copy / "core" / "label_types.py"
    registry.write_text(registry.read_text().replace("\n}\n", '\n    "bearing": Traits("bearing"),\n}\n'))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(root))
        patch.chdir(tmp_path_factory.mktemp("files"))
        yield


@pytest.fixture(scope="module")
def url(with_bearing, tmp_path_factory):
    with daemon_in(tmp_path_factory.mktemp("daemon")) as daemon:
        assert request(daemon.url, "/v1/contexts?context=default", {"type": "bearing"}, method="PUT").status == 200
        assert request(daemon.url, "/v1/labels", AROUND_NORTH).json["accepted"] == 2
        yield daemon.url


def output_of(*arguments):
    done = streamctx(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.usefixtures("with_bearing")
def test_it_is_simulated_aggregated_and_evaluated():
    output_of("simulate", "--type", "bearing", "--labels", 3000, "--output", "labels.csv", "--truth", "gold.csv")
    output_of("aggregate", "labels.csv", "--type", "bearing", "--output", "posteriors.csv")
    scores = json.loads(output_of("evaluate", "labels.csv", "--type", "bearing", "--gold", "gold.csv", "--json"))
    ours, plain = scores["bearing"]["streamctx"], scores["bearing"]["mean"]
    assert ours["n_items"] == 600
    assert ours["error"] < plain["error"] < 15

    table = output_of("evaluate", "posteriors.csv", "--gold", "gold.csv")  # which takes the type from the file
    assert table.split() == ["method", "items", "degrees", "streamctx", "600", f"{ours['error']:.1f}"]


def test_the_daemon_checks_fits_and_describes_it(url):
    [rejection] = request(url, "/v1/labels", {"item": "mast", "annotator": "c", "label": 400}).json["rejected"]
    assert rejection["reason"] == "`label` 400 is not a bearing, from 0 up to 360"
    [posterior] = wait_until(lambda: request(url, "/v1/posteriors?item=mast&context=default").json["posteriors"])
    assert (posterior["type"], posterior["label"], posterior["n_labels"]) == ("bearing", pytest.approx(2), 2)
    cards = request(url, "/v1/annotators?context=default").json["annotators"]
    assert [card["accuracy"]["mean"] > 0.5 for card in cards] == [True, True]
    schemas = request(url, "/openapi.json").json["components"]["schemas"]
    assert "bearing" in schemas["ContextCard"]["properties"]["type"]["enum"]


def test_the_console_shows_it_and_takes_its_gold(url, page):
    assert request(url, "/v1/labels", [each | {"item": "spire"} for each in AROUND_NORTH]).json["accepted"] == 2
    page.goto(f"{url}/#/item?context=default&item=spire")
    page.locator("#answer", has_text="2°").wait_for()
    page.get_by_label("The right bearing").fill("270")
    page.keyboard.press("Enter")
    page.locator("#answer", has_text="270°").wait_for()
    [gold] = request(url, "/v1/labels?op=gold").json["labels"]
    assert (gold["item"], gold["label"]) == ("spire", "270")
