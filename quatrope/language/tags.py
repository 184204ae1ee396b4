"""The numbers and codes that tell things of a kind apart: "dock door 2", "rack seven", "pump P-102"."""

import re
from functools import lru_cache

from ..scenes.catalog import is_word
from .quantities import in_digits

_TOKEN = re.compile(r"[^\W\d_]+|\d+")
_INTRODUCERS = ("number", "no", "nr", "num", "id")
LONGEST_CODE = 4  # letters


def _is_code(token: str) -> bool:
    return len(token) == 1 or (len(token) <= LONGEST_CODE and not is_word(token))


@lru_cache(maxsize=1 << 14)
def split_tag(text: str) -> tuple[str, str]:
    """A phrase, a label or an id as its name and its tag, such as ("pump", "p102"). Either may be empty."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).lower()
    words = _TOKEN.findall(re.sub(r"['\u2019]s\b", "", spaced))
    if len(words) > 2 and words[0] in _INTRODUCERS and in_digits(words[1]).isdigit():  # "the number 3 winch"
        words = words[2:] + words[:2]
    start = len(words)
    while start:
        word, followed = words[start - 1], start < len(words)
        is_number = in_digits(word).isdigit() or (followed and word in ("oh", "dash", *_INTRODUCERS))
        if not (is_number or (_is_code(word) and (followed or len(word) == 1))):
            break
        start -= 1
    spoken = " ".join("zero" if word == "oh" else word for word in words[start:] if word not in ("dash", *_INTRODUCERS))
    # "One" is a pronoun unless it follows a name, and "the blue one" has none.
    if not spoken or words == ["one"]:
        return text, ""
    tag = re.sub(r"(?<!\d)0+(?=\d)", "", "".join(_TOKEN.findall(in_digits(spoken))))
    return " ".join(words[:start]), tag


def tag_fit(said: str, tag: str) -> float:
    """1 for the same tag, less where only one of the two has the letters of "P-102", and else 0."""
    if not said or not tag:
        return 0.0
    digits = [each.lstrip("abcdefghijklmnopqrstuvwxyz") for each in (said, tag)]
    return 1.0 if said == tag else 0.5 * bool(digits[0] and digits[0] == digits[1] and digits[0] in (said, tag))
