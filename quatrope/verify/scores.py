"""A selector's scores, in any of the forms that callers have them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from ..scenes.scene import Scene, to_id
from ..utils.errors import InputError, located

# Scores that differ by less are equal, so that rounding noise cannot break a tie.
NOISE = 2**-17
# Scores turn from probabilities into logits gradually, as they pass 0 or 1 by up to this much.
OVERSHOOT = 0.01
# A model is sure of a candidate that has this probability, or that scores this much more than any other.
SURE = 0.7


def _by_row(scores: Any, scene: Scene) -> np.ndarray:
    """[N] the numbers, with NaN for an object that a mapping leaves out."""
    count, keyed = len(scene.objects), isinstance(scores, Mapping)
    rows = [scene.row(to_id(getattr(key, "item", lambda key=key: key)())) for key in scores] if keyed else range(count)
    try:
        numbers = list(scores.values()) if keyed else scores
        if isinstance(numbers, list | tuple):
            numbers = [each.tolist() if hasattr(each, "tolist") else each for each in numbers]
        given = np.array(numbers.tolist() if hasattr(numbers, "tolist") else numbers, dtype=float)
    except (TypeError, ValueError):
        raise InputError("expected numbers, one for each object") from None
    if not len(rows) or given.shape not in ((len(rows),), (1, len(rows)), (len(rows), 1)):
        raise InputError(f"expected one number for each of the {count} objects, not the shape {given.shape}")
    if np.isnan(given).any() or not np.isfinite(given.max()):
        raise InputError("expected no NaN or infinity (-inf may mask some objects)")
    values = np.full(count, np.nan)
    values[rows] = given.flatten()
    return values


def _without_noise(values: np.ndarray) -> np.ndarray:
    """Each value that lies just under a greater one takes its place, and one next to 0 or 1 is that."""
    levelled, leader = values.copy(), np.inf
    for bound in (0, 1):
        levelled[np.abs(values - bound) < NOISE] = bound
    for row in np.argsort(-levelled):
        leader = levelled[row] = leader if levelled[row] > leader - NOISE else levelled[row]
    return levelled


@dataclass(frozen=True)
class SelectorScores:
    """What a selector makes of a scene's N objects.

    Attributes:
        probs: [N] summing to 1.
        order: [N] the scores as given, which order the objects whose `probs` are equal.
        sure: the row of a candidate that the caller's model is sure of, whatever its label says.
    """

    probs: np.ndarray
    order: np.ndarray
    sure: int | None = None

    @property
    def is_flat(self) -> bool:
        """Whether they say nothing."""
        return bool(self.probs.max() == self.probs.min())

    @classmethod
    def from_logits(cls, logits: np.ndarray) -> Self:
        return cls(softmax(logits), logits)

    @classmethod
    def read(cls, scores: Any, scene: Scene, name: str = "scores") -> Self:
        """A caller's scores: a list, an array or a tensor in the scene's order, or `{id: score}`.

        Numbers that all lie from 0 to 1 are probabilities, and any others are logits.
        """
        with located(name):
            values = _by_row(scores, scene)
        listed = ~np.isnan(values)
        given = _without_noise(values[listed])
        as_logits = min(max(-given.min(), given.max() - 1, 0) / OVERSHOOT, 1) if given.max() > 0 else 1
        positive = given.clip(0)
        probs = np.zeros(len(values))
        probs[listed] = as_logits * softmax(given) + (1 - as_logits) * positive / (positive.sum() or 1)
        lead = (1 - as_logits) * np.diff(np.sort(np.append(positive, 0)))[-1]
        is_sure = len(values) > 1 and max(probs.max(), lead) > SURE + NOISE
        order = np.nan_to_num(values, nan=-np.inf, neginf=-np.inf)
        order[listed] = np.where(given == given.max(), given.max(), order[listed])
        return cls(probs, order, int(probs.argmax()) if is_sure else None)
