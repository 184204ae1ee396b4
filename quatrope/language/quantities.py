"""The value of a count, a rank or a length that is said in words or in digits."""

import math
import re

from text_to_num import alpha2digit

# Metres, by how each unit's name begins. A step, a pace and an arm's reach are an adult's.
_UNITS = {
    r"mm|mil": 0.001,
    r"cm|centi": 0.01,
    r"km|kilo": 1000.0,
    r"m\b|met|mtr": 1.0,
    r"in\b|ins\b|inch|[\"\u201d]": 0.0254,
    r"ft|f[eo]{2}t|['\u2019](?!s)": 0.3048,
    r"yd|yard": 0.9144,
    r"step|pace|stride|arm|reach": 0.75,
}
_VAGUE = {"a couple": 2, "couple": 2, "a pair": 2, "pair": 2, "both": 2, "next": 2, "a few": 3, "a dozen": 12}
_FRACTIONS = {"half": 0.5, "\u00bd": 0.5, "quarter": 0.25, "\u00bc": 0.25, "\u00be": 0.75}
_NUMBER = r"\d+\s*[/\u2044]\s*\d+|\d*[.,]\d+|\d+"


def in_digits(text: str) -> str:
    """`text` with its numbers in digits: "bay twenty-one" gives "bay 21", and "second" gives "2nd"."""
    return alpha2digit(text, "en", threshold=0)


def _value(number: str) -> float:
    top, *bottom = re.split("[/\u2044]", re.sub(r"(?<=[1-9]),(?=\d{3}$)", "", number).replace(",", "."))
    return float(top) / (float(bottom[0]) or 1) if bottom else float(top)


def read_number(text: str) -> float | None:
    """The number that `text` states, such as "third", "a couple of" or "two and a half"; None if it has none."""
    text = in_digits(text.lower())
    digits = re.search(_NUMBER, text)
    whole = _value(digits[0]) if digits else next((value for word, value in _VAGUE.items() if word in text), None)
    fraction = next((value for word, value in _FRACTIONS.items() if word in text), None)
    if fraction is None:
        return whole
    if "quarters" in text:
        return (whole or 1) * fraction
    return fraction + (whole or ("and" in text.split()))


def read_bearing(text: str) -> float | None:
    """Radians anticlockwise from straight ahead, for a direction such as "at two o'clock"; None for any other text."""
    hour = re.search(r"\b(\d{1,2})\W*o\W*clock", in_digits(text.lower())) if "clock" in text else None
    return -int(hour[1]) * math.pi / 6 if hour else None


def unit_of(text: str) -> float | None:
    """The metres in the first unit of length that `text` names."""
    found = [
        (at.start(), metres) for unit, metres in _UNITS.items() if (at := re.search(rf"(?<![a-z])(?:{unit})", text))
    ]
    return min(found)[1] if found else None


def read_length(text: str, default_unit: float = 1.0) -> float | None:
    """Metres, from such as "20 cm", "a metre and a half" or "five foot ten"; None where `text` has no length."""
    text = in_digits(text.lower())
    number, unit = read_number(text), unit_of(text)
    if number is None and unit is None:
        return None
    length = (1 if number is None else number) * (unit or default_unit)
    # A second number counts in the next smaller unit.
    if rest := re.search(r"(?<![a-z])(?:(ft|f[eo]{2}t|')|m|met\w+)\s*(?:and\s*)?(\d+)", text):
        length += float(rest[2]) * (0.0254 if rest[1] else 0.01)
    return length
