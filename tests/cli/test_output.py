import csv
import errno
import gzip
import json
import stat

import msgspec
import pytest

from streamctx.cli.output import write_posteriors
from streamctx.cli.progress import Progress
from streamctx.core.messages import Posterior
from streamctx.files.formats.sources import load
from streamctx.files.options import ReadOptions
from streamctx.files.posteriors import read_posteriors

COMMON = {"context": "c", "n_labels": 2, "status": "open", "revision": 1, "time": "2020-01-01T00:00:00Z"}
FORMULAS = ["=1+1", "+x", "-x", "@x", "'=x"]


def categorical(item, label="1"):
    fields = {"confidence": 0.75, "probabilities": {label: 0.75}, "other": 0.25, "votes": {label: 2}}
    return Posterior(item=item, label=label, flags=("gold", "against_vote"), **fields, **COMMON)


POSTERIORS = [
    *(categorical(text, text) for text in (*FORMULAS, "1", 'a "b",\tc\nd', "a\rb", "a;b", "é")),
    Posterior(item="scalar", label=-2.5, stddev=0.5, flags=(), **COMMON),
    Posterior(item="vector", label=[-1.0, 2.0], stddev=[0.5, 0.5], flags=(), **COMMON),
]


@pytest.mark.parametrize("name", ["p.jsonl", "p.json", "p.csv", "p.TSV", "p.csv.gz", "p"])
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
