import pytest

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.times import iso_time
from streamctx.core.values import as_reals
from streamctx.files.errors import FileError

SCALAR, VECTOR = ModelSettings(type="scalar"), ModelSettings(type="vector")


def timed(*times):
    return "item|annotator|label|time\n" + "".join(f"{item}|w|x|{time}\n" for item, time in enumerate(times))


def labelled(*labels):
    return "item|annotator|label\n" + "".join(f"a|w|{label}\n" for label in labels)


@pytest.mark.parametrize(
    "time",
    [
        *(
            "13/01/2020 21:30",
            "1/13/2020 9:30 PM",
            "1/13/20 9:30:00\u202fp.m.",
            "13.01.2020 21:30:00",
            "2020/01/13 21:30",
        ),
        *("13 Jan 2020 21:30", "January 13th, 2020 at 9:30 pm", "13-Jan-20 21:30", "2020-01-13 21:30:00 UTC"),
        *("Mon Jan 13 13:30:00 PST 2020", "Mon, 13 Jan 2020 22:30:00 +0100", "2020-01-13 16:30:00 -0500"),
        *("Mon Jan 13 2020 22:30:00 GMT+0100 (Central European Time)", "2020/01/13T21:30:00Z", "2020-1-13 21:30"),
        *("43843.895833", "43843,895833", "1578951000", "1578951000000", "1.578951000e+09"),
    ],
)
def test_every_spelling_of_a_time_is_the_same_instant(read, time):
    assert iso_time(int(read(timed(time)).events.time[0])) == "2020-01-13T21:30:00+00:00"


def test_one_date_tells_the_order_of_all(read):
    assert iso_time(int(read(timed("01/02/2020", "13/02/2020")).events.time[0])).startswith("2020-02-01")
    assert iso_time(int(read(timed("01/02/2020", "02/13/2020")).events.time[0])).startswith("2020-01-02")


def test_a_date_that_could_be_either_way_round_needs_the_option(read):
    content = timed("03/03/2020", "01/02/2020")
    with pytest.raises(FileError, match=r"line 3: `time` '01/02/2020' .*--date-order"):
        read(content)
    assert iso_time(int(read(content, date_order="dmy").events.time[1])).startswith("2020-02-01")


@pytest.mark.parametrize(
    "time", ["31/02/2020", "09:30", "13 Jan 2020 21:30 IST", "soon", "1.57895E+09", "2020-01-13 25:00"]
)
def test_a_time_that_cannot_be_read_skips_its_row(read, time):
    assert "--time-column" in read(timed(time, "2020-01-13")).skipped[2]


@pytest.mark.parametrize(
    "labels",
    [
        *(
            ("1234.5", "-2", "1000"),
            ("1234,5", "-2", "1000"),
            ("1234.5", "2-", "1000"),
            ("1.234,5", "-2", "1.000"),
            ("1,234.5", "(2)", "1,000"),
        ),
        *(("1\u00a0234,5", "−2", "1 000"), ("1'234.5", "2-", "１０００"), ("1,2345E+03", "-2,0", "1e3")),
    ],
)
def test_every_spelling_of_a_number_is_the_same_number(read, labels):
    assert [as_reals(label)[0] for label in read(labelled(*labels), settings=SCALAR).labels] == [1234.5, -2, 1000]


def test_a_comma_that_could_be_either_mark_needs_the_option(read):
    content = labelled("7", "1,234")
    with pytest.raises(FileError, match=r"line 3: `label` '1,234' may be 1234 or 1\.234.*--decimal"):
        read(content, settings=SCALAR)
    assert read(content, settings=SCALAR, decimal="comma").labels == ["7", "1.234"]
    assert read(content, settings=SCALAR, decimal="point").labels == ["7", "1234"]


@pytest.mark.parametrize("label", ["about 5", "5 kg", "10²", "1,2,3", "-", "inf"])
def test_what_is_not_a_number_is_not_guessed_at(read, label):
    assert list(read(labelled(label, "1"), settings=SCALAR).skipped) == [2]


@pytest.mark.parametrize("label", ["[1.5, 2]", "(1.5, 2)", "[1.5 2. ]", "1.5,2", "1,5; 2"])
def test_every_spelling_of_a_vector_is_the_same_vector(read, label):
    assert as_reals(read(labelled(label), settings=VECTOR).labels[0]) == (1.5, 2)


def test_only_real_valued_contexts_have_their_labels_respelt(read):
    declared = ModelSettings(type="categorical", contexts={"size": ContextSettings(type="scalar")})
    assert read("context;item;annotator;label\nsize;a;w;1,5\ntags;a;w;1,5\n", settings=declared).labels == [
        "1.5",
        "1,5",
    ]


def test_pythons_none_is_a_class_with_a_warning(read):
    assert "--missing" in read("item,annotator,label\np,w,None\n").said
    assert read("item,annotator,label\np,w,none\n").said == ""


@pytest.mark.parametrize(("order", "month"), [("mdy", 1), ("dmy", 5), (None, 5)])
def test_the_date_order_holds_for_dotted_dates_too(read, order, month):
    events = read("item,annotator,label,time\na,w,x,01.05.2026\n", date_order=order).events
    assert iso_time(int(events.time[0])).startswith(f"2026-0{month}")


@pytest.mark.parametrize("time", ["5 junk 2026", "5 marchers 2026", "June 2026", "Tuesday", "5 Jun 2026 9:30 XYZ"])
def test_text_that_is_not_a_whole_date_is_not_read_as_one(read, time):
    found = read(f"item,annotator,label,time\na,w,x,{time}\nb,w,x,2026-01-05\nc,w,x,2026-01-05\n")
    assert list(found.skipped) == [2]
