"""ALFRED's instructions (Shridhar et al., 2020), with the words that name each one's thing and destination.

ALFRED gives the simulator's classes and no spans, so these are found by matching, and only they are learned from.
"""

import zlib
from dataclasses import dataclass
from functools import lru_cache

from ..language.names import SYNONYM, catalog_match, plain_text
from ..language.tagger import WORD
from ..scenes.catalog import normalize
from ..utils.files import PathLike, json_records

CREDIT = "ALFRED's instructions (Shridhar et al., 2020; MIT)"
LONGEST_NAME = 3  # words


@dataclass
class Instruction:
    """`thing` and `destination` are the places among `words` that may name them. None is unknown, and [] is nothing."""

    text: str
    words: list[str]
    thing: list[int] | None
    destination: list[int] | None

    @property
    def is_held_out(self) -> bool:
        return zlib.crc32(" ".join(self.words).encode()) % 10 == 0


@lru_cache(maxsize=1 << 18)
def names_class(words: str, name: str) -> bool:
    """Whether `words` may name the class `name`, which has no spaces: "table" and "side table" name "sidetable"."""
    words = normalize(words)
    joined = words.replace(" ", "")
    is_part = len(joined) > 3 and (name.endswith(joined) or name.startswith(joined))
    return joined == name or is_part or (" " not in words and len(words) > 3 and catalog_match(words, name) >= SYNONYM)


def _places(words: list[str], name: str) -> list[int] | None:
    runs = (range(start, start + size) for size in range(1, LONGEST_NAME + 1) for start in range(len(words) - size + 1))
    named = (run for run in runs if words[run[0]].isalpha() and words[run[-1]].isalpha())
    return (
        sorted({at for run in named if names_class(" ".join(words[run.start : run.stop]), name) for at in run}) or None
    )


def read_alfred(path: PathLike) -> list[Instruction]:
    """The distinct instructions of a file of `text`, `action` and `args` whose thing could be found."""
    found = {}
    for _, row in json_records(path):
        words = WORD.findall(plain_text(row["text"]))
        if thing := _places(words, row["args"][0]):
            goal = _places(words, row["args"][1]) if row["action"] == "PutObject" else []
            found[" ".join(words)] = Instruction(row["text"], words, thing, goal)
    return list(found.values())
