"""Values as people and programs write them: numbers, lists, units, colours and angles."""

import ast
import contextlib
import json
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ....utils.errors import InputError
from ...colors import COLOR_WORDS, COLORS
from ...validation import Vector, to_number

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
RADIANS = {"rad": 1.0, "deg": math.pi / 180}
UNITS = {
    spelling: unit
    for unit, spellings in {
        "m": "m meter meters metre metres",
        "cm": "cm centimeter centimeters centimetre centimetres",
        "mm": "mm millimeter millimeters millimetre millimetres",
        "in": 'in inch inches " \u201d',
        "ft": "ft foot feet ' \u2019",
        "deg": "deg degs degree degrees °",
        "rad": "rad rads radian radians",
    }.items()
    for spelling in spellings.split()
}
BLANKS = frozenset({"", "_", "-", "--", "\u2013", "\u2014", "?", "n/a", "#n/a", "na", "nan", "null", "none"})
# Headings that were summed and never wrapped, as those of generated rooms are, stay under four turns.
MAX_RADIANS = 8 * math.pi
# Filters and averages overshoot the top of the range a little.
MAX_COLOR_FRACTION = 1.05
# Lengths that run to hundreds are in a unit small enough to need a thousands separator.
HUNDREDS = 100

_PLAIN_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_QUANTITY = re.compile(r"([-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?)\s*(\D*)")
_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?([1-9]\d{0,2})([.,])\d{3}")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{separator}\d{{3}})+(\{mark}\d*)?") for mark, separator in (".,", ",.")
}


def is_blank(value: Any) -> bool:
    """Whether `value` is one of the usual ways to write "no value"."""
    if isinstance(value, str):
        return value.strip().lower() in BLANKS
    return value is None or (isinstance(value, float) and math.isnan(value))


def cell_id(value: Any) -> Any:
    """An id from a table, where `3` and `3.0` are both the integer and `007` is text."""
    whole = isinstance(value, str) and re.fullmatch(r"(-?[1-9]\d{0,17}|0)([.,]0+)?", value)
    return int(whole[1]) if whole else value


def unpacked(cell: str, bare: bool = False) -> Any:
    """The list or dict that a cell holds, as JSON, Python or NumPy print it; any other cell as it is.

    Args:
        cell: the text.
        bare: whether numbers without brackets, such as `1.5 x 0.7 x 0.8`, are a list too.
    """
    if cell[:1] in ("[", "(", "{") and len(cell) < 100_000:
        spaced = re.sub(r"(?<=[\d.\]])\s+(?=[-+\d.\[])", ", ", cell)
        for parse, text in ((json.loads, cell), (ast.literal_eval, cell), (ast.literal_eval, spaced)):
            # Python would take `[1 -2 3]` for a subtraction, which `literal_eval` refuses.
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(value := parse(text), list | tuple | dict):
                    return list(value) if isinstance(value, tuple) else value
    if bare:
        for separator in (r"\s*[x\u00d7*;/|]\s*", r",?\s+", ","):
            parts = re.split(separator, cell.strip("[]() "))
            if len(parts) >= 3 and all(re.fullmatch(_PLAIN_NUMBER, part.replace(",", ".")) for part in parts):
                return parts
    return cell


def split_unit(cell: str) -> tuple[str, str] | None:
    """The digits and the unit of text such as `1 500 mm` or `90°`; None where it is no number."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell.replace("\u00ba", "°")).replace("\u2212", "-")
    found = _QUANTITY.fullmatch(re.sub(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))", "", cell.strip()))
    if not found or (found[2] and found[2].lower() not in UNITS and found[2] != "%"):
        return None
    return found[1], UNITS.get(found[2].lower(), found[2])


def _decimal_mark(digits: str) -> str | None:
    """The decimal mark that a number shows beyond doubt."""
    if _THOUSANDS_OR_DECIMAL.fullmatch(digits) or not ("." in digits or "," in digits):
        return None
    grouped = next((mark for mark, pattern in _GROUPED.items() if pattern.fullmatch(digits)), None)
    marks = re.findall("[.,]", digits)
    return grouped or (marks[0] if len(marks) == 1 else None)


def _in_doubt(name: str, digits: str) -> InputError:
    return InputError(
        f"{name} is {digits}, which may be thousands or a decimal;"
        " write every number with one decimal mark and no thousands separator"
    )


@dataclass(frozen=True)
class Notation:
    """How a table writes its numbers. `1.500` alone may be one and a half, or fifteen hundred.

    Attributes:
        decimal_marks: the marks that other cells use for decimals beyond doubt.
        thousands: whether the numbers at hand are of a size to have thousands separators.
        small_unit: whether they are in millimetres, where 1.5 would be too small a length to assume.
    """

    decimal_marks: frozenset[str]
    thousands: bool = False
    small_unit: bool = False

    @classmethod
    def of(cls, numbers: Sequence[str]) -> "Notation":
        """The notation of a table that holds these digits."""
        return cls(frozenset(filter(None, map(_decimal_mark, numbers))))

    def for_lengths(self, lengths: Sequence[str], unit: str) -> "Notation":
        """This notation, told what else is known of `lengths` that share a unit."""
        doubtful = [found for digits in lengths if (found := _THOUSANDS_OR_DECIMAL.fullmatch(digits))]
        if not doubtful or any(int(found[1]) >= HUNDREDS for found in doubtful):
            return Notation(self.decimal_marks)
        wholes = (re.match(r"[-+]?(\d+)", digits) for digits in lengths)
        if not any(whole and float(whole[1]) >= HUNDREDS for whole in wholes):
            return Notation(self.decimal_marks, small_unit=unit == "mm")
        # Only the lengths themselves count here, since a version or an item number also looks like a decimal.
        sure = [digits for digits in lengths if _decimal_mark(digits)]
        marks = Notation.of(sure).decimal_marks
        padded = next((found[0] for found in doubtful if found[2] in marks and found[0].endswith("0")), None)
        if padded and not any(re.search(r"[.,]\d{3}$", digits) for digits in sure):
            raise _in_doubt("a length", padded)
        return Notation(marks, thousands=True)

    def number(self, digits: str, name: str) -> float:
        """The value of `digits`, as `split_unit` gives them. Errors call it `name`."""
        mark = _decimal_mark(digits)
        if doubtful := _THOUSANDS_OR_DECIMAL.fullmatch(digits):
            if doubtful[2] in self.decimal_marks or not (self.decimal_marks or self.thousands or self.small_unit):
                mark = doubtful[2]
            elif self.thousands or (self.small_unit and self.decimal_marks):
                mark = "," if doubtful[2] == "." else "."
            else:
                raise _in_doubt(name, digits)
        if mark and _GROUPED[mark].fullmatch(digits):
            digits = digits.replace("," if mark == "." else ".", "")
        return to_number(digits.replace(",", "."), name)


def are_degrees(angles: Sequence[float], likely: bool = False) -> bool:
    """Whether angles with no stated unit can only be degrees: too large for radians, or round and above a turn.

    Args:
        angles: a whole column.
        likely: whether the file's other angles are degrees, in which case round values suffice.
    """
    largest = max(map(abs, angles), default=0.0)
    is_round = all(angle % 0.5 == 0 for angle in angles)
    return largest > MAX_RADIANS or (is_round and largest > (0 if likely else math.tau))


def named_color(text: str) -> Vector | None:
    """The RGB of a name, a hex code or a CSS function; None where `text` is none of these."""
    from PIL import ImageColor  # slow to import

    words = re.findall(r"[^\W_]+", text.lower())
    # The project's own shades come first, since they are what its colour words fit best.
    shades = [COLORS[COLOR_WORDS[word]] for word in words if COLOR_WORDS.get(word) in COLORS]
    if len(words) == 1 and shades:
        return shades[0]
    hexadecimal = re.fullmatch(r"(?:0x)?([0-9a-f]{6}(?:[0-9a-f]{2})?)", text.strip().lower())
    css = re.sub(r"^rgba(\(.*),[^,]*\)$", r"rgb\1)", text.strip().lower())
    for spelling in (f"#{hexadecimal[1]}" if hexadecimal else css, "".join(words)):
        with contextlib.suppress(ValueError):
            return ImageColor.getrgb(spelling)[:3]
    return shades[-1] if shades else None


def full_range_colors(colors: Sequence[Sequence[float] | None]) -> Sequence[Sequence[float] | None]:
    """RGB colours from 0 to 255, given all the colours of a file, which may run from 0 to 1 instead.

    Args:
        colors: one for each object, or None where it has none.

    Returns:
        `colors` itself, unless every value lies from 0 to 1 and some value is not 0.
    """
    if not 0 < max((max(color) for color in colors if color is not None), default=0) <= MAX_COLOR_FRACTION:
        return colors
    return [None if color is None else tuple(round(255 * min(value, 1)) for value in color) for color in colors]
