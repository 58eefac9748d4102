"""The project's Markdown: its links, its index and its tutorial."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import daemon_in, environment

ROOT = Path(__file__).parents[1]
FOLDERS = ("benchmarks", "deploy", "docker", "docs", "examples", "streamctx", "tests")
PAGES = sorted([*ROOT.glob("*.md"), *(page for folder in FOLDERS for page in (ROOT / folder).rglob("*.md"))])


def prose(page):
    """Return a page's text without its fenced code."""
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings. Repeats are numbered from 1."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{name}-{repeat}" if repeat else name for name in names for repeat in range(names.count(name))}


def relative_links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if anchor and target.suffix == ".md":
        return target.exists() and anchor in anchors(target)
    return target.exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    assert [link for link in relative_links(page) if not resolves(link, page)] == []


def test_every_page_that_the_code_names_exists():
    sources = [*(ROOT / "streamctx").rglob("*.py"), *(ROOT / "benchmarks").rglob("*.py")]
    text = "".join(source.read_text("utf-8") for source in sources)
    named = set(re.findall(r"\b(?:docs|benchmarks)/[\w/-]+\.md(?:#[\w-]+)?", text))
    assert {link for link in named if not resolves(link, ROOT / "README.md")} == set()


def test_the_readme_links_to_every_page_of_the_manual():
    linked = {ROOT / link for link in relative_links(ROOT / "README.md")}
    assert set((ROOT / "docs").rglob("*.md")) <= linked


@pytest.mark.programs
def test_the_tutorial_shows_what_it_says(tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text("utf-8"), re.DOTALL)
    printed = []
    with daemon_in(tmp_path) as daemon:
        address = daemon.url.removeprefix("http://")
        variables = environment(STREAMCTX_LISTEN=address, no_proxy="127.0.0.1")
        variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
        for block in blocks:
            command = ["bash", "-ec", block.replace("127.0.0.1:8470", address)]
            done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False)
            assert done.returncode == 0, done.stderr
            printed.append(done.stdout)

    _, scores, flagged, *exports = printed
    ours, vote = re.findall(r" 600 +([\d.]+)", scores)
    assert float(ours) > float(vote)
    assert sorted(card["flags"] for card in json.loads(flagged)["annotators"]) == [["inverted"], ["spam"]]
    posteriors = [json.loads(export[export.rindex('{"context"') :]) for export in exports]
    assert [(posterior["label"], posterior["status"]) for posterior in posteriors] == [
        ("cat", "open"),
        ("cat", "settled"),
        ("dog", "settled"),
    ]
