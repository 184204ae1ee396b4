"""What the selector is told of a room's objects: their attributes, guessed names, and links to the words."""

from collections.abc import Iterable

import numpy as np

from .language.names import ALIKE, match_all, mentions
from .scenes.canonical import CanonicalScene, per_room
from .select.attributes import own_attributes, room_attributes
from .select.cues import CUE_SIZE, MOST_MENTIONS, mention_cues, standing_attributes
from .select.igre import CUE_READINGS
from .verify.guesses import guesses_of

LIKELIEST_NAMES = 3
LAST_TOKENS = 4
MOST_IN_ROOM = 256  # objects; a scene with more is a building


def _attributes(room: CanonicalScene, has_cues: bool, labels: Iterable[str]) -> np.ndarray:
    """[N, A], which are right for the objects with these labels."""
    groups = [room.groups[label] for label in labels]
    parts = [own_attributes(room), room_attributes(room, groups)]
    if has_cues:
        guesses = guesses_of(room)
        likeliest = np.where(guesses.guessed, guesses.probs.max(axis=1, initial=0), 1)
        parts.append(standing_attributes(room, np.column_stack([likeliest, guesses.priors]), groups))
    return np.concatenate(parts, axis=1)


@per_room
def _all_attributes(room: CanonicalScene, has_cues: bool) -> np.ndarray:
    return _attributes(room, has_cues, room.groups)


def described(room: CanonicalScene, rows: np.ndarray, has_cues: bool) -> np.ndarray:
    """[R, A] the attributes of `rows`. Ranking a building's every object among its like would take too long."""
    if len(room) <= MOST_IN_ROOM:
        return _all_attributes(room, has_cues)[rows]
    return _attributes(room, has_cues, {room.labels[row] for row in rows})[rows]


def guessed_names(room: CanonicalScene, row: int) -> dict[str, float]:
    """An object's likeliest names, with shares that sum to 1; its label alone, where that is no guess."""
    guesses = guesses_of(room)
    if not guesses.guessed[row] or not guesses.probs[row].any():
        return {room.labels[row]: 1.0}
    names, probs = list(guesses.names), guesses.probs[row]
    likeliest = sorted(np.flatnonzero(probs), key=lambda column: (-probs[column], names[column]))[:LIKELIEST_NAMES]
    return {names[column]: probs[column] / probs[likeliest].sum() for column in likeliest}


def name_fits(room: CanonicalScene, name: str, with_guesses: bool) -> np.ndarray:
    """[N] how well a name fits each object, and 0 where it is not even akin. Its fourth power is like a probability."""
    fits, guesses = room.by_label(match_all(name, tuple(room.groups))), guesses_of(room)
    if with_guesses and guesses.names:
        fits = np.where(guesses.guessed, (guesses.probs @ match_all(name, tuple(guesses.names)) ** 4) ** 0.25, fits)
    return fits * (fits >= ALIKE)


def linked(
    room: CanonicalScene, rows: np.ndarray, text: str, holders: dict[int, int], length: int, has_cues: bool
) -> dict[str, np.ndarray]:
    """The inputs that tie the objects `rows` to the words of `text`.

    Args:
        holders: for each character of `text`, the token that holds it, among the prompt's `length`.
    """
    found = [(holders[last], name_fits(room, name, has_cues)) for name, last in mentions(text, room.labels)]
    length = min(length, max(holders.values()) + 1)
    # The weights are on the last token of each name that fits an object, and a row sums to its best fit.
    fits = np.zeros((len(rows), length), np.float32)
    for token, own in found:
        fits[:, token] = own[rows]
    links = fits**6 / (fits**6).sum(axis=1, keepdims=True).clip(1e-9) * fits.max(axis=1, keepdims=True)
    if not has_cues:
        return {"object_mentions": links}

    # A name's relation is in the words since the name before it or, as in "with a lamp on it", in those after it.
    first = min(holders.values())
    bounds = [first - 1, *(token for token, _ in found), length]
    present = [(bounds[at : at + 3], own) for at, (_, own) in enumerate(found) if own.any()][:MOST_MENTIONS]
    words = np.zeros((1 + max(1, len(present)), CUE_READINGS, length), np.float32)
    # The object's own attributes go by the first name, which is mostly its own, and by how the sentence ends.
    opening = [first - 1, bounds[1] if found else first, length]
    for place, (before, token, after) in enumerate([opening, *(each for each, _ in present)]):
        words[place, 0, before + 1 : token] = words[place, 1, token] = words[place, 2, token + 1 : after] = 1
    words[1:, 3, first:] = words[0, 3, max(first, length - LAST_TOKENS) :] = 1
    words /= np.sqrt(words.sum(axis=-1, keepdims=True).clip(1))
    cues = np.zeros((len(rows), 1, CUE_SIZE), np.float32)
    if present:
        cues = mention_cues(room, rows, np.array([own for *_, own in present]))
    return {"object_mentions": links, "object_cues": cues, "object_cue_words": words}
