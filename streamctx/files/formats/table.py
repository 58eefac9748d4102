"""The interface to a table in any format: its header, and its rows as columns of text."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamctx.core.events import Column
from streamctx.core.fields import shown
from streamctx.files.report import FileReport

HeaderScore: TypeAlias = Callable[[list[str]], float]
"""How much a row looks like the header, from 0 to 1."""

LINES_ABOVE_HEADER = 100
HEAD = 1000
"""The rows from which a table's layout is judged."""


class Block(NamedTuple):
    """Some rows of a table: the line on which each begins, and the cells of each column."""

    lines: NDArray[np.int64]
    columns: list[Column[str]]

    @classmethod
    def of(cls, lines: Sequence[int], rows: Sequence[Sequence[str]], places: Sequence[int]) -> "Block":
        """Take the columns at `places` from rows."""
        return cls(np.array(lines, np.int64), [Column.of(list(map(itemgetter(place), rows))) for place in places])


@dataclass(frozen=True)
class Table(ABC):
    """A table whose header has been found."""

    report: FileReport
    header: list[str]
    header_line: int
    start: int = field(default=0, kw_only=True)  # where the rows begin: a character of text, or a row of a `Grid`
    lines_above: int = field(default=0, kw_only=True)  # how many were passed over to reach the header

    may_lack_header: ClassVar[bool] = False  # whether the header is a row like the others, and so was guessed

    @abstractmethod
    def blocks(self, places: Sequence[int], needed: int) -> Iterator[Block]:
        """Read the columns at `places`. A row that stops before `needed` cells, or outruns the header, is skipped."""

    @abstractmethod
    def head(self) -> list[list[str]]:
        """Return the first rows, stripped and as wide as the header, without reporting on them."""

    def whole(self) -> "Table":
        """Return the table with a column for every key of any row, where rows can differ."""
        return self

    def again(self) -> "Table":
        """Return the table for a further reading, which reports nothing."""
        return replace(self, report=self.report.of_sheet(self.report.sheet))

    def without_header(self) -> "Table":
        """Return the table in which every row is data."""
        if not self.may_lack_header:
            raise self.report.error("its columns have names, so --no-header does not apply")
        header = [f"column{place + 1}" for place in range(len(self.header))]
        return replace(self, header=header, header_line=0, lines_above=0, start=0)

    def rows(self, names: list[str], needed: int) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row's line, and its stripped cells by the column names in `names`."""
        for lines, columns in self.blocks(range(len(names)), needed):
            for line, *row in zip(lines.tolist(), *(c.map(str.strip).tolist() for c in columns), strict=True):
                yield line, dict(zip(names, row, strict=True))

    def one_by_one(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield each row's line, and its values by name."""
        return self.rows(self.header, needed=1)

    def describe(self, places: dict[str, int]) -> list[str]:
        """Return each field with the name of its column, for the report."""
        return [f"{field} {shown(self.header[place], 40)}" for field, place in places.items()]

    def _holds_data(self, row: Sequence[str]) -> bool:
        stripped = [cell.strip() for cell in row]
        if stripped == self.header:
            self.report.left_out["repeats of the header"] += 1
            return False
        return any(stripped)

    def _as_head(self, rows: Sequence[Sequence[str]]) -> list[list[str]]:
        width = len(self.header)
        padded = (list(map(str.strip, row[:width])) + [""] * (width - len(row)) for row in rows)
        return [row for row in padded if any(row) and row != self.header]


def header_rank(
    score: HeaderScore, cells: list[str], above: list[list[str]], below: list[list[str]]
) -> tuple[float, bool, bool, int, int]:
    """Rank a row as the header: by its score, then by looking like a row and not a title, then by coming first.

    Labels may spell the names of columns. So below a row that could be the header, only a plain header has a score.
    """
    rivals = [row for row in above if len(row) == len(cells) and _is_full(row)]
    names = set(cells) - {""}
    recurs = rivals and any(row != cells and not names.isdisjoint(row) for row in below + rivals[1:])
    fit = 0 if recurs or (len(rivals) > 1 and len(cells) > 2 and above[-2:] == rivals[-2:]) else score(cells)
    tabular = _is_full(cells) and len(cells) == len(below[0] if below else ())
    return fit * (fit > 0.5 or not rivals), tabular, bool(names), -len(above), len(cells)


def _is_full(cells: list[str]) -> bool:
    return len(cells) - cells.count("") > max(1, len(cells) / 2)


@dataclass(frozen=True)
class Grid(Table):
    """A table whose rows are in memory and of one width, such as a sheet."""

    lines: Sequence[int]
    cells: list[list[str]]

    may_lack_header = True

    @classmethod
    def find(cls, cells: list[list[str]], score: HeaderScore, report: FileReport) -> "Grid":
        """Find the header among the first rows of a sheet."""
        top = [[cell.strip() for cell in row] for row in cells[:LINES_ABOVE_HEADER]]
        at = max(range(len(top)), key=lambda at: header_rank(score, top[at], top[:at], top[at + 1 :]))
        return cls(report, top[at], at + 1, range(1, len(cells) + 1), cells, start=at + 1, lines_above=at)

    def blocks(self, places: Sequence[int], needed: int) -> Iterator[Block]:
        if kept := [at for at in range(self.start, len(self.cells)) if self._holds_data(self.cells[at])]:
            yield Block.of([self.lines[at] for at in kept], [self.cells[at] for at in kept], places)

    def head(self) -> list[list[str]]:
        return self._as_head(self.cells[self.start : self.start + HEAD])
