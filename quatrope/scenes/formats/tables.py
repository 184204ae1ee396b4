"""Rows of a table as people save it: any common separator or a workbook, a title above the header, empty rows."""

import csv
import itertools
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ...utils.errors import InputError
from ...utils.files import PathLike, open_text
from .fields.cells import UNITS, split_unit
from .fields.columns import column_name, list_names, name_parts

logger = logging.getLogger(__name__)

HEADER_WITHIN = 30
SEPARATORS = ",;\t| "
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLES = (".csv", ".tsv", *WORKBOOKS)
# The first cell of a row that a spreadsheet adds below the data.
SUMMARIES = ("total", "totals", "subtotal", "grand_total", "sum", "mean", "average")

Row = dict[str, Any]
Placed = tuple[str, list[Any]]
# Whether a row, by `column_name`, is one that the reader can use. Its cells may be blank.
LabelDenoiser = Callable[[Row], bool]


def _names(cells: Iterable[Any]) -> list[str]:
    return [column_name(str(cell)) for cell in cells]


def _is_filler(cells: Sequence[Any]) -> bool:
    """Whether a row is empty, a comment, a code fence, a line of dashes, or a total."""
    filled = [str(cell) for cell in cells if cell != ""]
    if not filled or (len(filled) == 1 and filled[0].startswith(("#", "```"))):
        return True
    return filled[0].lower().rstrip(":").replace(" ", "_") in SUMMARIES or all(
        re.fullmatch(r":?-+:?", cell) for cell in filled
    )


def _units(cells: Sequence[Any]) -> list[str] | None:
    """The unit under each column, where this is a row of units."""
    units = [UNITS.get(str(cell).strip("[]() ").lower(), "") for cell in cells]
    is_units = sum(map(bool, units)) > 1 and not any(split_unit(str(cell)) for cell in cells)
    return units if is_units else None


def _header_at(rows: Sequence[Sequence[Any]], start: int, recognizes: LabelDenoiser) -> tuple[int, list[str]] | None:
    """Where the data begins and the columns' names, if row `start` is the header, perhaps with a row above or below."""
    if 2 * sum(bool(split_unit(str(cell))) for cell in rows[start]) > len(rows[start]):
        return None
    names, end = _names(rows[start]), start + 1
    # Merged cells name a group of columns once: `center` above `x`, `y` and `z`.
    above = _names(rows[start - 1] if start else [])
    groups: Iterable[str] = itertools.accumulate(above, lambda last, group: group or last)
    grouped = [f"{group}_{name}".strip("_") for group, name in itertools.zip_longest(groups, names, fillvalue="")]
    units = _units(rows[end]) if end < len(rows) else None
    if units:
        end += 1
    first = next((row for row in rows[end:] if not _is_filler(row)), [])
    for each in (names, grouped) if any(names) else ():
        pairs = itertools.zip_longest(each, units or [], fillvalue="")
        each = [f"{name}_{unit}" if name and unit and not name_parts(name)[1] else name for name, unit in pairs]
        if recognizes(dict(zip(each, itertools.chain(first, itertools.repeat("")), strict=False))):
            return end, each
    return None


def _split(line: str, separator: str) -> list[str]:
    line = line.lstrip("# ") if separator == " " else line
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []


def find_header(opening: Sequence[str], recognizes: LabelDenoiser) -> tuple[int, list[str], str] | None:
    """The line where the data begins, the columns' names and the separator, among the first lines of a text."""
    splits = {separator: [_split(line, separator) for line in opening] for separator in SEPARATORS}
    for start, (separator, rows) in itertools.product(range(min(len(opening), HEADER_WITHIN)), splits.items()):
        if len(rows[start]) > 1 and (header := _header_at(rows, start, recognizes)):
            return *header, separator
    return None


def _no_header(path: PathLike, rows: Iterable[Sequence[Any]], expected: str) -> InputError:
    widest = max(rows, key=lambda cells: sum(cell != "" for cell in cells), default=[])
    found = list_names(map(str, widest))
    return InputError(f"{path}: found no header row; expected {expected}; found the fields {found}")


def _text_table(path: PathLike, recognizes: LabelDenoiser, expected: str) -> tuple[list[str], Iterator[Placed]]:
    with open_text(path) as file:
        lines = file.readlines()
    opening = lines[: HEADER_WITHIN + 2]
    header = find_header(opening, recognizes)
    if header is None:
        splits = ([_split(line, separator) for line in opening] for separator in SEPARATORS)
        rows = next((rows for rows in splits if any(len(cells) > 2 for cells in rows)), [])
        raise _no_header(path, rows or [_split(line, ",") for line in opening], expected)
    start, names, separator = header
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)

    def placed() -> Iterator[Placed]:
        try:
            for cells in reader:
                yield f"line {start + reader.line_num}", [cell.strip() for cell in cells]
        except csv.Error as error:
            raise InputError(f"{path}, line {start + reader.line_num}: broken table ({error})") from None

    return names, placed()


def _sheet_cell(cell: Any) -> Any:
    """A workbook's numbers stay numbers, so that their notation is never in doubt."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    return cell if isinstance(cell, int) else str(cell).strip()


def _workbook_table(path: PathLike, recognizes: LabelDenoiser, expected: str) -> tuple[list[str], Iterator[Placed]]:
    from python_calamine import CalamineError, load_workbook

    try:
        with load_workbook(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in book.sheet_names
            }
    except (CalamineError, OSError) as error:
        raise InputError(f"{path}: cannot read the workbook ({error}); save it again, or as CSV") from None
    tables = []
    for name, cells in sheets.items():
        rows = [list(map(_sheet_cell, row)) for row in cells]
        headers = (_header_at(rows, start, recognizes) for start in range(min(len(rows), HEADER_WITHIN)))
        if header := next(filter(None, headers), None):
            tables.append((name, rows, *header))
    if not tables:
        raise _no_header(path, (row for rows in sheets.values() for row in rows[:HEADER_WITHIN]), expected)
    name, rows, start, names = tables[0]
    if len(tables) > 1:
        others = ", ".join(table[0] for table in tables[1:])
        logger.warning("%s: read the sheet %s, and left %s; save a sheet by itself to read it", path, name, others)
    return names, ((f"sheet {name}, row {number}", row) for number, row in enumerate(rows[start:], start + 1))


def table_rows(path: PathLike, recognizes: LabelDenoiser, expected: str) -> Iterator[tuple[str, Row]]:
    """The rows of a delimited text or a workbook, under the first header that `recognizes` accepts.

    Args:
        path: the file.
        recognizes: is given a possible header, with the row below it.
        expected: what the header should hold, for the error where there is none.

    Returns:
        Each row's place within the file, and its cells by `column_name`, with None for an empty one.
    """
    read = _workbook_table if Path(path).suffix.lower() in WORKBOOKS else _text_table
    names, rows = read(path, recognizes, expected)
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path}: the column {repeated[0]} appears twice")
    for place, cells in rows:
        # Files that were joined end to end repeat their header.
        if _is_filler(cells) or all(column_name(str(cell)) == name for cell, name in zip(cells, names, strict=False)):
            continue
        if any(cell != "" for cell in cells[len(names) :]):
            raise InputError(
                f"{path}, {place}: {len(cells)} cells under {len(names)} columns; quote a cell that holds the separator"
            )
        padded = itertools.chain(cells, itertools.repeat(""))
        yield place, {name: None if cell == "" else cell for name, cell in zip(names, padded, strict=False) if name}
