"""Records as columns, and the one way of finding a field among them. A table's row and a JSON object are alike here.

Nested keys and vectors are flattened, so `{"bbox": {"center": [1, 2, 3]}}` has the columns `bbox_center_0` to
`bbox_center_2`. A column's name is a prefix, a field's alias and perhaps a unit: `object_bbox` `cx` `mm`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ....utils.errors import InputError, located
from ...validation import to_number
from .cells import METRES, UNITS, Notation, is_blank, split_unit, unpacked

# Words of a prefix that do not change whose field it is.
NEUTRAL_WORDS = frozenset(
    "object obj instance inst item b bbox box boxes bounding bounds bb obb abb aabb oriented axis aligned cuboid"
    " geometry pose transform world global map coord coords coordinate coordinates detection det pred predicted gt"
    " semantic attributes properties data".split()
)
# Words of a prefix that make it a field of something else, or another field.
FOREIGN_WORDS = frozenset(
    "camera cam sensor robot agent viewer viewpoint view image img pixel px 2d voxel grid cell file frame parent"
    " room region scene scan floor level material texture mesh bottom base top velocity vel normal std var error"
    " num n is has segmentation seg mask local".split()
)
VECTORS = ("features", "image_features", "edge_features", "appearance")
VOTES = (
    "label_scores", "class_scores", "label_probs", "class_probs", "class_probabilities", "class_votes", "label_votes",
    "class_counts", "label_counts", "class_histogram", "votes", "results", "probabilities", "probs", "scores",
    "counts", "labels", "classes",
)  # fmt: skip
# The most numbers that say where a box is: its eight corners.
MAX_VECTOR = 24
MAX_DEPTH = 6
_AXES = {"x": 0, "y": 1, "z": 2}
_PACKED = re.compile(
    r"(cent(er|re|roid)|pos(ition)?|location|size|dim(ension)?|extent|colou?r|rgba?|box|xyz|min|max)s?$"
)


@lru_cache(maxsize=1 << 12)
def column_name(cell: str) -> str:
    """`Size X`, `size-x` and `sizeX` are all `size_x`, and `Yaw (°)` is `yaw_deg`."""
    spelled = re.sub("[°\u00ba]", " deg ", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cell))
    spelled = re.sub(r"[(\[]([\"'])[)\]]", lambda sign: f" {UNITS[sign[1]]} ", spelled)
    return re.sub(r"[\W_]+", "_", spelled.lower()).strip("_")


@lru_cache(maxsize=1 << 12)
def name_parts(name: str) -> tuple[tuple[str, ...], str]:
    """The words of a `column_name` without its unit, and the unit."""
    words = [word for word in re.findall(r"[23]d(?![^\W\d_])|[^\W\d_]+|\d+", name) if word != "3d"]
    end = len(words)
    while end and (words[end - 1] in _AXES or words[end - 1].isdecimal()):
        end -= 1
    if end < 2 or words[end - 1] not in UNITS:
        return tuple(words), ""
    start = end - 2 if end > 2 and words[end - 2] == "in" else end - 1  # `width in cm`
    return (*words[:start], *words[end:]), UNITS[words[end - 1]]


def _flat_items(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, str):
        value = unpacked(value, bare=not value.isalpha() and bool(_PACKED.search("".join(name_parts(name)[0]))))
    elif hasattr(value, "tolist") and name not in VECTORS:
        value = value.tolist()
    if name in VECTORS or depth > MAX_DEPTH or not isinstance(value, dict | list | tuple | Mapping):
        yield name, value
    elif isinstance(value, Mapping):
        if name.endswith(VOTES):
            yield name, value
        else:
            for key, item in value.items():
                yield from _flat_items(f"{name}_{column_name(str(key))}", item, depth + 1)
    elif len(value) <= MAX_VECTOR:
        for index, item in enumerate(value):
            yield from _flat_items(f"{name}_{index}", item, depth + 1)
    else:
        yield name, value


def flatten(record: Mapping[Any, Any]) -> dict[str, Any]:
    """The values of a row or an object by `column_name`, one for each nested key and each number of a short vector."""
    return dict(pair for key, value in record.items() for pair in _flat_items(column_name(str(key)), value, 0))


@dataclass(frozen=True)
class Match:
    """The columns that hold one field, the alias that they go by, and the words before that alias."""

    names: tuple[str, ...]
    alias: str
    prefix: tuple[str, ...]

    @property
    def is_neutral(self) -> bool:
        return NEUTRAL_WORDS.issuperset(self.prefix)


class Header:
    """The names of a file's columns, looked up by alias."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = [name for name in names if name]
        # By alias and then by prefix: every way to split a name in two.
        self._singles: dict[str, dict[tuple[str, ...], str]] = defaultdict(dict)
        self._vectors: dict[str, dict[tuple[str, ...], dict[tuple[int, ...], str]]] = defaultdict(dict)
        for name in self.names:
            words = name_parts(name)[0]
            for start in range(len(words)):
                self._singles["".join(words[start:])].setdefault(words[:start], name)
            stem, index = list(words), list[int]()
            while stem and (stem[-1].isdecimal() or (stem[-1] in _AXES and not index)):
                word = stem.pop()
                index.insert(0, _AXES[word] if word in _AXES else int(word))
            for start in range(len(stem) if index else 0):
                vector = self._vectors["".join(stem[start:])].setdefault(tuple(stem[:start]), {})
                vector.setdefault(tuple(index), name)

    def _candidates(self, alias: str, lengths: Sequence[int]) -> Iterator[Match]:
        if alias.endswith("[]"):
            for prefix, vector in self._vectors.get(alias[:-2], {}).items():
                if len(vector) in lengths:
                    yield Match(tuple(vector[index] for index in sorted(vector)), alias[:-2], prefix)
            return
        parts = [alias.replace("*", axis) for axis in _AXES] if "*" in alias else alias.split("+")
        for prefix in self._singles.get(parts[0], ()):
            if all(prefix in self._singles.get(part, ()) for part in parts):
                yield Match(tuple(self._singles[part][prefix] for part in parts), alias, prefix)

    def find(self, aliases: str, lengths: Sequence[int] = (3,), any_prefix: bool = False) -> list[Match]:
        """The columns that go by any of `aliases`, the likeliest first.

        Args:
            aliases: separated by spaces, the best first. `label` is one column, `r+g+b` three, `min*` one for each
                axis, and `center[]` a vector whose parts end in an index or an axis.
            lengths: how many parts a vector may have.
            any_prefix: whether to allow prefixes other than `NEUTRAL_WORDS`, such as `raw` in `raw_label`.
        """
        ranked = [
            (not match.is_neutral, rank, bool(match.prefix), match)
            for rank, alias in enumerate(aliases.split())
            for match in self._candidates(alias, lengths)
            if match.is_neutral
            or (any_prefix and FOREIGN_WORDS.isdisjoint(match.prefix) and not any(map(str.isdecimal, match.prefix)))
        ]
        return [entry[-1] for entry in sorted(ranked, key=lambda entry: entry[:-1])]


@lru_cache(maxsize=256)
def header_of(names: tuple[str, ...]) -> Header:
    """The `Header` of these names, which the many scenes of one file share."""
    return Header(names)


def list_names(names: Iterable[str], most: int = 30) -> str:
    """Names for a message, with the parts of a vector as one."""
    short = list(dict.fromkeys(re.sub(r"(_\d+)+$", "", name) for name in names if name))
    return ", ".join(name[:60] for name in short[:most]) + (", ..." if len(short) > most else "") or "none"


class Columns:
    """The values of some records by column, and which columns have been used.

    Args:
        records: each record's place, for errors, and its fields.
    """

    def __init__(self, records: Iterable[tuple[str, Mapping[Any, Any]]]) -> None:
        self.places: list[str] = []
        self._rows: list[dict[str, Any]] = []
        for place, record in records:
            self.places.append(place)
            self._rows.append(flatten(record))
        self.header = header_of(tuple(dict.fromkeys(name for row in self._rows for name in row)))
        self.used: dict[str, None] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def raw(self, name: str) -> list[Any]:
        """A column as it is written."""
        return [row.get(name) for row in self._rows]

    def values(self, name: str) -> list[Any]:
        """A column, with None for each blank."""
        return [None if is_blank(value) else value for value in self.raw(name)]

    def use(self, *names: str) -> None:
        """Note that these columns were understood."""
        self.used.update(dict.fromkeys(names))

    def left(self) -> list[str]:
        """The columns that hold something and were not used."""
        unused = (name for name in self.header.names if name not in self.used)
        return [name for name in unused if not all(is_blank(row.get(name)) for row in self._rows)]

    def filled(self, aliases: str, lengths: Sequence[int] = (3,), any_prefix: bool = False) -> list[Match]:
        """`Header.find`, without the columns that are used already or are blank throughout."""
        return [
            match
            for match in self.header.find(aliases, lengths, any_prefix)
            if match.names[0] not in self.used and not all(is_blank(row.get(match.names[0])) for row in self._rows)
        ]

    def is_numeric(self, name: str) -> bool:
        """Whether most of a column's values are numbers."""
        values = [value for value in self.values(name) if value is not None]
        numbers = (split_unit(value) if isinstance(value, str) else type(value) in (int, float) for value in values)
        return 2 * sum(map(bool, numbers)) > len(values)

    @cached_property
    def _quantities(self) -> dict[str, tuple[str, str]]:
        """The digits and the unit of each cell that is a number in text."""
        texts = {value for row in self._rows for value in row.values() if isinstance(value, str)}
        return {text: quantity for text in texts if (quantity := split_unit(text))}

    @cached_property
    def _notation(self) -> Notation:
        return Notation.of([digits for digits, _ in self._quantities.values()])

    def numbers(
        self, names: Sequence[str], required: bool = False, lengths: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Use some columns as numbers.

        Args:
            names: the K columns.
            required: whether a blank is an error.
            lengths: whether they are the table's lengths, whose sizes tell thousands from decimals.

        Returns:
            [N, K] the numbers, NaN where blank, and [N, K] the unit that the cell or else the header states, or "".
        """
        self.use(*names)
        units = [name_parts(name)[1] for name in names]
        notations = dict.fromkeys(units, self._notation)
        for unit in notations if lengths else ():
            alike = (row.get(name) for name in names if name_parts(name)[1] == unit for row in self._rows)
            cells = [self._quantities[cell][0] for cell in alike if isinstance(cell, str) and cell in self._quantities]
            notations[unit] = self._notation.for_lengths(cells, unit if unit in METRES else "")
        numbers = np.full((len(self), len(names)), np.nan)
        stated = np.tile(np.array(units, dtype="U3"), (len(self), 1))
        for number, (place, row) in enumerate(zip(self.places, self._rows, strict=True)):
            with located(place):
                for column, name in enumerate(names):
                    cell = row.get(name)
                    if isinstance(cell, str) and cell in self._quantities:
                        digits, unit = self._quantities[cell]
                        numbers[number, column] = notations[units[column]].number(digits, name)
                        if unit:
                            stated[number, column] = unit
                    elif required and cell is None:
                        raise InputError(f"{name} is empty; fill it in, or remove the object")
                    elif required or not is_blank(cell):
                        numbers[number, column] = to_number(cell, name)
        return numbers, stated
