import csv
import io

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamctx.files.formats import regular_csv

CELLS = st.text('ab,"\né ', max_size=4) | st.text("ab", min_size=7, max_size=18)


def rows_and_lines(encoded):
    lines, columns = encoded
    return [list(row) for row in zip(*(column.tolist() for column in columns), strict=True)], lines.tolist()


def by_the_csv_module(text):
    reader, rows, lines = csv.reader(io.StringIO(text), strict=True), [], [0]
    for row in reader:
        rows.append(row)
        lines.append(reader.line_num)
    return rows, lines[:-1]


@given(
    st.lists(st.tuples(CELLS, CELLS).filter(any), min_size=1, max_size=8),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
@settings(deadline=None)
def test_well_formed_csv_is_read_as_the_csv_module_reads_it(rows, quoting):
    text = io.StringIO()
    csv.writer(text, quoting=quoting, lineterminator="\n").writerows(rows)
    assert rows_and_lines(regular_csv.encode(text.getvalue(), ",", 2, [0, 1])) == by_the_csv_module(text.getvalue())


@given(
    st.lists(st.lists(CELLS, min_size=3, max_size=3).filter(any), min_size=1, max_size=8),
    st.sampled_from(["\n", "\r\n"]),
)
@settings(deadline=None)
def test_a_table_of_nearly_only_empty_cells_is_read_alike(rows, line_end):
    text, gap = io.StringIO(), [""] * 500
    csv.writer(text, lineterminator=line_end).writerows(
        [first, *gap, middle, *gap, last] for first, middle, last in rows
    )
    encoded = regular_csv.encode(text.getvalue(), ",", 1003, range(1003))
    assert rows_and_lines(encoded) == by_the_csv_module(text.getvalue())


def test_a_long_note_that_is_not_asked_for_does_not_hinder_a_sparse_table():
    encoded = regular_csv.encode(f"{'note ' * 60},a{',' * 499}\n", ",", 501, range(1, 501))
    assert rows_and_lines(encoded) == ([["a"] + [""] * 499], [0])


@given(st.text('a,"\n', max_size=12))
@settings(max_examples=500, deadline=None)
def test_anything_else_is_declined_rather_than_misread(text):
    if encoded := regular_csv.encode(text + "\n", ",", 2, [0, 1]):
        assert rows_and_lines(encoded) == by_the_csv_module(text + "\n")


def test_cells_that_share_a_hash_are_not_merged(monkeypatch):
    monkeypatch.setattr(regular_csv, "_MIX", np.uint64(0))
    assert regular_csv.encode("11111111x,a\n22222222x,a\n", ",", 2, [0]) is None


def test_cells_that_share_a_slot_are_not_merged(monkeypatch):
    monkeypatch.setattr(regular_csv, "_SLOT_BITS", 1)
    _, (column,) = regular_csv.encode("".join(f"{cell},x\n" for cell in "edcbaabcde"), ",", 2, [0])
    assert (column.values, column.tolist()) == (list("edcba"), list("edcbaabcde"))
