"""Labels in a normal form, and the catalogue of kinds of objects, with their names, sizes and rooms."""

from __future__ import annotations

import difflib
import re
import unicodedata
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files

import lemminflect

# Words for a thing that has been spoken of, or is at hand.
PRONOUNS = frozenset("it this that them these those they".split())
# Nouns that fit any object.
UNNAMED = PRONOUNS | {
    "", *"object thing item one something anything everything what whatever which all".split(),
    *"stuff furniture piece option".split(),
}  # fmt: skip
AREAS = {
    "kitchen": "k", "kitchenette": "k", "bathroom": "t", "restroom": "t", "washroom": "t", "bedroom": "b",
    "sleeping": "b", "living": "l", "lounge": "l", "sitting": "l", "office": "o", "study": "o", "laundry": "u",
    "family": "l", "ensuite": "t", "en suite": "t", "utility": "u", "nursery": "b", "master bedroom": "b", "guest": "b",
}  # fmt: skip
# Where the dictionary has no entry, or gives first a reading that is no thing's.
_SINGULARS = {"people": "person", "leaves": "leaf", "hoodies": "hoodie", "bookshelves": "bookshelf"}
_PLURALS = {one: many for many, one in _SINGULARS.items()}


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
    for line in files("quatrope").joinpath("data/objects.txt").read_text(encoding="utf-8").splitlines():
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


@lru_cache(maxsize=1 << 14)
def singular(word: str) -> str:
    """A lower-case word's singular, or the word itself if it is not a plural noun."""
    known = lemminflect.getAllLemmas(word, "NOUN").get("NOUN", ())
    is_guessable = not known and re.search(r"\w\w[^su]s$|vs$|cs$", word)
    lemmas = lemminflect.getAllLemmasOOV(word, "NOUN").get("NOUN", ()) if is_guessable else known
    return _SINGULARS.get(word) or next(iter(lemmas), word)


@lru_cache(maxsize=1 << 14)
def is_word(word: str, part_of_speech: str | None = None) -> bool:
    """Whether a lower-case word is in the dictionary, or in the catalogue."""
    return bool(lemminflect.getAllLemmas(word, part_of_speech)) or (not part_of_speech and word in known_names())


def stem(word: str) -> str:
    """A word without a plural's ending, right or wrong. Saved networks hash their words in this form."""
    irregular = {"knives": "knife", "mice": "mouse", "people": "person", "men": "man", "tvs": "tv", "hoodies": "hoodie"}
    rules = (
        ("shelves$", "shelf"),
        ("(ch|sh|ss|x)es$", r"\1"),
        (r"(\w\w[^aeiou])ies$", r"\1y"),
        (r"(\w\w[^su])s$", r"\1"),
    )
    stems = (re.sub(ending, rest, word) for ending, rest in rules)
    return irregular.get(word) or next((each for each in stems if each != word), word)


def is_plural(name: str) -> bool:
    last = name.lower().rpartition(" ")[2]
    return singular(last) != last


@lru_cache(maxsize=1 << 14)
def plural(name: str) -> str:
    start, space, last = name.rpartition(" ")
    if is_plural(last) or not last.isalpha():
        return name
    forms = sorted(lemminflect.getInflection(last, "NNS"), key=lambda form: form == last)
    return start + space + _PLURALS.get(last, forms[0] if forms else last)


def is_plural_only(name: str) -> bool:
    """Whether it has no singular, as "clothes" and "scissors" have none."""
    return name.endswith("s") and not is_plural(name) and plural(name) == name


@lru_cache(maxsize=1 << 14)
def normalize(name: str) -> str:
    """Lower case and singular, with single spaces: `Office_Chairs` and `officeChair` both give `office chair`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", name))
    spaced = re.sub(r"(?<=[^\W\d_]{2}) ?[/|&] ?(?=[^\W\d_]{2})", " or ", spaced)
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"['\u2019]s\b", "", spaced.lower()))
    return " ".join(map(singular, [word for word in words if not word.isdigit()] or words))


def catalog_name(kind: str) -> str:
    """The catalogue's name for a kind that a model of format 2 has saved as stems, such as "clothe"."""
    return kind if kind in catalog() else _by_stems().get(kind, kind)


@cache
def _by_stems() -> dict[str, str]:
    return {" ".join(map(stem, kind.label.split())): name for name, kind in catalog().items()}


@cache
def known_names() -> dict[str, frozenset[str]]:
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
    return normalize(name).replace(" ", "") in known_names()


@lru_cache(maxsize=1 << 14)
def kinds_of(name: str) -> frozenset[str]:
    """The kinds that the longest known ending of a normalised name stands for, allowing for a slip in spelling."""
    words = name.split()
    endings = ["".join(words[start:]) for start in range(len(words))]
    for ending in endings:
        if ending in known_names():
            return known_names()[ending]
    is_slip = not all(map(is_word, words))
    for ending in endings:
        close = difflib.get_close_matches(ending, known_names(), 1, 0.8) if len(ending) > 3 and is_slip else []
        if close and abs(len(close[0]) - len(ending)) <= 2:
            return known_names()[close[0]]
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


def kind_of(name: str) -> Kind | None:
    """The one kind that a normalised name most plainly stands for."""
    kind = catalog().get(name) or catalog().get(min(kinds_of(name), default=""))
    return kind if kind and kind.label != "object" else None


def usual_size(name: str) -> tuple[float, ...] | None:
    """Width, depth and height in metres of what a normalised name stands for."""
    return kind.size if (kind := kind_of(name)) else None


def area_of(name: str) -> str | None:
    """The catalogue's letter for the kind of room that a normalised name, such as "kitchen area", speaks of."""
    return AREAS.get(re.sub(r" (area|room|space|section|side|part)$", "", name))


def belonging(label: str, area: str) -> float:
    """From 0 to 1: how surely a thing with this normalised label marks the kind of room with the letter `area`."""
    rooms = kind.rooms if (kind := kind_of(label)) else ""
    weights = {letter.lower(): 3 if letter.isupper() else 1 for letter in rooms}
    return weights.get(area, 0) / max(sum(weights.values()), 1)


STRUCTURE = ("wall", "floor", "ceiling")
