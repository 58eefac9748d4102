"""Find a delimited table in text, and read its rows in columns."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from streamctx.core.limits import MAX_MESSAGE_BYTES
from streamctx.files.formats import regular_csv
from streamctx.files.formats.table import HEAD, LINES_ABOVE_HEADER, Block, HeaderScore, Table, header_rank
from streamctx.files.formats.text import blocks
from streamctx.files.report import FileReport, count

FORMS = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars"}
"""What a table is called, by its separator."""

_LINE = re.compile(r"[^\r\n]*+(?:\r{0,2}\n|\r)")
_FENCE = re.compile(r"\s*```\w*\s*")


@dataclass(frozen=True)
class Delimited(Table):
    """A table in text."""

    text: str
    separator: str

    may_lack_header = True

    @classmethod
    def find(cls, text: str, report: FileReport, score: HeaderScore) -> "Delimited":
        """Take as the header the first row that scores 1 under any separator or, if none does, the best."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_MESSAGE_BYTES))
        top = list(islice(_LINE.finditer(text), LINES_ABOVE_HEADER))
        lines = [line[0][:MAX_MESSAGE_BYTES] for line in top]
        separators = [each for each in FORMS if each == "," or any(each in line for line in lines)]
        parsed = {each: [_first_row(lines[at:], each) for at in range(len(lines))] for each in separators}
        candidates = []
        for at in range(len(lines)):
            for separator, rows in parsed.items():
                header, n_lines = rows[at]
                above, below = (
                    [row for row, _ in rows[:at]],
                    [row for row, _ in rows[at + n_lines :] if row not in ([], [""])],
                )
                start = top[at + n_lines - 1].end()
                table = cls(report, header, at + n_lines, text, separator, start=start, lines_above=at)
                candidates.append((header_rank(score, header, above, below), table))
            if max(rank for rank, _ in candidates[-len(parsed) :])[0] >= 1:
                break
        return max(candidates, key=lambda candidate: candidate[0])[1]

    def head(self) -> list[list[str]]:
        return self._head

    @cached_property
    def _head(self) -> list[list[str]]:
        lines = (line[0] for line in _LINE.finditer(self.text, self.start))
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows.extend(islice(csv.reader(lines, delimiter=self.separator, skipinitialspace=True), HEAD))
        return self._as_head(rows)

    def blocks(self, places: Sequence[int], needed: int) -> Iterator[Block]:
        line, unfinished, end = self.header_line + 1, "", self.start
        for block in blocks(self.text, self.start, self.report):
            end += len(block)
            text = unfinished + block
            if encoded := regular_csv.encode(text, self.separator, len(self.header), places):
                offsets, columns = encoded
                if not all(self.header[place] in c.values for place, c in zip(places, columns, strict=True)):
                    yield Block(line + offsets, columns)
                    line, unfinished = line + text.count("\n"), ""
                    continue
            lines = _LINE.findall(text)
            rows, starts, used = self._parse(lines, line, last=end == len(self.text))
            line, unfinished = line + used, "".join(lines[used:])
            rows, starts = self._fit_to_header(rows, starts, needed)
            if rows:
                yield Block.of(starts, rows, places)

    def _parse(self, lines: list[str], first: int, *, last: bool) -> tuple[list[list[str]], list[int], int]:
        """Return the rows, the line of each, and how many lines they took; a quoted cell may run past the last line."""
        rows, starts, used = [], [], 0
        while used < len(lines):
            base, source = used, map(lines.__getitem__, range(used, len(lines)))
            reader = csv.reader(source, delimiter=self.separator, skipinitialspace=True, strict=True)
            try:
                for row in reader:
                    rows.append(row)
                    starts.append(first + used)
                    used = base + reader.line_num
            except csv.Error:
                if base + reader.line_num == len(lines) and not last:
                    break
                if (row_alone := self._badly_quoted_row(lines[used], first + used)) is not None:
                    rows.append(row_alone)
                    starts.append(first + used)
                used += 1
        return rows, starts, used

    def _badly_quoted_row(self, line: str, number: int) -> list[str] | None:
        """Read a badly quoted line alone, so that its quote cannot swallow the rows after it."""
        if len(line) > MAX_MESSAGE_BYTES:
            self.report.skip(number, f"the row is longer than the limit of {MAX_MESSAGE_BYTES:,} characters")
            return None
        if self.separator == "\t":  # most writers of TSV do not quote at all
            return line.rstrip("\r\n").split("\t")
        row = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        if row[-1].endswith(("\n", "\r")):
            self.report.skip(number, "a quote is opened and not closed")
            return None
        return row

    def _fit_to_header(
        self, rows: list[list[str]], starts: list[int], needed: int
    ) -> tuple[list[list[str]], list[int]]:
        """Pad or trim rows to the header's width, and drop those that are empty or do not fit."""
        width, first = len(self.header), self.header[0]
        named = max((place + 1 for place, name in enumerate(self.header) if name), default=0)
        kept, lines = [], []
        for row, line in zip(rows, starts, strict=True):
            if len(row) != width or not row[0].strip() or row[0] == first:
                if (len(row) == 1 and _FENCE.fullmatch(row[0])) or not self._holds_data(row):
                    continue
                if len(row) < needed or (len(row) > width and "".join(row[named:]).strip()):
                    hint = f"; quote a value that holds {self.separator!r}" if len(row) > width else ""
                    self.report.skip(line, f"the row has {count(len(row), 'field')}, and the header {width}{hint}")
                    continue
                row[:] = row[:width] + [""] * (width - len(row))
            kept.append(row)
            lines.append(line)
        return kept, lines


def _first_row(lines: Iterable[str], separator: str) -> tuple[list[str], int]:
    """Return the stripped cells of the first row, and the number of lines that it takes."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return [cell.strip() for cell in next(reader, [])], reader.line_num
    except csv.Error:
        return [], 1
