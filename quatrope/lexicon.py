"""Names of things: plurals, synonyms and kinds, and how well a phrase names a label."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files

WORD = re.compile(r"[^\W_]+(?:['\u2019][a-z]+)?|[^\w\s]")

# Nouns that fit any object.
UNNAMED = frozenset(
    {
        "",
        "object",
        "thing",
        "item",
        "one",
        "something",
        "anything",
        "what",
        "it",
        "stuff",
        "furniture",
        "piece",
        "option",
    }
)

# Things that people, and classifiers, take for one another.
_ALIKE = (
    "couch, armchair, bench",
    "chair, stool, ottoman, bench",
    "table, counter, stand, tv stand",
    "cabinet, shelf, closet, nightstand, tv stand",
    "counter, cabinet",
    "shelf, rack, stand",
    "monitor, tv, laptop, computer tower",
    "stove, oven",
    "washing machine, clothes dryer",
    "bathtub, shower",
    "sink, bathroom vanity, bathroom counter",
    "window, curtain",
    "picture, sign, decoration, tapestry, board",
    "door, doorway",
    "trash can, recycling bin, bucket, basket, storage bin",
    "box, crate, storage bin, chest",
    "bag, suitcase",
    "radiator, air conditioner, vent",
    "blanket, towel, clothes",
    "toilet, urinal",
    "wall, partition, column",
    "book, binder, magazine, paper",
    "toilet paper, paper towel roll",
)
# Labels that name two things with no "or" between them. In any other compound, the first word only narrows the second.
_PAIRED = tuple(
    tuple(pair.split())
    for pair in (
        "tv monitor",
        "washer dryer",
        "fridge freezer",
        "stove oven",
        "sofa bed",
        "shower bathtub",
        "shower tub",
        "printer scanner",
        "printer copier",
    )
)
_AREAS = {
    "kitchen": "k", "kitchenette": "k", "bathroom": "t", "restroom": "t", "washroom": "t", "bedroom": "b",
    "sleeping": "b", "living": "l", "lounge": "l", "sitting": "l", "office": "o", "study": "o", "laundry": "u",
}  # fmt: skip
_IRREGULAR = {"shelves": "shelf", "knives": "knife", "mice": "mouse", "people": "person", "men": "man", "tvs": "tv"}

EXACT, SYNONYM, NARROWER, BROADER, SAME_HEAD, ALIKE, SHARED_WORD = 1.0, 0.95, 0.8, 0.7, 0.55, 0.35, 0.25


@dataclass(frozen=True)
class Kind:
    """A row of `data/objects.txt`."""

    label: str
    synonyms: tuple[str, ...]
    parent: str
    size: tuple[float, ...]
    places: tuple[str, ...]
    palette: str
    rooms: str
    most: int


@cache
def catalog() -> dict[str, Kind]:
    """Every known kind of object, by its normalised label."""
    kinds = {}
    for line in files(__package__).joinpath("data/objects.txt").read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            label, synonyms, parent, size, places, palette, rooms, most = (cell.strip() for cell in line.split("|"))
            kinds[normalize(label)] = Kind(
                label,
                tuple(filter(None, synonyms.split(", "))),
                normalize(parent),
                tuple(map(float, size.split())),
                tuple(places.split("/")),
                palette,
                rooms,
                int(most),
            )
    return kinds


def plain_text(text: str) -> str:
    """A sentence as the parser reads it, so that its words can be found again by place."""
    return text.lower().replace("\u2019", "'").replace("_", " ")


@lru_cache(maxsize=1 << 14)
def singular(word: str) -> str:
    for plural_ending, ending in _IRREGULAR.items():
        if word == plural_ending or (plural_ending == "shelves" and word.endswith(plural_ending)):
            return word.removesuffix(plural_ending) + ending
    if re.search(r"(ch|sh|ss|x)es$", word):
        return word[:-2]
    if re.search(r"\w\w[^aeiou]ies$", word) and word != "hoodies":
        return word[:-3] + "y"
    return word[:-1] if re.search(r"\w\w[^su]s$", word) else word


def is_plural(name: str) -> bool:
    last = name.lower().rpartition(" ")[2]
    return singular(last) != last


def plural(name: str) -> str:
    for plural_ending, ending in _IRREGULAR.items():
        if name.split()[-1] == ending or (ending == "shelf" and name.endswith(ending)):
            return name.removesuffix(ending) + plural_ending
    if re.search(r"(ch|sh|ss|x)$", name):
        return name + "es"
    return name if name.endswith("s") else re.sub(r"(?<=[^aeiou])y$", "ie", name) + "s"


@lru_cache(maxsize=1 << 14)
def normalize(name: str) -> str:
    """Lower case and singular, with single spaces: `Office_Chairs` and `officeChair` both give `office chair`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", name))
    spaced = re.sub(r"(?<=[^\W\d_]{2}) ?[/|&] ?(?=[^\W\d_]{2})", " or ", spaced)
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"['\u2019]s\b", "", spaced.lower()))
    return " ".join(map(singular, [word for word in words if not word.isdigit()] or words))


@cache
def _names() -> dict[str, frozenset[str]]:
    """Each name, without its spaces, and the kinds that it may stand for."""
    names: dict[str, set[str]] = {}
    for label, kind in catalog().items():
        for name in (label, *kind.synonyms):
            names.setdefault(normalize(name).replace(" ", ""), set()).add(label)
        if kind.parent and kind.parent not in catalog():
            names.setdefault(kind.parent.replace(" ", ""), set()).add(kind.parent)
    return {name: frozenset(labels) for name, labels in names.items()}


@lru_cache(maxsize=1 << 14)
def is_known(name: str) -> bool:
    return normalize(name).replace(" ", "") in _names()


@lru_cache(maxsize=1 << 14)
def kinds_of(name: str) -> frozenset[str]:
    """The kinds that the longest known ending of a normalised name stands for, allowing for a slip in spelling."""
    words = name.split()
    endings = ["".join(words[start:]) for start in range(len(words))]
    for ending in endings:
        if ending in _names():
            return _names()[ending]
    for ending in endings:
        close = difflib.get_close_matches(ending, _names(), 1, 0.8) if len(ending) > 3 else []
        if close and abs(len(close[0]) - len(ending)) <= 2:
            return _names()[close[0]]
    return frozenset()


@lru_cache(maxsize=1 << 14)
def lineage(name: str) -> frozenset[str]:
    """The kinds of a normalised name, and all that those are kinds of."""
    found = set()
    for label in kinds_of(name):
        while label:
            found.add(label)
            label = catalog()[label].parent if label in catalog() else ""
    return frozenset(found)


@cache
def _alike() -> list[frozenset[str]]:
    return [frozenset(map(normalize, group.split(", "))) for group in _ALIKE]


def alternatives(label: str) -> list[str]:
    """The things that a normalised label stands for: two for "washer dryer" or "cup or mug", and mostly one."""
    words = next((pair for pair in _PAIRED if label.replace(" ", "") in ("".join(pair), "".join(pair[::-1]))), None)
    return list(words) if words else re.split(" (?:or|and) ", label)


@lru_cache(maxsize=1 << 16)
def match(phrase: str, label: str) -> float:
    """How well a normalised phrase names a normalised label, from 0 to `EXACT`."""
    if not phrase or not label:
        return 0.0
    if phrase.replace(" ", "") == label.replace(" ", ""):
        return EXACT
    if len(things := alternatives(label)) > 1:
        return min(max(match(phrase, thing) for thing in things), SYNONYM)
    said, meant = kinds_of(phrase), kinds_of(label)
    if said & meant:
        return SYNONYM if is_known(label) else NARROWER
    if said & lineage(label) or label.endswith(f" {phrase}"):
        return NARROWER
    if meant & lineage(phrase) or phrase.endswith(f" {label}"):
        return BROADER
    if not said and difflib.SequenceMatcher(None, phrase, label).ratio() >= 0.8:
        return BROADER
    if not said and " " in phrase:  # "door knob" says less than it seems to, but it does speak of a door
        return min(match(phrase.rpartition(" ")[0], label), BROADER) or SAME_HEAD * (
            phrase.split()[-1] == label.split()[-1]
        )
    if phrase.split()[-1] == label.split()[-1]:
        return SAME_HEAD
    related = lineage(phrase) & lineage(label) - {"appliance", "container", "machine"}
    if related or any(group & lineage(phrase) and group & lineage(label) for group in _alike()):
        return ALIKE
    return SHARED_WORD if set(phrase.split()) & set(label.split()) else 0.0


def kind_of(name: str) -> Kind | None:
    """The one kind that a normalised name most plainly stands for."""
    kind = catalog().get(name) or catalog().get(min(kinds_of(name), default=""))
    return kind if kind and kind.label != "object" else None


def usual_size(name: str) -> tuple[float, ...] | None:
    """Width, depth and height in metres of what a normalised name stands for."""
    return kind.size if (kind := kind_of(name)) else None


def area_of(name: str) -> str | None:
    """The catalogue's letter for the kind of room that a normalised name, such as "kitchen area", speaks of."""
    return _AREAS.get(re.sub(r" (area|room|space|section|side|part)$", "", name))


def belonging(label: str, area: str) -> float:
    """From 0 to 1: how surely a thing with this normalised label marks the kind of room with the letter `area`."""
    rooms = kind.rooms if (kind := kind_of(label)) else ""
    weights = {letter.lower(): 3 if letter.isupper() else 1 for letter in rooms}
    return weights.get(area, 0) / max(sum(weights.values()), 1)


def mentions(text: str, labels: Iterable[str]) -> list[tuple[str, int]]:
    """The things that `text` names, longest names first: each normalised, with the offset of its last character."""
    own = {name for label in labels if label for name in (label, label.split()[-1])}
    words = [word for word in WORD.finditer(text) if word[0] != "-"]
    found, start = [], 0
    while start < len(words):
        for stop in range(min(start + 4, len(words)), start, -1):
            span = words[start:stop]
            name = " ".join(singular(word[0].lower()) for word in span)
            if name in own or name.replace(" ", "") in _names():
                found.append((name, span[-1].end() - 1))
                start = stop - 1
                break
        start += 1
    return found
