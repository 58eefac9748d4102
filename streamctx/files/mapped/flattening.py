"""Follow a format's paths through a table's records, to make a plain table with a row for each label."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from hashlib import blake2b
from itertools import combinations
from pathlib import Path
from typing import TypeAlias

from msgspec import UNSET

from streamctx.config.model import ContextSettings
from streamctx.core.fields import shown
from streamctx.files.answers import Answers
from streamctx.files.cells.values import cell_text, is_free_text, names_in_order, structure
from streamctx.files.formats.table import Grid, Table
from streamctx.files.layouts import long
from streamctx.files.layouts.columns import NAMEABLE
from streamctx.files.layouts.other_columns import has_failed
from streamctx.files.mapped.formats import WITH_SIDES, Format
from streamctx.files.mapped.paths import Expression
from streamctx.files.platforms import marks
from streamctx.files.sides import SIDES, side_columns

Cells: TypeAlias = dict[str, str]
Row: TypeAlias = tuple[int, Cells]
"""A line, and the cell of each field of one label."""


def read(table: Table, form: Format, answers: Answers) -> None:
    """Add the labels of a table. Each of the format's `votes` has all its paths."""
    options, report, paths = answers.options, answers.report, form.votes[0]
    with report.failing_at(None):
        rows = list(_rows(table, form, answers))
    for field, name in options.columns.items():
        if name and field != "error" and not any(cells[field] for _, cells in rows):
            raise report.error(f"there is nothing at {shown(name)} (--{field}-column)")
    if options.rankings:
        rows = [(line, pair) for line, cells in rows for pair in _pairs(line, cells, answers)]
    _name_annotators(rows, form, answers)
    is_by_winner = options.rankings or paths.get("left") == paths["label"]
    if options.rankings or form.has_sides:
        _prepare_sides(rows, answers, is_by_winner=is_by_winner)
        answers.options = replace(options, sides=side_columns(ContextSettings(type=WITH_SIDES)))
    elif form.keys:
        rows = _without_free_text(rows, answers)
    if rows:  # a side keeps its heading, which a label may name
        names = {field: paths[field] if field in SIDES and not is_by_winner else field for field in rows[0][1]}
        cells = [list(map(own.__getitem__, names)) for _, own in rows]
        grid = Grid(report, list(names.values()), table.header_line, [line for line, _ in rows], cells)
        with report.failing_at(None):
            long.find(grid, replace(answers.options, columns={f: names.get(f, "") for f in NAMEABLE})).read(answers)
    described = ", ".join(f"{field} {shown(path)}" for field, path in paths.items() if field in NAMEABLE)
    report.layout = form.name if form.keys else f"{form.name} ({described})"


def _rows(table: Table, form: Format, answers: Answers) -> Iterator[Row]:
    votes = [{field: Expression(text, table.header) for field, text in vote.items()} for vote in form.votes]
    for line, given in table.one_by_one():
        record = form.reshape(given)
        for fields in votes:
            for keys in fields["label"].matches(record):
                label = form.read_label(fields["label"].value(record, keys), record)
                cells = {field: path.name(record, keys) for field, path in fields.items() if field != "label"}
                if "error" in cells and has_failed(form.votes[0]["error"], cells.pop("error")):
                    label = None
                if form.keys and dict in map(type, label if isinstance(label, list) else [label]):
                    answers.unsupported(answers.context_of(cells.get("context")), "structured answers")
                elif label is UNSET:
                    answers.report.left_out["drafts and answers that are no votes"] += 1
                else:
                    yield line, cells | {"label": cell_text(label)}


def _pairs(line: int, cells: Cells, answers: Answers) -> Iterator[Cells]:
    """Yield a vote for each two candidates of a ranking, which is a list or text."""
    ranked = structure(cells["label"])
    names = [cell_text(name).strip() for name in ranked] if isinstance(ranked, list) else names_in_order(cells["label"])
    if len(set(names)) == len(names) > 1:
        yield from (cells | {"left": won, "right": lost, "label": won} for won, lost in combinations(names, 2))
    elif cells["label"]:
        answers.report.skip(line, f"`label` {shown(cells['label'])} is not a list of different candidates")


def _name_annotators(rows: list[Row], form: Format, answers: Answers) -> None:
    """Give an annotator to the rows that have none: the person whose file it is, or else somebody new for each."""
    options = answers.options
    is_of_many = options.anonymous or "*" in form.votes[0]["label"] or (form.has_sides and not options.sides)
    owner = options.annotator if is_of_many else answers.default_annotator
    if form.in_own_folder:
        owner = owner or Path(answers.report.file).resolve().parent.name
    if options.columns.get("annotator") or not (owner or is_of_many or form.has_sides):
        return
    for _, cells in rows:
        if not cells.get("annotator"):
            cells["annotator"] = owner or answers.anonymous(*map(cells.get, ("context", "item", *SIDES, "prompt")))


def _prepare_sides(rows: list[Row], answers: Answers, *, is_by_winner: bool) -> None:
    """Declare the contexts, and give each battle that has no prompt one of its own.

    Sides that only say who won are placed by a hash, or the wins would pass for a bias toward the left.
    """
    n_battles, prefix = Counter[tuple[str, ...]](), answers.report.prefix
    contexts = {given: given or marks.own_context(answers, WITH_SIDES) for given in {c.get("context") for _, c in rows}}
    answers.questions.types |= dict.fromkeys(map(answers.context_of, contexts.values()), WITH_SIDES)
    with_corrections = {name for name in contexts.values() if answers.settings_of(name).repeats in ("first", "last")}
    for _, cells in rows:
        context = cells["context"] = contexts[cells.get("context")]
        sides = sorted((cells["left"], cells["right"]))
        battle, prompt = (context, cells.get("annotator", ""), *sides), cells.get("prompt") or cells.get("item", "")
        if not (prompt or cells.get("sample") or context in with_corrections):
            n_battles[battle] += 1
            prompt = f"{prefix}{n_battles[battle]}"
        cells["prompt"] = prompt
        if is_by_winner:
            is_swapped = blake2b(ascii((battle, prompt.rpartition(":")[2])).encode()).digest()[0] % 2
            cells["left"], cells["right"] = reversed(sides) if is_swapped else sides


def _without_free_text(rows: list[Row], answers: Answers) -> list[Row]:
    counts: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for _, cells in rows:
        counts[cells.get("context")][cells["label"]] += not cells["label"].startswith("[")
    typed = {
        c for c, own in counts.items() if answers.questions.undeclared(answers.context_of(c)) and is_free_text(own)
    }
    for _, cells in rows:
        if cells.get("context") in typed:
            answers.free_text(answers.context_of(cells.get("context")))
    return [(line, cells) for line, cells in rows if cells.get("context") not in typed]
