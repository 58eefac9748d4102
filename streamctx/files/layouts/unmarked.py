"""Say what a table could be, where its columns' names do not show it."""

import re
from collections.abc import Sequence

from streamctx.files.cells.values import is_number
from streamctx.files.errors import ReadingError, Readings
from streamctx.files.formats.table import Table
from streamctx.files.layouts import counts, raters
from streamctx.files.layouts.columns import Naming, item_rank, name_key, names_things
from streamctx.files.layouts.raters import Cells, by_column
from streamctx.files.options import ReadOptions

QUESTIONS = "if each file is one person's, with a column for each question"

_NUMBER_OR_STEM = re.compile(r"\d+|.+(?=\.\w{2,4}$)")  # what differs between `p1` and `p2`, or `a.jpg` and `b.jpg`


def possible_layouts(table: Table, options: ReadOptions) -> Readings:
    """Return the layouts with several columns of labels that a table could have, the likeliest first."""
    if options.gold or not table.header or options.columns.get("label"):
        return {}
    with_header = _layouts(table, options)
    if options.header is not None or not _may_lack_header(table):
        return with_header
    without = _layouts(table.without_header(), options)
    found = {f"{what}, and there is no header": [*flags, "--no-header"] for what, flags in without.items()}
    if len(set(table.header)) == len(table.header):
        found |= {what: [*flags, "--header"] for what, flags in with_header.items()}
    return found


def _layouts(table: Table, options: ReadOptions) -> Readings:
    header, cells = table.header, by_column(table.header, table.head())
    free = [place for place, name in enumerate(header) if item_rank(name) is None and (name or place)]
    people = [cells[place] for place in Naming(options.columns).candidates("annotator", header)]
    are_alike = len(raters.alike(cells, raters.with_answers(header, cells, free))) > 1
    is_form = Naming({}).has("time", header[:1]) and not any(map(names_things, header[:2]))
    is_survey = is_form or any(map(raters.is_question, header)) or any(map(raters.names_people, header[:2]))
    may_be_items = are_alike and not (people or is_form)
    may_be_people = not names_things(header[0]) and all(len(set(names)) == len(names) for names in people)
    may_be_counts = not people and len(counts.columns(header, cells, free)) > 1
    has_zeros = any("0" in column for column in cells[1:])
    layouts = (  # each with whether it is possible, and whether it is likely
        ("if each row is a rater", "--rater-rows", may_be_people and (are_alike or is_survey), is_survey),
        ("if its columns are classes, with counts of votes", "--counts", may_be_counts, has_zeros),
        (QUESTIONS, "--questions", may_be_items, options.is_one_of_several or options.annotator),
        ("if each column is a rater", "--wide", may_be_items and not options.annotator, True),
    )
    return {what: [flag] for what, flag, is_possible, _ in sorted(layouts, key=lambda one: not one[3]) if is_possible}


def is_like_the_rows(header: Sequence[str], cells: Cells) -> bool:
    """Tell whether a table's first row is like those below it: in its labels, or in the form of its item's name."""
    first, form = header[0], _NUMBER_OR_STEM.sub("#", header[0])
    if form == first and (name_key(first) == "id" or names_things(first) or raters.names_people(first)):
        return False
    if form != first and any(_NUMBER_OR_STEM.sub("#", cell) == form for cell in cells[0]):
        return True
    below = set().union(*cells[1:])
    return any(name in below or is_number(name) for name in header[1:] if name)


def _may_lack_header(table: Table) -> bool:
    is_guessed = table.may_lack_header and not raters.numbered_places(table.header)
    return is_guessed and is_like_the_rows(table.header, by_column(table.header, table.head()))


def starts_with_data(table: Table) -> bool:
    """Tell whether the row that was taken for the header holds labels. Raises `ReadingError` if it could be either."""
    if not _may_lack_header(table):
        return False
    first, names = table.header[0], list(filter(None, table.header[1:]))
    all_recur = {cell for row in table.head() for cell in row[1:]}.issuperset(names)
    if len({first, *names}) <= len(names) or (first and all_recur and not raters.counts_rows(names)):
        return True
    readings = {"if there is no header": ["--no-header"], "if it is the header": ["--header"]}
    raise ReadingError("the first row is like those below it", readings)
