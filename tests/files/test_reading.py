import csv
import gzip
import io
import json

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamctx.config.model import ModelSettings
from streamctx.core import limits
from streamctx.core.events import Events, Kind
from streamctx.files import reading
from streamctx.files.errors import FileError
from streamctx.files.formats import text
from streamctx.files.options import ReadOptions
from streamctx.ingest.decode import Decoder
from tests.files.rows import rows_of

HEADER = "item,annotator,label\n"
CLEAN = HEADER + "p1,zoë,cat\np1,bob,dog\np2,bob,café\n"
ROWS = [("default", "p1", "zoë", "cat"), ("default", "p1", "bob", "dog"), ("default", "p2", "bob", "café")]
OBJECTS = list(csv.DictReader(io.StringIO(CLEAN)))
LINES = "".join(json.dumps(row) + "\n" for row in OBJECTS)

SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Results, by item\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("cat\n", "cat\n\n  \n,,\n") + ",,\n\n",
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "short rows": CLEAN.replace("label", "label,comment"),
    "joined files": CLEAN.replace("p2", "\ufeff" + HEADER + "p2"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "crowd-kit": CLEAN.replace(HEADER, "task,worker,label\n"),
    "other names": CLEAN.replace(HEADER, "Subject ID, RATER ,Response\n"),
    "json lines": LINES,
    "json lines with gaps": "// export\n" + LINES.replace("\n", "\n\n"),
    "json lines with other names": LINES.replace("item", "Task").replace("label", "answer"),
    "json array": json.dumps(OBJECTS),
    "indented json array": json.dumps(OBJECTS, indent=2).replace("}\n]", "},\n]"),
    "indented json objects": "".join(json.dumps(row, indent=2) + "\n" for row in OBJECTS),
}


@pytest.mark.parametrize("form", SAVED)
def test_however_it_was_saved_a_file_gives_the_same_rows(read, form):
    result = read(SAVED[form])
    assert (result.rows, result.skipped) == (ROWS, {})


def test_stdin_is_read_gzipped_or_not(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(LINES.encode()))))
    assert rows_of(next(reading.read("-", ModelSettings()).events())) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "labels.csv: the file is empty"),
        (b"PK\x03\x04", "an archive, or a damaged or locked workbook"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        ((HEADER + "p1,w,こいぬ、\n").encode("shift_jis"), "line 2: .*--encoding"),
        (
            "Title\nitem;who;label\na;b;c\n",
            "line 2: found no annotator column among 'item', 'who', 'label'.*--annotator-c",
        ),
        (
            "task,subject,worker,label\n",
            "'task' and 'subject' could each be the item\n.*: --item-column task\n.*: --item-column subject",
        ),
        ("item,annotator,label,label\n", "rename one"),
        (HEADER + "a,w,1\nb,w,2.5\nc,w,3\n", "line 3: `label` '2.5' is fractional.*--type"),
        ("item;annotator;label\na;w;1\nb;w;2,5\n", "line 3: `label` '2,5' looks fractional.*--type"),
        (HEADER + "a,,1\nb,,2\nc,w,3\n", r"line 2: `annotator` is missing or blank \(2 rows cannot be used, and 1 can"),
        (json.dumps(OBJECTS, indent=1).replace('"dog"', "dog"), "line 10: not valid JSON"),
        (json.dumps(OBJECTS)[:-1], "cut short"),
        ('{"item": "a", "label": 1}\n', "found no annotator column"),
    ],
    ids=lambda value: None if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_file_that_cannot_be_read_gets_a_message_with_its_line_and_cause(read, content, message):
    with pytest.raises(FileError, match=message):
        read(content)


def test_a_named_encoding_is_used(read):
    assert read((HEADER + "p1,w,кошка\n").encode("cp1251"), encoding="cp1251").labels == ["кошка"]


def test_named_columns_win_over_the_usual_names(read):
    columns = {"context": "task", "item": "id", "annotator": "Who", "label": "verdict", "time": ""}
    result = read("id,task,who,label,verdict,time\n4,pets,w,x,cat,slow\n", columns=columns)
    assert (result.rows, result.events.id.tolist()) == ([("pets", "4", "w", "cat")], [""])
    with pytest.raises(FileError, match="no column 'when'"):
        read(CLEAN, columns={"time": "when"})


def test_bad_rows_are_skipped_and_reported_by_line(read):
    good = "".join(f"g{n},w,cat\n" for n in range(6))
    bad = 'a,w\nb,w,1,5\nc,w,"two\nlines"\nd,w,"open\ne,w,#REF!\n1.23457E+11,w,cat\nTotal,,9\n'
    result = read(HEADER + bad + good)
    assert result.labels == ["two\nlines"] + ["cat"] * 6
    expected = {2: "2 fields", 3: "4 fields", 6: "quote", 7: "spreadsheet's error", 8: "rounded", 9: "`annotator`"}
    assert list(result.skipped) == list(expected)
    assert all(cause in result.skipped[line] for line, cause in expected.items())
    assert "skipped 6 rows" in result.said


def test_a_short_row_and_a_long_one_do_not_cancel_out(read):
    result = read(HEADER + "a,w\nb,w,cat,x\nc,w,cat\nd,w,cat\n")
    assert ([row[1] for row in result.rows], list(result.skipped)) == (["c", "d"], [2, 3])


def test_a_quote_in_unquoted_tsv_is_text(read):
    assert read('item\tannotator\tlabel\n"Hi" she said\tw\tcat\n').rows[0][1] == '"Hi" she said'


def test_a_bad_json_line_costs_only_itself(read):
    result = read(
        '{"item": "a", "annot\n' + LINES + '2020-01-01 done\n{"item": [], "annotator": 1, "label": 1}\n' + LINES,
        "l.jsonl",
    )
    assert (result.rows, list(result.skipped)) == (ROWS * 2, [1, 5, 6])
    assert "skipped 3 rows" in result.said


def test_strict_reading_stops_at_a_bad_row(read):
    with pytest.raises(FileError, match="line 5"):
        read(CLEAN + "p3,,cat\n", strict=True)


def test_na_is_a_class_with_a_warning_unless_named_as_missing(read):
    content = HEADER + "a,w,NA\nb,w,-1\n"
    assert "--missing" in read(content).said
    assert read(content, missing=["na", "-1"]).labels == [None, None]


def test_ids_that_a_data_frame_made_fractional_are_whole_again(read):
    assert [row[1:3] for row in read(HEADER + "7.0,1.0,a\n8.0,1.10,a\n").rows] == [("7", "1.0"), ("8", "1.10")]


@pytest.mark.parametrize("formatted", ["1.024E+03", '"1,024"', "1\u00a0024", "１０２４"])
def test_ids_lose_a_spreadsheets_number_format(read, formatted):
    assert [row[1] for row in read(f"{HEADER}{formatted},w,a\n007,w,a\n").rows] == ["1024", "007"]


def test_a_row_of_dashes_is_no_label(read):
    result = read(CLEAN.replace(HEADER, HEADER + "-,-,-\n"))
    assert (result.rows, list(result.skipped)) == (ROWS, [2])


@pytest.mark.parametrize(
    ("row", "warning"),
    [("p2,BOB,cat", "different annotators"), ("ｐ1,bob,cat", "different items"), ("p2,zoë,Cat.", "different labels")],
)
def test_names_that_only_look_alike_are_pointed_out(read, row, warning):
    assert read(CLEAN + "p2,zoë,CAT\n").said == ""
    assert warning in read(CLEAN + row).said


def test_times_that_look_like_durations_are_pointed_out(read):
    assert "durations" in read("item,annotator,label,time\na,w,x,12.5\n").said


def test_ids_that_only_number_the_rows_cannot_replace_another_files_labels(read):
    content = "id,item,annotator,label\n1,a,w,x\n2,b,w,x\n"
    assert (read(content).events.id.tolist(), "--id-column" in read(content).said) == (["", ""], True)
    assert read(content, columns={"id": "id"}).events.id.tolist() == ["1", "2"]
    assert read(content.replace("2,b", "5,b")).events.id.tolist() == ["1", "5"]


def test_a_table_can_hold_every_op(read):
    result = read("op,item,annotator,label,id\n,a,w,cat,\nRetract,a,,,\nretract,,,,x\ngold,a,,cat,\nexclude,,w,,\n")
    assert result.events.kind.tolist() == [Kind.LABEL, Kind.RETRACT_ITEM, Kind.RETRACT_ID, Kind.GOLD, Kind.EXCLUDE]


@pytest.mark.parametrize("content", ["id,task,worker,label,gold\n1,a,w,dog,cat\n", '{"item": "a", "truth": "cat"}'])
def test_a_gold_file_has_no_annotators_or_ids(read, content):
    result = read(content, gold=True, context="pets")
    assert (result.rows, result.events.id.tolist()) == ([("pets", "a", "", "cat")], [""])
    assert result.events.kind.tolist() == [Kind.GOLD]


def test_untimed_rows_rank_below_timed_ones_and_by_import_then_row(read):
    content = "item,annotator,label,time\nb,w,x,1971-01-01\na,w,y,\na,w,z,\n"
    (timed, second, third), (_, later, _) = (
        list(zip(events.time.tolist(), events.order.tolist(), strict=True))
        for events in (read(content).events, read(content).events)
    )
    assert second < third < later < timed


def test_a_file_sent_as_messages_gives_the_events_that_reading_it_gives(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("op,item,annotator,label,time,id\n,a,w,cat,1970-01-02,k\n,a,v,,,\n,,v,bad,,\nretract,b,,,5,\n")
    direct = Events.concat(reading.read(str(path), ModelSettings(), began=10**15).events())
    decoder = Decoder(ModelSettings())
    for offset, batch in enumerate(reading.read(str(path), ModelSettings(), began=10**15).messages(2)):
        assert len(batch) <= 2
        decoder.add(msgspec.json.encode(batch), source="s", received=0, offset=offset)
    sent, rejections = decoder.take()
    assert (rows_of(sent), rejections) == (rows_of(direct), [])
    for field in ("kind", "time", "id_key"):
        assert getattr(sent, field).tolist() == getattr(direct, field).tolist()


def test_too_many_classes_are_refused_by_the_limit(read):
    content = HEADER + "".join(f"{n},w,{n}\n" for n in range(limits.MAX_CLASSES + 1))
    with pytest.raises(FileError, match=f"limit of {limits.MAX_CLASSES:,}"):
        read(content)
    assert not read(content, settings=ModelSettings(type="scalar")).skipped


SHARED_FIXTURES = settings(max_examples=150, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
CELLS = st.text('ab ,;"\n\té', max_size=5).map(lambda cell: f"x{cell}x")


@SHARED_FIXTURES
@given(st.lists(st.tuples(CELLS, CELLS, CELLS), max_size=12), st.sampled_from(",;\t"), st.integers(1, 60))
def test_what_the_csv_module_writes_is_read_back_wherever_the_blocks_end(read, monkeypatch, rows, separator, block):
    monkeypatch.setattr(text, "_BLOCK", block)
    content = io.StringIO()
    csv.writer(content, delimiter=separator).writerows([("item", "annotator", "label"), *rows])
    assert [row[1:] for row in read(content.getvalue()).rows] == rows


@SHARED_FIXTURES
@given(st.sampled_from(sorted(SAVED)), st.integers(0, 150), st.integers(0, 9), st.text('"\n,[]{}\0\\é1', max_size=3))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(read, form, start, length, replacement):
    content = SAVED[form] if isinstance(SAVED[form], bytes) else SAVED[form].encode()
    try:
        said = read(content[:start] + replacement.encode() + content[start + length :]).said
    except FileError as error:
        said = str(error)
    assert not said or "labels.csv" in said


def test_every_public_data_set_reads_as_it_is(datasets):
    paths = sorted(datasets.glob("*/*/*.csv"))
    assert paths
    for path in paths:
        group = path.parent.parent.name
        declared = ModelSettings(type=group if group in ("scalar", "vector") else None)
        file = reading.read(str(path), declared, ReadOptions(gold=path.stem == "gold", strict=True))
        assert file.n_events == len(path.read_bytes().splitlines()) - 1


def test_an_unnamed_column_of_questions_is_pointed_out(read):
    content = "item,question,annotator,label\np,toxic,w,no\np,funny,w,yes\n"
    with pytest.raises(FileError, match="--context-column question"):
        read(content)
    assert read(content, columns={"context": "question"}).said == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["McÉvoy", "Zoë", "€5", "Müller–Lüdenscheidt"])
def test_western_text_is_read_in_any_usual_encoding(read, name, encoding):
    found = read((HEADER + f"p1,{name},cat\n").encode(encoding))
    assert found.rows == [("default", "p1", name, "cat")]
    assert ("--encoding" in found.said) == (encoding == "cp1252")


def test_another_code_page_gets_a_note_that_shows_what_was_read_and_names_the_flag(read):
    content = (HEADER + "p1,w,кошка\n").encode("cp1251")
    assert "line 2 has 'êîøêà'; name another encoding with --encoding" in read(content).said
    assert read(content, encoding="cp1251").labels == ["кошка"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("inside", ["\n", "\r\n", "\r"])
def test_a_line_break_inside_a_quoted_cell_stays_as_it_is(read, inside, line_end):
    content = f'item,annotator,label{line_end}"one{inside}two",w,cat{line_end}three,w,dog{line_end}'
    assert [item for _, item, _, _ in read(content).rows] == [f"one{inside}two", "three"]


@pytest.mark.parametrize("text", ["\x1b[32mé\x1b[0m", "\x01\x02\x03é", "§¶†‡" * 50, "ÀÉÎÕÜàéîõü", "a狡б깡ع", "Ã©"])
@pytest.mark.parametrize("rows_before", [0, 600_000])
@pytest.mark.slow
def test_utf8_is_read_as_such_however_odd_its_text_and_however_late(read, text, rows_before):
    found = read(HEADER + "item-with-a-long-name,w,cat\n" * rows_before + f"p1,{text},cat\n")
    assert found.events.annotator.values[-1] == text
    assert "--encoding" not in found.said


@pytest.mark.parametrize("label", ["\x1b[1;31mcat\x1b[0m", "<b>cat</b>&nbsp;", "<span class=x>cat</span>"])
def test_a_class_in_colour_codes_or_html_stays_apart_with_a_warning(read, label):
    result = read(f"item,annotator,label\np1,ann,cat\np1,bob,{label}\n")
    assert result.labels == ["cat", label]
    assert "look alike" in result.said


@pytest.mark.parametrize("labels", [("<cat>", "<dog>"), ("List<int>", "List<str>"), ("<b>cat</b>", "<b>dog</b>")])
def test_classes_that_differ_inside_angle_brackets_do_not_look_alike(read, labels):
    assert "look alike" not in read("item,annotator,label\np1,ann,{}\np1,bob,{}\n".format(*labels)).said


def test_a_class_with_a_tab_in_it_gets_a_warning(read):
    assert "'cat\\tdog' is read as one class" in read("item,annotator,label\np1,ann,cat\np1,bob,cat\tdog\n").said


@pytest.mark.parametrize(
    ("row", "warning"), [("NaN,ann,cat", "'NaN' is read as one item"), ("p1,n/a,cat", "'n/a' is read as one annotator")]
)
def test_a_name_that_spells_a_missing_value_is_kept_with_a_warning(read, row, warning):
    result = read(f"item,annotator,label\np1,Nan,cat\n{row}\n")
    assert len(result.rows) == 2
    assert warning in result.said
    assert "'Nan' is read" not in result.said


def test_a_fraction_ends_the_reading_unless_its_row_is_refused_for_another_reason(read):
    assert read(HEADER + "p1,ann,1\np2,ann,2\nmean,,1.5\n").labels == ["1", "2"]
    with pytest.raises(FileError, match=r"line 4: `label` '1\.5' is fractional"):
        read(HEADER + "p1,ann,1\np2,ann,2\np3,ann,1.5\n")
