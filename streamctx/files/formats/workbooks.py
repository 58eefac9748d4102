"""Read the sheets of an Excel or OpenDocument workbook."""

import io

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from streamctx.core.fields import listed, shown
from streamctx.files.cells.values import cell_text
from streamctx.files.options import ReadOptions
from streamctx.files.report import FileReport

MAX_CELLS = 50_000_000
"""The cells of a sheet, from A1 to the last that is filled."""


def sheets(data: bytes, options: ReadOptions, report: FileReport) -> list[tuple[FileReport, list[list[str]]]]:
    """Return a report and the cells, from A1, of each sheet that was asked for or else is visible and not empty."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names, hidden = _names(book, options, report)
        found = {name: _cells(book.get_sheet_by_name(name), report) for name in names}
    except CalamineError as error:
        cause = f"this is an archive, or a damaged or locked workbook ({error})"
        raise report.error(f"{cause}; unpack or unlock it") from None
    read = [(report.of_sheet(name), cells) for name, cells in found.items() if any(map(any, cells))]
    if not read:
        raise report.error("the workbook is empty" + (f", but for {listed(hidden)}; see --sheet" if hidden else ""))
    for own, _ in read if hidden else ():
        own.note(f"passed over the hidden sheets {listed(hidden)}; {options.sheet_flag} reads one")
    return read


def _names(book: CalamineWorkbook, options: ReadOptions, report: FileReport) -> tuple[list[str], list[str]]:
    """Return the sheets to read, and those that are passed over for being hidden."""
    visible = {
        sheet.name: sheet.visible == SheetVisibleEnum.Visible
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
    }
    for name in options.sheets:
        if name not in visible:
            raise report.error(f"there is no sheet {shown(name)} ({options.sheet_flag}) among {listed(visible)}")
    if options.sheets:
        return list(options.sheets), []
    return [name for name in visible if visible[name]], [name for name in visible if not visible[name]]


def _cells(sheet: CalamineSheet, report: FileReport) -> list[list[str]]:
    last_row, last_column = sheet.end or (0, 0)
    if (last_row + 1) * (last_column + 1) > MAX_CELLS:
        raise report.error(f"the sheet {shown(sheet.name)} covers more cells than the limit of {MAX_CELLS:,}")
    cells = [list(map(cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if left <= last_column:
            for row in cells[top + 1 : bottom + 1]:  # a cell that is merged downwards is the value of each of its rows
                row[left] = cells[top][left]
    return cells
