"""The package keeps the shape that docs/architecture.md describes. `make lint` checks its layers."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import streamctx
from streamctx.core.label_types import LABEL_TYPES
from streamctx.labeltypes import FOLDERS

PACKAGE = Path(streamctx.__file__).parent


@pytest.fixture(scope="module")
def imports():
    """Each module's imports, with those that are deferred or only for type checking."""
    graph = grimp.build_graph("streamctx", cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def test_no_modules_import_each_other_in_a_circle(imports):
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


@pytest.mark.parametrize("folder", FOLDERS)
def test_nothing_outside_a_label_types_folder_imports_from_it(imports, folder):
    own = {module for module in imports if f"{module}.".startswith(f"streamctx.labeltypes.{folder}.")}
    assert own
    assert {module for module, imported in imports.items() if imported & own} <= own


def test_few_lines_outside_the_label_types_name_one():
    plain_words = {"text"}  # which counts only in quotes, beside `type`
    names = "|".join(LABEL_TYPES.keys() - plain_words)
    naming = re.compile(rf'(?<![a-z])({names})s?\b|type\b.{{0,6}}"text"|comparison', re.IGNORECASE)
    exempt = (PACKAGE / "labeltypes", PACKAGE / "files" / "platforms")
    sources = [path for pattern in ("*.py", "*.js", "*.html") for path in PACKAGE.rglob(pattern)]
    lines = [
        f"{path.relative_to(PACKAGE)}: {line.strip()}"
        for path in sources
        if not any(map(path.is_relative_to, exempt))
        for line in path.read_text(encoding="utf-8").splitlines()
        if naming.search(line)
    ]
    assert len(lines) <= 30, "\n".join(lines)
