"""Workbooks and Parquet, whose cells have types."""

import json
from datetime import datetime
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamctx.files.formats import sources

LONG = [["item", "annotator", "label"], [1, "ann", 4], [1, "bob", 4.0], [2, "ann", True]]


def workbook(hidden=(), merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save("book.xlsx")
    return "book.xlsx"


def test_numbers_and_booleans_read_as_they_do_in_a_csv_file_below_a_title(run):
    found = run(workbook(Labels=[["Round two"], [], *LONG]))
    assert found.items == {"1": {"4": 2}, "2": {"true": 1}}
    assert found.remarks == ["book.xlsx, sheet 'Labels': passed over 2 rows above the header"]


def test_dates_order_the_rows(run):
    later, earlier = datetime(2026, 5, 1), datetime(2026, 1, 5)  # noqa: DTZ001 (a workbook has no zones)
    rows = [["item", "annotator", "label", "time"], ["a", "w", "new", later], ["a", "w", "old", earlier]]
    assert run(workbook(Labels=rows), "--repeats", "last").items == {"a": {"new": 1}}


def test_each_sheet_can_be_one_rater(run):
    sheets = {name: [["item", "label"], ["a", label]] for name, label in (("Ann", "x"), ("Bob", "x"), ("Cy", "y"))}
    found = run(workbook(Instructions=[["Read each text."]], **sheets), "--annotators", "cards.jsonl")
    assert found.items == {"a": {"x": 2, "y": 1}}
    assert {json.loads(line)["annotator"] for line in Path("cards.jsonl").read_text().splitlines()} == set(sheets)
    assert "passed over the sheets 'Instructions'; --sheet chooses" in found.said


def test_sheets_that_ask_different_questions_are_not_merged(run):
    book = workbook(**{name: [LONG[0], ["a", "ann", label]] for name, label in (("Mood", "glad"), ("Topic", "sport"))})
    assert "--context '{sheet}'" in run(book).said
    assert run(book, "--context", "{sheet}").votes == {("Mood", "a"): {"glad": 1}, ("Topic", "a"): {"sport": 1}}
    assert run(book, "--sheet", "Topic").items == {"a": {"sport": 1}}
    assert "there is no sheet 'Other' (--sheet) among 'Mood', 'Topic'" in run(book, "--sheet", "Other").said


def test_gold_can_be_a_sheet_of_the_same_workbook(run):
    book = workbook(Labels=LONG, Gold=[["item", "label"], [2, 4]])
    assert run(book, "--gold", book).items == {"1": {"4": 2}, "2": "4"}


def test_a_hidden_sheet_is_named_and_not_read(run):
    found = run(workbook(hidden=["Old"], Labels=LONG, Old=[LONG[0], [9, "ann", 1]]))
    assert set(found.items) == {"1", "2"}
    assert "hidden sheets 'Old'" in found.said


def test_a_cell_that_is_merged_downwards_speaks_for_its_rows(run):
    book = workbook(merged=["A2:A3"], Labels=[LONG[0], ["a", "ann", "x"], [None, "bob", "x"]])
    assert run(book).items == {"a": {"x": 2}}


def test_a_bad_row_is_named_by_its_sheet_and_row(run):
    assert "sheet 'Labels', row 5: `annotator` is missing" in run(workbook(Labels=[*LONG, [3, None, 4]])).said


def parquet(**columns):
    pq.write_table(pa.table(columns), "a.parquet")
    return "a.parquet"


def test_parquet_may_be_long_or_wide_or_hold_lists(run):
    assert run(parquet(task=[1, 1], worker=["a", "b"], label=[4.0, None])).items == {"1": {"4": 1}}
    assert run(parquet(id=["s"], rater_1=[True], rater_2=[True])).items == {"s": {"true": 2}}
    found = run(parquet(item=["s", "s"], annotator=["a", "b"], label=[["x", "y"], ["x"]]))
    assert found.votes == {("default/x", "s"): {"yes": 2}, ("default/y", "s"): {"yes": 1, "no": 1}}


def test_parquet_that_is_cut_short_or_lacks_its_library_gets_the_cause(run, monkeypatch):
    path = Path(parquet(item=["s"], annotator=["a"], label=["x"]))
    path.write_bytes(path.read_bytes()[:-20])
    assert "damaged or cut short" in run(path).said
    monkeypatch.setattr(sources, "find_spec", lambda name: None)
    assert "`parquet` extra" in run(path).said


@pytest.mark.parametrize("command", ["aggregate", "send"])
def test_a_dry_run_shows_how_a_file_is_understood_and_does_nothing_else(run, command):
    flags = ["--output", "out.csv"] if command == "aggregate" else []
    found = run(workbook(Labels=LONG), "--dry-run", *flags, command=command)
    columns = "item 'item', annotator 'annotator', label 'label'"
    assert (
        found.said == f"book.xlsx, sheet 'Labels': workbook; a row for each label ({columns}); 1 context ('default')\n"
    )
    assert json.loads(found.out.splitlines()[0]) == {
        "context": "default",
        "item": "1",
        "annotator": "ann",
        "label": "4",
    }
    assert (found.code, Path("out.csv").exists()) == (0, False)
