"""What a detector or a namer left unsure: whether each box is an object, what it is, and what it looks like."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from ..language.names import ALIKE, BROADER, EXACT, NARROWER, SAME_HEAD, SYNONYM, match_all
from ..scenes.canonical import CanonicalScene, per_room
from ..scenes.catalog import is_known, normalize
from ..scenes.scene import SceneObject
from .weights import ScoringWeights

if TYPE_CHECKING:
    from .appearances import Appearances


# A room's names are mostly a model's where more than this share of them are.
GUESSED_SHARE = 0.3
LEAST_PRIOR = 1e-3


def _priors(scores: np.ndarray) -> np.ndarray:
    """[N] from 0 to 1, whether `scores` are probabilities, percentages or logits. NaN, for none, is sure."""
    given = scores[~np.isnan(scores)]
    if given.min(initial=0) < 0:
        scores = expit(scores)
    elif given.max(initial=0) > 1:
        scores = scores / given.max()
    return np.nan_to_num(scores, nan=1).clip(LEAST_PRIOR)


def _is_guess(item: SceneObject) -> bool:
    """A label that is not the likeliest name has been put right by someone, and is taken at its word."""
    scores = {normalize(name): score or 0.0 for name, score in (item.label_scores or {}).items()}
    if not item.label:
        return item.appearance is not None
    return bool(scores) and scores.get(normalize(item.label)) == max(scores.values())


class Guesses:
    """One room's `score`, `label_scores` and `appearance` as arrays.

    Attributes:
        priors: [N] the probability that each box is an object.
        guessed: [N] which objects are known only by `label_scores` or `appearance`.
        names, probs: all the names in `label_scores`, and their probabilities [N, V].
    """

    def __init__(self, room: CanonicalScene) -> None:
        self.scene, objects = room.scene, room.scene.objects
        self.priors = _priors(np.array([item.score for item in objects], float))
        self.guessed = np.array([_is_guess(item) for item in objects])
        scores = [(row, *pair) for row, item in enumerate(objects) for pair in (item.label_scores or {}).items()]
        self.names = {name: column for column, name in enumerate({normalize(name): 0 for _, name, _ in scores})}
        self.probs = np.zeros((len(objects), len(self.names)))
        for row, name, score in scores:
            self.probs[row, self.names[normalize(name)]] += score
        self.seen = np.array([item.appearance is not None for item in objects])
        # Whether the room's names are, in the main, a model's.
        self.mostly = bool(self.guessed.mean() > GUESSED_SHARE)

    @cached_property
    def appearances(self) -> "Appearances":
        from .appearances import Appearances  # transformers is slow to import

        return Appearances(self.scene)

    def probability(self, name: str, weights: ScoringWeights) -> np.ndarray:
        """[N] the probability that each object is such a thing: by `label_scores`, and by its looks if they lack it."""
        levels = (0, ALIKE, SAME_HEAD, BROADER, NARROWER, SYNONYM, EXACT)
        shares = (0, weights.alike_guess, weights.alike_guess, weights.broader_guess, weights.narrower_guess, 1, 1)
        fits = match_all(name, tuple(self.names))
        probs = self.probs @ np.interp(fits * (fits >= ALIKE), levels, shares)
        if self.seen.any() and name not in self.names and not (is_known(name) and fits.max(initial=0) >= NARROWER):
            odds = self.appearances.name_odds(name) + weights.unknown_word
            probs[self.seen] = np.maximum(probs[self.seen], expit(odds))
        return probs.clip(max=1)

    def presence(self, name: str, weights: ScoringWeights) -> float:
        """The probability of the likeliest object being such a thing."""
        return float((self.probability(name, weights) * np.sqrt(self.priors)).max())

    def attribute_cosines(self, attribute: str, name: str) -> np.ndarray:
        """[N] how much more each object looks like a thing of that name with the attribute than without."""
        fits = np.zeros(len(self.seen))
        fits[self.seen] = self.appearances.attribute_cosines(attribute, name)
        return fits


@per_room
def guesses_of(room: CanonicalScene) -> Guesses:
    return Guesses(room)
