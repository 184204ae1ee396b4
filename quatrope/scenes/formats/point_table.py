"""Text with one point a line: XYZ, PTS, TXT and CSV."""

import itertools
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...utils.errors import InputError
from ..scan import Scan, check_point_count
from .box_table import has_box
from .fields.box_fields import is_size_name
from .fields.columns import column_name
from .point_fields import COLOR_FIELDS, INSTANCE_FIELDS, field_name, scan_from_fields
from .registry import register_format
from .tables import HEADER_WITHIN, SUMMARIES, find_header

logger = logging.getLogger(__name__)

# A comma is tried last, since beside any other separator it is a decimal mark. None is any run of blanks.
SEPARATORS = (";", "|", "\t", None, ",")
NUMBER = re.compile(r"[-+\u2212]?((\d+([.,]\d+|\.)?|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
USED_FIELDS = {"x", "y", "z", *INSTANCE_FIELDS, *itertools.chain(*COLOR_FIELDS)}
# A shorter table is more likely one of boxes that lacks its header, or its sizes.
MIN_ROWS = 100


@dataclass(frozen=True)
class _Layout:
    """Where the rows start, what separates their cells, and the columns' names (none without a header)."""

    start: int
    separator: str | None
    names: list[str]
    all_numbers: bool


def _lines(path: Path) -> Iterator[str]:
    # Only numbers and ASCII names are read, so a title in another encoding does no harm.
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        yield from file


def _cells(line: str, separator: str | None) -> list[str]:
    return [cell.strip() for cell in line.replace('"', "").rstrip(f"{separator or ''} \r\n").split(separator)]


def _header(lines: list[str]) -> list[str]:
    """The names of the last line that has x, y and z."""
    for line, separator in itertools.product(reversed(lines), (";", "|", "\t", ",", None)):
        names = [field_name(cell) for cell in _cells(line.lstrip("#/% "), separator)]
        if {"x", "y", "z"} <= set(names):
            return names
    return []


def _layout(opening: list[str]) -> _Layout | None:
    for start, line in enumerate(opening[:HEADER_WITHIN]):
        names = _header(opening[:start])
        for separator in SEPARATORS:
            numbers = [bool(NUMBER.fullmatch(cell)) for cell in _cells(line, separator)]
            axes = [names.index(axis) for axis in "xyz"] if names else range(max(len(numbers), 3))
            # Under a header, a row with a bad cell is still a row, and must not pass for a title.
            is_row = len(numbers) == len(names) and 2 * sum(numbers) > len(numbers)
            if is_row or all(axis < len(numbers) and numbers[axis] for axis in axes):
                return _Layout(start, separator, names, all(numbers))
    return None


def is_point_table(path: Path) -> bool:
    """Whether a .txt or .csv holds points, and not boxes or a layout."""
    opening = list(itertools.islice(_lines(path), HEADER_WITHIN + MIN_ROWS))
    layout = _layout(opening)
    if layout is None:
        return False
    words = (word for line in opening[: layout.start] for word in re.split(r"[,;|\t]", line) + line.split())
    sizes = set(filter(is_size_name, map(column_name, words)))
    if len(sizes) > 1 or find_header(opening[: HEADER_WITHIN + 2], has_box):
        return False
    return len(opening) - layout.start >= MIN_ROWS or bool(layout.names and layout.all_numbers)


def _is_rgb(values: np.ndarray) -> bool:
    """Whether three columns [P, 3] share one range of colours, and are not normals."""
    if not len(values) or values.min() < -0.1:
        return False
    if (np.quantile(values, 0.99, axis=0) <= 1.1).all():
        return not np.allclose(np.linalg.norm(values, axis=1), 1, atol=0.02)
    whole = (values % 1 == 0).all(axis=0)
    return bool(whole.all() and values.max() <= 65535) or bool(not whole.any() and values.max() <= 255)


def _color_start(table: np.ndarray) -> int | None:
    """The first of the three colour columns of a table without names. Intensity or normals may come before them."""
    sample = table[:: len(table) // 10_000 + 1].astype(float)
    sample = sample[np.isfinite(sample).all(axis=1)]
    triples = {start: sample[:, start : start + 3] for start in (3, 4, 6, 7) if start + 3 <= table.shape[1]}
    # Real colours are near grey, so their channels differ less than one of them does from a label or an intensity.
    spreads = {
        start: values.std(axis=1).mean() / (values.mean() or 1) for start, values in triples.items() if _is_rgb(values)
    }
    start = min(spreads, key=spreads.__getitem__, default=None)
    if start is not None and len(spreads) > 1:
        logger.warning(
            "columns %d to %d are taken as the colour; if they are not, name the columns", start + 1, start + 3
        )
    return start


def scan_from_columns(table: np.ndarray, color_start: int | None = None) -> Scan:
    """A scan from `table` [P, 3 or more], which begins with x, y and z. By default the values tell the colour."""
    fields = dict(zip("xyz", table.T, strict=False))
    if start := color_start or _color_start(table):
        fields |= dict(zip("rgb", table.T[start:], strict=False))
    return scan_from_fields(fields)


@register_format("table of points", ".xyz", ".xyzrgb", ".xyzn", ".pts", ".asc", kind="points")
@register_format("table of points", ".txt", ".csv", ".tsv", kind="points", recognizes=is_point_table)
def read_point_table(path: Path) -> Scan:
    """Columns go by the header where there is one, and else by their values."""
    opening = list(itertools.islice(_lines(path), HEADER_WITHIN))
    layout = _layout(opening)
    if layout is None:
        raise InputError("found no rows of points; expected UTF-8 text with x, y and z on each line")
    is_pts = path.suffix.lower() == ".pts"
    counts = [int(line) for line in opening[: layout.start] if is_pts and line.strip().isdecimal()]
    check_point_count(sum(counts))
    with open(path, "rb") as file:  # far quicker than parsing
        check_point_count(sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b"")) - layout.start)

    used = {name: column for column, name in enumerate(layout.names) if name in USED_FIELDS}
    separator, number, line = layout.separator, 0, ""
    spelling = str.maketrans({'"': None, "\u2212": "-"} | ({} if separator == "," else {",": "."}))
    header_lines = set(opening[: layout.start])

    def rows() -> Iterator[str]:
        nonlocal number, line
        for number, line in enumerate(_lines(path), 1):
            row = line.translate(spelling).rstrip(f"{separator or ''} \t\r\n")
            if number <= layout.start or not row or line in header_lines or row.startswith(("#", "//", "```")):
                continue
            if row[0].isalpha() and column_name(row.split(separator)[0]) in SUMMARIES:
                continue
            if not (is_pts and row.isdecimal()):  # each scan of a PTS file begins with its count
                yield row

    try:
        table = np.loadtxt(rows(), delimiter=separator, usecols=list(used.values()) or None, ndmin=2)
    except ValueError:
        raise InputError(
            f"line {number} is not a whole row of numbers ({line.strip()[:80]!r}); fix or remove it"
        ) from None
    if counts and len(table) < counts[0]:
        raise InputError(f"the file is cut off after {len(table):,} of its {counts[0]:,} points; copy it again")
    if used:
        return scan_from_fields(dict(zip(used, table.T, strict=True)))
    return scan_from_columns(table, 4 if is_pts and table.shape[1] == 7 else None)
