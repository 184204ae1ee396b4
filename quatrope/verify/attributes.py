"""Constraints that are one word: a colour, a shape, a state, a room, a word of the label, or a look."""

import numpy as np
from scipy.special import expit

from ..language.names import EXACT
from ..language.spelling import respelled
from ..language.tree import NOT, Entity
from ..relations import degree
from ..scenes.catalog import UNNAMED, is_word
from ..scenes.colors import COLOR_WORDS, color_fit
from ..scenes.pairs import Pairs, pairwise_gaps
from .evidence import ConstraintScore, Context
from .regions import region_membership, storey_membership

SHADES = ("dark", "light")
HOMOPHONES = {"read": "red", "blew": "blue"}
MATERIALS = ("wood", "wooden")  # colour words that say more than a colour
EVEN_SHAPES = ("square", "round", "circular", "cube")
LONG_SHAPES = ("rectangular", "rectangle", "oblong", "oval")
# Whether a thing has something on it or in it.
LOADED = dict.fromkeys(("empty", "free", "vacant", "unoccupied", "unloaded", "bare", "nothing"), False)
LOADED |= dict.fromkeys(("loaded", "occupied", "full", "taken"), True)
FLAT = 0.3  # a box is flat if its thinnest side is under this share of the next
THINNEST = 0.02  # metres
UNKNOWN = 0.5  # the truth of a colour for an object that has none


def _spelled(word: str) -> str:
    """What is no word may be a slip for a colour. "Tin" and "grain" only sound much like one."""
    return HOMOPHONES.get(word, word) if word in COLOR_WORDS or is_word(word) else respelled(word, COLOR_WORDS) or word


def _words(entity: Entity, denied: bool) -> list[str]:
    return [_spelled(each.removeprefix(NOT)) for each in entity.attributes if each.startswith(NOT) == denied]


def _color_fit(context: Context, words: list[str], rows: np.ndarray) -> np.ndarray:
    """[R] for any of `words`; NaN where the colour is unknown. A label may state it."""
    fit = np.max([color_fit(COLOR_WORDS[word], context.room.colors[rows]) for word in words], axis=0)
    labelled = np.max([context.names.in_label(word)[rows] for word in words], axis=0)
    return np.where(labelled, 1, fit)


def score_colors(context: Context, entity: Entity, rows: np.ndarray, membership: np.ndarray) -> list[ConstraintScore]:
    weights, words = context.weights, [word for word in _words(entity, False) if word in COLOR_WORDS]
    hues, constraints, power = [word for word in words if COLOR_WORDS[word] not in SHADES], [], 1.0
    if entity.name in UNNAMED:
        membership, power = context.names.things[rows], weights.unnamed_color_power
    # A thing of two colours has neither as its mean, so such words are taken together.
    for said in filter(None, (hues, [word for word in words if word not in hues][:1])):
        fit, constraint = _color_fit(context, said, rows), ConstraintScore(" and ".join(said))
        if not np.isnan(fit).all():
            constraint.truth = np.nan_to_num(fit, nan=UNKNOWN)
            constraint.weight = (
                context.normalized(constraint.truth, membership, weights.color_floor * len(said)) ** power
            )
        constraints.append(constraint)
    # "Not the red one by the door" may deny more than the colour, so a denial sways a choice and is never false.
    for word in _words(entity, True):
        if word in COLOR_WORDS and word not in words:
            unlike = (1 - np.nan_to_num(_color_fit(context, [word], rows))) ** 2
            constraints.append(
                ConstraintScore(NOT + word, weight=context.normalized(unlike, membership, weights.relation_floor))
            )
    return constraints


def _shape_fit(context: Context, word: str, rows: np.ndarray) -> np.ndarray:
    """A box shows only how long a thing is for its width."""
    sizes = context.room.own_sizes[rows] + THINNEST
    sides, footprint = np.sort(sizes), np.sort(sizes[:, :2])
    is_flat = sides[:, 0] < FLAT * sides[:, 1]
    even = np.where(is_flat, sides[:, 1] / sides[:, 2], footprint[:, 0] / footprint[:, 1])
    return even**3 if word in EVEN_SHAPES else 1 - even**2


def _load(context: Context, rows: np.ndarray) -> np.ndarray:
    """[R] how surely each has something on it or in it."""
    room, things = context.room, np.flatnonzero(context.names.things)
    holders, held = np.nonzero((pairwise_gaps(room, rows, things) < FLAT) & (rows[:, None] != things))
    pairs, load = Pairs.of(room, things[held], rows[holders]), np.zeros(len(rows))
    np.maximum.at(load, holders, np.maximum(degree("on", pairs), degree("inside", pairs)))
    return load


def _word_fit(
    context: Context, entity: Entity, word: str, rows: np.ndarray, membership: np.ndarray
) -> tuple[np.ndarray, float] | None:
    """How well an attribute other than a colour fits each of `rows`, and its floor. None where nothing shows it."""
    weights, labelled, guesses = context.weights, context.names.in_label(word)[rows], context.names.guesses
    if (labelled * membership).max() > weights.least_membership:
        return labelled.astype(float), weights.literal_floor
    if (region := region_membership(context, word, rows)) is not None:
        return region, weights.literal_floor
    if word in LOADED:
        return np.abs(_load(context, rows) - (not LOADED[word])), weights.color_floor
    if guesses.seen.any():
        fits = (
            weights.attribute_scale
            * guesses.attribute_cosines(word, "object" if entity.name in UNNAMED else entity.name)[rows]
        )
        return expit(fits - np.average(fits, weights=membership + np.finfo(float).eps)), weights.color_floor
    return None


def _modifiers(context: Context, entity: Entity) -> list[str]:
    """The first words of a compound name that no label has, such as the "kitchen" of "kitchen sink"."""
    words = entity.name.split()
    is_label = context.names.best_fit(entity.said) == EXACT
    return [] if is_label else [" ".join(words[:stop]) for stop in range(1, min(len(words), 3))]


def score_attributes(
    context: Context, entity: Entity, rows: np.ndarray, membership: np.ndarray
) -> list[ConstraintScore]:
    """All of an entity's attributes. Only a colour or a storey can be false; the others sway a choice."""
    constraints, weights = score_colors(context, entity, rows, membership), context.weights
    for word in [each for each in entity.attributes if each in EVEN_SHAPES + LONG_SHAPES][:1]:
        constraints.append(ConstraintScore(word, weight=weights.shape_floor + _shape_fit(context, word, rows)))
    for denied in (False, True):
        for word in _words(entity, denied):
            found = (
                _word_fit(context, entity, word, rows, membership)
                if word not in COLOR_WORDS or word in MATERIALS
                else None
            )
            if found:
                fit = 1 - found[0] if denied else found[0]
                weight = context.normalized(fit, membership, found[1])
                truth = fit if not denied and storey_membership(context.room, word) is not None else None
                constraints.append(
                    ConstraintScore(NOT * denied + word, truth, weight, literal=found[1] == weights.literal_floor)
                )
    for words in _modifiers(context, entity):
        if (region := region_membership(context, words, rows)) is not None:
            weight = context.normalized(region, membership, weights.color_floor)
            constraints.append(ConstraintScore(words, weight=weight, literal=True))
    return constraints
