"""Qualtrics' responses: a respondent a row, under two or three rows of headings."""

import re
from dataclasses import replace

from streamctx.files.answers import Answers
from streamctx.files.formats.table import Grid, Table
from streamctx.files.layouts import rater_rows, wide
from streamctx.files.layouts.columns import name_key
from streamctx.files.layouts.raters import by_column
from streamctx.files.layouts.wide_columns import WideColumns

_OLD_NAMES = {"v1": "responseid", "v7": "status", "v8": "startdate"}
_NO_QUESTION = re.compile(  # its own columns, typed answers, timings and orders of display
    r"(?i)v\d+|(start|end|recorded).?date|status|ip.?address|progress|duration.*|finished|response.?(id|set|type)"
    r"|(recipient|external|location).*|distribution.?channel|user.?language|.*_(text|.*click.*|page.?submit|do(_.*)?)"
)
_QUESTION = re.compile(r'"ImportId" *: *"(\d+_)?QID\d+([#_]\d+)*"')
_IN_A_GRID = re.compile(r"\d+_(.+)|(.+)_\d+")
_NOT_REAL = re.compile(r"(?i).*(preview|test|spam).*|1|2|8|9|12|17")  # statuses, in words or as codes


def recognises(header: list[str]) -> bool:
    keys = list(map(name_key, header))
    is_old = keys[:10] == [f"v{n}" for n in range(1, 11)] and any(re.match(r"q\d", key) for key in keys)
    return is_old or {"startdate", "enddate", "responseid"} <= set(keys)


def read(table: Table, answers: Answers) -> str:
    """Read each question as an item. The rows of a grid, or the turns of a loop, share a context."""
    header, keys = table.header, [_OLD_NAMES.get(key, key) for key in map(name_key, table.header)]
    is_question = [not _NO_QUESTION.fullmatch(name) for name in header]
    lines: list[int] = []
    rows: list[list[str]] = []
    for block in table.blocks(range(len(header)), needed=keys.index("responseid") + 1):
        for line, *row in zip(block.lines.tolist(), *(c.map(str.strip).tolist() for c in block.columns), strict=True):
            own = dict(zip(keys, row, strict=True))
            if "ImportId" in own["startdate"]:
                is_question = [bool(_QUESTION.search(cell)) for cell in row]
                lines, rows = (lines, rows) if len(rows) > 1 else ([], [])  # one row above it is of wordings
            elif _NOT_REAL.fullmatch(own.get("status", "")):
                answers.report.left_out["previews, tests and spam"] += 1
            elif re.search(r"\d", own["startdate"] + own["responseid"]):  # the row of wordings has only words there
                lines.append(line)
                rows.append(row)
    named = {"annotator": header[keys.index("responseid")], **answers.options.columns}
    kept = [place for place, name in enumerate(header) if is_question[place] or name in named.values()]
    header, cells = [header[place] for place in kept], [[row[place] for place in kept] for row in rows]
    grid = Grid(answers.report, header, table.header_line, lines, cells)
    stems = [match[1] or match[2] if (match := _IN_A_GRID.fullmatch(name)) else "" for name in header]
    found = rater_rows.find(header, by_column(header, grid.head()), replace(answers.options, columns=named), stems)
    wide.read(grid, WideColumns(*found).checked(header), answers)
    return answers.report.layout
