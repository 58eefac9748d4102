import csv
import errno
import gzip
import io
import json
import stat

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamctx.cli.output import extension, write
from streamctx.core.events import Column
from streamctx.core.mappings import Mappings
from streamctx.core.messages import Posterior
from streamctx.core.progress import Progress
from streamctx.engine.publish.fields import columns_of
from streamctx.files.formats.sources import load
from streamctx.files.options import ReadOptions
from streamctx.files.posteriors import read_posteriors
from streamctx.files.writers import delimited
from streamctx.files.writers.delimited import escape_formula
from streamctx.files.writers.results import encode_posteriors

COMMON = {"context": "c", "n_labels": 2, "status": "open", "revision": 1, "time": "2020-01-01T00:00:00Z"}
FORMULAS = ["=1+1", "+x", "-x", "@x", "'=x"]


def write_posteriors(pages, path, **options):
    write(encode_posteriors(pages, extension(path), **options), path)


def categorical(item, label="1"):
    fields = {"confidence": 0.75, "probabilities": {label: 0.75}, "other": 0.25, "votes": {label: 2}}
    return Posterior(item=item, label=label, flags=("gold", "against_vote"), **fields, **COMMON)


POSTERIORS = [
    *(categorical(text, text) for text in (*FORMULAS, "1", 'a "b",\tc\nd', "a\rb", "a;b", "é")),
    Posterior(item="scalar", label=-2.5, stddev=0.5, flags=(), **COMMON),
    Posterior(item="typed", type="text", label="[1]", flags=(), **COMMON),
    Posterior(item="vector", label=[-1.0, 2.0], stddev=[0.5, 0.5], flags=(), **COMMON),
]


@pytest.mark.parametrize("name", ["p.jsonl", "p.json", "p.csv", "p.TSV", "p.csv.gz", "p.parquet", "p"])
def test_every_format_reads_back_as_it_was_written(tmp_path, name):
    write_posteriors([POSTERIORS[:3], [], POSTERIORS[3:]], tmp_path / name)
    assert read_posteriors(load(str(tmp_path / name), ReadOptions())) == POSTERIORS


def test_json_is_one_array_and_gz_is_gzip(tmp_path):
    write_posteriors([POSTERIORS[:3], POSTERIORS[3:]], tmp_path / "p.json.gz")
    assert json.loads(gzip.decompress((tmp_path / "p.json.gz").read_bytes())) == json.loads(
        msgspec.json.encode(POSTERIORS)
    )


def test_no_text_in_csv_is_a_formula_and_numbers_stay_numbers(tmp_path):
    write_posteriors([[*POSTERIORS, categorical("x", "-1")]], tmp_path / "p.csv")
    with (tmp_path / "p.csv").open(encoding="utf-8", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {cell for cell in cells if cell.startswith(tuple("=+-@"))} == {"-2.5", "-1"}


@pytest.mark.parametrize(("name", "item"), [("p.csv", "a;=1+1"), ("p.csv", "a\t=1+1"), ("p.tsv", "a,=1+1")])
def test_a_name_that_another_separator_would_cut_is_quoted(tmp_path, name, item):
    write_posteriors([[categorical(item), categorical("plain")]], tmp_path / name)
    text = (tmp_path / name).read_text()
    assert f'"{item}"' in text
    assert '"plain"' not in text


TEXTS = st.text("a1 ,;\t\r\n\"'=-＋\0é", max_size=4)
VALUES = (TEXTS, st.none(), st.integers(-9, 9), st.floats(-9, 9), st.dictionaries(TEXTS, st.integers(0, 9), max_size=2))
COLUMNS = st.sampled_from([*VALUES, st.one_of(*VALUES, st.booleans(), st.lists(TEXTS))])


@given(st.lists(COLUMNS.flatmap(lambda values: st.lists(values, min_size=3, max_size=3)), min_size=2, max_size=4))
@pytest.mark.parametrize("separator", ",\t")
def test_columns_are_written_as_the_csv_module_would_write_their_rows(separator, columns):
    def cell(value):
        if value is None:
            return ""
        return escape_formula(value) if isinstance(value, str) else msgspec.json.encode(value).decode()

    expected, others = io.StringIO(), set(",;\t") - {separator}
    for row in zip(*columns, strict=True):
        is_ambiguous = any(isinstance(value, str) and others & set(value) for value in row)
        quoting = csv.QUOTE_ALL if is_ambiguous else csv.QUOTE_MINIMAL
        csv.writer(expected, delimiter=separator, quoting=quoting).writerow(map(cell, row))
    assert delimited.rows(columns, separator).decode() == expected.getvalue()


NAMES = st.lists(st.text('a%s",\n', max_size=3), min_size=1, max_size=3, unique=True).map(tuple)


@given(st.lists(st.tuples(NAMES, st.lists(st.integers(0, 2), min_size=3, max_size=3)), min_size=1, max_size=6))
@pytest.mark.parametrize("are_counts", [True, False])
def test_a_matrix_of_mappings_is_written_as_its_dicts_would_be(are_counts, rows):
    names, numbers = zip(*rows, strict=True)
    counts = np.array(numbers).T
    mappings = Mappings(Column.of(names), counts if are_counts else counts / 7e5, without_zeros=are_counts)
    assert delimited.rows([mappings], ",") == delimited.rows([list(mappings)], ",")


@pytest.mark.parametrize("extension", [".jsonl", ".json", ".csv", ".tsv", ".parquet"])
def test_columns_and_messages_give_the_same_file(extension):
    from_columns = encode_posteriors([columns_of(POSTERIORS)], extension)
    assert b"".join(from_columns) == b"".join(encode_posteriors([POSTERIORS], extension))


@pytest.mark.parametrize("name", ["p.jsonl", "p.json", "p.csv", "p.tsv", "p.parquet"])
def test_a_label_that_is_a_list_of_objects_is_written_as_json(tmp_path, name):
    labels = [[{"start": 0, "end": 2, "class": 'a,\t"b'}], []]
    posteriors = [Posterior(item="i", label=label, confidence=0.5, flags=(), **COMMON) for label in labels]
    write_posteriors([posteriors], tmp_path / name)
    source = load(str(tmp_path / name), ReadOptions()).sources[0]
    table = source.table(lambda header: "label" in header, source.report)
    assert [json.loads(row["label"]) for _, row in table.rows(table.header, needed=0)] == labels


def test_later_columns_come_last_so_that_the_others_keep_their_places(tmp_path):
    write_posteriors([[categorical("i", "cat")]], tmp_path / "p.csv", class_columns=True)
    header = (tmp_path / "p.csv").read_text().splitlines()[0]
    assert header.endswith(",revision,time,mean,p_cat,type,rank_low,rank_high,dropped")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def pages():
        yield POSTERIORS
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "p.jsonl"
    path.write_text("old")
    with pytest.raises(OSError, match=r"p\.jsonl"):
        write_posteriors(pages(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_replacing_a_file_keeps_its_link_and_its_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link.jsonl"
    target.touch(0o600)
    link.symlink_to(target)
    write_posteriors([POSTERIORS], link)
    assert (link.is_symlink(), stat.S_IMODE(target.stat().st_mode)) == (True, 0o600)
    assert target.stat().st_size


def test_progress_shows_only_once_work_has_run_long(capsys):
    times = iter([0, 1, 6, 7, 12])
    with Progress(lambda: next(times)) as progress:
        for step in "abcd":
            progress.show(step)
    assert capsys.readouterr() == ("", "b\nd\n")
