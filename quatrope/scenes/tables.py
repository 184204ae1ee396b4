"""Rows of a delimited table as people save it: any common separator, a title above the header, empty rows."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator

from ..errors import InputError
from .files import PathLike, open_text

HEADER_WITHIN = 30
# The first cell of a row that a spreadsheet adds below the data.
SUMMARIES = ("total", "totals", "subtotal", "grand_total", "sum", "mean", "average")


def column_name(cell: str) -> str:
    """`Size X`, `size-x` and `sizeX` are all `size_x`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cell).lower()).strip("_")


def table_rows(
    path: PathLike, is_header: Callable[[list[str]], bool], expected: str
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place and its filled cells by `column_name`, under the first line that `is_header` accepts."""
    with open_text(path) as file:
        opening = list(itertools.islice(file, HEADER_WITHIN))
        headers = (
            (start, separator, names)
            for start, line in enumerate(opening)
            for separator in ",;\t| "
            if is_header(names := [column_name(cell) for cell in line.split(separator)])
        )
        start, separator, names = next(headers, (0, "", []))
        if not names:
            raise InputError(f"{path}: found no header row; expected {expected}")
        if repeated := [name for name in names if name and names.count(name) > 1]:
            raise InputError(f"{path}: the column {repeated[0]} appears twice")
        reader = csv.reader(
            itertools.chain(opening[start + 1 :], file), delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            for cells in reader:
                place, cells = f"{path}, line {start + 1 + reader.line_num}", [cell.strip() for cell in cells]
                if not any(cells) or list(map(column_name, cells)) == names:
                    continue
                if cells[0].startswith(("#", "```")) and not any(cells[1:]):
                    continue
                if column_name(cells[0]) in SUMMARIES:
                    continue
                if any(cells[len(names) :]):
                    raise InputError(
                        f"{place}: {len(cells)} cells under {len(names)} columns; quote a cell that holds {separator!r}"
                    )
                yield place, {name: cell for name, cell in zip(names, cells, strict=False) if cell}
        except csv.Error as error:
            raise InputError(f"{path}, line {start + 1 + reader.line_num}: broken table ({error})") from None
