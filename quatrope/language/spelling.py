"""Slips of typing and of speech recognition, put right against the words that could have been meant."""

from collections.abc import Iterable

import jellyfish
from rapidfuzz.distance import OSA

from ..scenes.catalog import is_word

SHORTEST = 3  # letters
# A word may be one edit off for each this many letters, if it is no word as it stands.
LETTERS_AN_EDIT = 5
# A word that sounds the same must also share this much of its spelling.
HOMOPHONE_OVERLAP = 0.25


def respelled(said: str, meant: Iterable[str]) -> str | None:
    """The one of `meant` that `said` is a slip for: it sounds the same or, if `said` is no word, looks alike."""
    joined = said.replace(" ", "")
    # A long word is often heard as two short ones.
    is_slip = not all(map(is_word, said.split())) or (" " in said and len(joined) > 2 * LETTERS_AN_EDIT - 1)
    if len(joined) < SHORTEST:
        return None
    sound, found = jellyfish.metaphone(joined), []
    for each in meant:
        other = each.replace(" ", "")
        edits = OSA.distance(joined, other)
        looks_so = is_slip and edits <= max(1, len(other) // LETTERS_AN_EDIT + (len(other) > LETTERS_AN_EDIT))
        sounds_so = (
            sound == jellyfish.metaphone(other) and OSA.normalized_similarity(joined, other) >= HOMOPHONE_OVERLAP
        )
        if looks_so or sounds_so:
            found.append((edits, each))
    return min(found)[1] if found else None
