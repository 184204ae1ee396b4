"""The one similarity between a phrase and a label: exact and catalogued names first, and then by meaning."""

import difflib
import re
from collections.abc import Iterable
from functools import cache, lru_cache

import numpy as np

from ..scenes.catalog import (
    is_known,
    is_word,
    kinds_of,
    known_names,
    lineage,
    normalize,
    singular,
)
from .tags import split_tag
from .vocabulary import parts, vocabulary

WORD = re.compile(r"[^\W_]+(?:['\u2019][a-z]+)?|[^\w\s]")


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

EXACT, SYNONYM, NARROWER, BROADER, SAME_HEAD, ALIKE, SHARED_WORD = 1.0, 0.95, 0.8, 0.7, 0.55, 0.35, 0.25
# The fits at the name encoder's `fit_logits`.
MEANING_FITS = (0.0, ALIKE, BROADER, 0.85, 0.93)
_DESCRIBING = frozenset(
    "to for that which what where can something somewhere anything it this these here you your when".split()
)


def plain_text(text: str) -> str:
    """A sentence as the parser reads it, so that its words can be found again by place."""
    return text.lower().replace("\u2019", "'").replace("_", " ")


@cache
def _alike() -> list[frozenset[str]]:
    return [frozenset(map(normalize, group.split(", "))) for group in _ALIKE]


def alternatives(label: str) -> list[str]:
    """The things that a normalised label stands for: two for "washer dryer" or "cup or mug", and mostly one."""
    words = next((pair for pair in _PAIRED if label.replace(" ", "") in ("".join(pair), "".join(pair[::-1]))), None)
    return list(words) if words else re.split(" (?:or|and) ", label)


@lru_cache(maxsize=1 << 16)
def catalog_match(phrase: str, label: str) -> float:
    """How well a normalised phrase names a normalised label by the catalogue and by their words, from 0 to `EXACT`."""
    if not phrase or not label:
        return 0.0
    if phrase.replace(" ", "") == label.replace(" ", ""):
        return EXACT
    if len(things := alternatives(label)) > 1:
        return min(max(catalog_match(phrase, thing) for thing in things), SYNONYM)
    said, meant = kinds_of(phrase), kinds_of(label)
    if said & meant:
        return SYNONYM if is_known(label) else NARROWER
    if said & lineage(label) or label.endswith(f" {phrase}"):
        return NARROWER
    if meant & lineage(phrase) or phrase.endswith(f" {label}"):
        return BROADER
    if (
        not said
        and not all(map(is_word, phrase.split()))
        and difflib.SequenceMatcher(None, phrase, label).ratio() >= 0.8
    ):
        return BROADER
    if not said and " " in phrase:  # "door knob" says less than it seems to, but it does speak of a door
        return min(catalog_match(phrase.rpartition(" ")[0], label), BROADER) or SAME_HEAD * (
            phrase.split()[-1] == label.split()[-1]
        )
    if phrase.split()[-1] == label.split()[-1]:
        return SAME_HEAD
    related = lineage(phrase) & lineage(label) - {"appliance", "container", "machine"}
    if related or any(group & lineage(phrase) and group & lineage(label) for group in _alike()):
        return ALIKE
    return SHARED_WORD if set(phrase.split()) & set(label.split()) else 0.0


def mentions(text: str, labels: Iterable[str]) -> list[tuple[str, int]]:
    """The things that `text` names, longest names first: each normalised, with the offset of its last character."""
    own = {name for label in labels if label for name in (label, label.split()[-1])}
    words = [word for word in WORD.finditer(text) if word[0] != "-"]
    found, start = [], 0
    while start < len(words):
        for stop in range(min(start + 4, len(words)), start, -1):
            span = words[start:stop]
            name = " ".join(singular(word[0].lower()) for word in span)
            if name in own or name.replace(" ", "") in known_names():
                found.append((name, span[-1].end() - 1))
                start = stop - 1
                break
        start += 1
    return found


def is_thing(name: str) -> bool:
    """Whether a normalised name is that of a known kind of thing, and so is no slip for another word."""
    return is_known(name) or name in vocabulary().true_of


def is_part(name: str) -> bool:
    """Whether a normalised name is of a part, a substance or a trace, which a scene may have and not show."""
    return name.rpartition(" ")[2] in parts() and (name in parts() or not is_thing(name))


def is_description(name: str) -> bool:
    """Whether a phrase says what a thing is for, as "something to sit on" does, and not what it is called."""
    return " " in name and not _DESCRIBING.isdisjoint(name.split())


def _vocabulary_match(phrase: str, label: str) -> float:
    """As `catalog_match`, for the things of other places. A label that is not listed counts as its longest ending."""
    known, words = vocabulary(), label.split()
    listed = next((ending for start in range(len(words)) if (ending := " ".join(words[start:])) in known.true_of), "")
    if phrase in known.true_of.get(listed, ()):
        is_same = listed == label and any(phrase in thing.names for thing in known.named.get(label, ()))
        return SYNONYM if is_same else NARROWER
    return BROADER * (label in known.true_of.get(phrase, ()))


def _is_settled(phrase: str, label: str) -> bool:
    """Whether the catalogue has both, or the label is of something for the thing, as a "toilet brush" is.

    The catalogue gives a kind only one wider class, so it does not settle that a laptop is no computer.
    """
    classes = {name for thing in vocabulary().named.get(label, ()) if thing.names[0] == label for name in thing.classes}
    if phrase in classes and catalog_match(phrase, label) < BROADER:
        return False
    return is_known(phrase) and (is_known(label) or (label.startswith(f"{phrase} ") and " of " not in label))


@lru_cache(maxsize=1 << 14)
def name_of(phrase: str) -> str:
    """A phrase or a label, normalised and without its tag."""
    return normalize(split_tag(phrase)[0] or phrase)


@lru_cache(maxsize=1 << 14)
def match_all(phrase: str, labels: tuple[str, ...]) -> np.ndarray:
    """[L] how well a normalised phrase names each normalised label, from 0 to `EXACT`.

    Where the catalogue has both, it says. Any other pair is judged by its meaning, unless the vocabulary or
    the words that they share say more.
    """
    labels = tuple(map(name_of, labels))
    fits = np.array([catalog_match(phrase, label) for label in labels])
    asked = [at for at, label in enumerate(labels) if label and fits[at] < SYNONYM and not _is_settled(phrase, label)]
    if phrase and asked:
        from .name_encoder import default_name_encoder  # torch is slow to import

        encoder = default_name_encoder()
        logits = encoder.logits(phrase, [labels[at] for at in asked])
        logits += encoder.config.description_offset * is_description(phrase)
        by_meaning = np.interp(logits, encoder.config.fit_logits, MEANING_FITS)
        # "Pallet jack" and "something to put on the table" share a word with things that they are not.
        is_own_thing = is_thing(phrase) or is_description(phrase)
        is_kind = np.array(
            [
                labels[at].endswith(f" {phrase}") or (is_thing(phrase) and phrase.endswith(f" {labels[at]}"))
                for at in asked
            ]
        )
        fits[asked] = np.maximum(
            by_meaning, np.where(is_own_thing & ~is_kind, fits[asked].clip(max=SAME_HEAD), fits[asked])
        )
        fits[asked] = np.maximum(fits[asked], [_vocabulary_match(phrase, labels[at]) for at in asked])
    fits.flags.writeable = False
    return fits


def match(phrase: str, label: str) -> float:
    """`match_all` for one label."""
    return float(match_all(phrase, (label,))[0])
