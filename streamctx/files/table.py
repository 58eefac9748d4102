"""Find a delimited table in text, and read its rows in columns."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamctx.events import Column
from streamctx.files import cells
from streamctx.files.report import Report, count
from streamctx.files.text import blocks
from streamctx.limits import MAX_MESSAGE_BYTES

_SEPARATORS = ",\t;|"
_LINES_ABOVE_HEADER = 100
_LINE = re.compile(r".*\n")
_FENCE = re.compile(r"\s*```\w*\s*")


class Block(NamedTuple):
    """Some rows of a table: the line on which each begins, and the cells of each column."""

    lines: NDArray[np.int64]
    columns: list[Column[str]]


@dataclass(frozen=True)
class Table:
    """A table whose header has been found."""

    text: str
    report: Report
    separator: str
    header: list[str]
    header_line: int
    start: int

    @classmethod
    def find(cls, text: str, report: Report, score: Callable[[list[str]], float]) -> "Table":
        """Take as the header the first line that scores 1 under any separator or, if none does, the best."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_MESSAGE_BYTES))
        candidates = []
        for number, line in enumerate(islice(_LINE.finditer(text), _LINES_ABOVE_HEADER), 1):
            for separator in _SEPARATORS:
                header = [cell.strip() for cell in _lenient(line[0][:MAX_MESSAGE_BYTES], separator)]
                table = cls(text, report, separator, header, number, line.end())
                candidates.append(((score(header), -number if any(header) else -len(text), len(header)), table))
            if max(rank for rank, _ in candidates[-len(_SEPARATORS) :])[0] >= 1:
                break
        _, best = max(candidates, key=lambda candidate: candidate[0])
        if best.header_line > 1:
            report.note(f"passed over {count(best.header_line - 1, 'line')} above the header")
        return best

    def blocks(self, places: Sequence[int], needed: int) -> Iterator[Block]:
        """Read the columns at `places`. A row that stops before `needed` cells, or outruns the header, is skipped."""
        line, unfinished, end = self.header_line + 1, "", self.start
        for block in blocks(self.text, self.start, self.report):
            end += len(block)
            text = unfinished + block
            if encoded := cells.encode(text, self.separator, len(self.header), places):
                offsets, columns = encoded
                if not all(self.header[place] in c.values for place, c in zip(places, columns, strict=True)):
                    yield Block(line + offsets, columns)
                    line, unfinished = line + text.count("\n"), ""
                    continue
            lines = _LINE.findall(text)
            rows, starts, used = self._parse(lines, line, last=end == len(self.text))
            line, unfinished = line + used, "".join(lines[used:])
            rows, starts = self._regular(rows, starts, needed)
            if rows:
                yield Block(np.array(starts), [Column.of(list(map(itemgetter(place), rows))) for place in places])

    def rows(self, names: list[str], needed: int) -> Iterator[tuple[int, dict[str, str]]]:
        """Read the rows one by one, each with its line, and its cells under `names`."""
        for lines, columns in self.blocks(range(len(names)), needed):
            for line, *row in zip(lines.tolist(), *(c.map(str.strip).tolist() for c in columns), strict=True):
                yield line, dict(zip(names, row, strict=True))

    def _parse(self, lines: list[str], first: int, *, last: bool) -> tuple[list[list[str]], list[int], int]:
        """Return the rows, the line of each, and how many lines were used; a quoted cell may go on past these."""
        rows, starts, used = [], [], 0
        while used < len(lines):
            base, source = used, map(lines.__getitem__, range(used, len(lines)))
            reader = csv.reader(source, delimiter=self.separator, skipinitialspace=True, strict=True)
            try:
                for row in reader:
                    rows.append(row)
                    starts.append(first + used)
                    used = base + reader.line_num
            except csv.Error as error:
                if "end of data" in str(error) and not last:
                    break
                if (row_alone := self._stray_quote(lines[used], first + used)) is not None:
                    rows.append(row_alone)
                    starts.append(first + used)
                used += 1
        return rows, starts, used

    def _stray_quote(self, line: str, number: int) -> list[str] | None:
        """Read a badly quoted line alone, so that its quote cannot swallow the rows after it."""
        if len(line) > MAX_MESSAGE_BYTES:
            self.report.skip(number, f"the row is longer than the limit of {MAX_MESSAGE_BYTES:,} characters")
            return None
        if self.separator == "\t":  # most writers of TSV do not quote at all
            return line[:-1].split("\t")
        row = _lenient(line, self.separator)
        if row[-1].endswith("\n"):
            self.report.skip(number, "a quote is opened and not closed")
            return None
        return row

    def _regular(self, rows: list[list[str]], starts: list[int], needed: int) -> tuple[list[list[str]], list[int]]:
        """Bring rows to the header's width, and drop those that hold no data."""
        width, first = len(self.header), self.header[0]
        named = max(place + 1 for place, name in enumerate(self.header) if name)
        kept, lines = [], []
        for row, line in zip(rows, starts, strict=True):
            if len(row) != width or not row[0].strip() or row[0] == first:
                if not "".join(row).strip() or (len(row) == 1 and _FENCE.fullmatch(row[0])):
                    continue
                if [cell.strip() for cell in row] == self.header:
                    self.report.left_out["repeats of the header"] += 1
                    continue
                if len(row) < needed or (len(row) > width and "".join(row[named:]).strip()):
                    hint = f"; quote a value that holds {self.separator!r}" if len(row) > width else ""
                    self.report.skip(line, f"the row has {count(len(row), 'field')}, and the header {width}{hint}")
                    continue
                row[:] = row[:width] + [""] * (width - len(row))
            kept.append(row)
            lines.append(line)
        return kept, lines


def _lenient(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
