"""What a detector or a namer left unsure: whether each box is an object, what it is, and what it looks like."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, softmax

from ..language.names import ALIKE, BROADER, EXACT, NARROWER, SAME_HEAD, SYNONYM, match
from ..scenes.canonical import CanonicalScene
from ..scenes.catalog import is_known, normalize
from ..scenes.scene import SceneObject

if TYPE_CHECKING:
    from .appearances import Appearances


@dataclass
class GuessSettings:
    """How far guesses are trusted. `benchmarks/fit_guesses.py` fits these on the train clouds.

    Attributes:
        score_power, name_power: an object's weight is its `score` and its name's probability to these powers.
        group_power: that weight to this power is how far it counts as a rival in "the closest" and the like.
        narrower, broader, alike: what a name counts for that is a kind of the one said, wider, or often taken for it.
        unknown_word: the log odds, before a look, that an object is what a word outside the vocabulary says.
        attribute_scale: turns the cosine that a word such as "striped" adds to a name into a logit.
        support_power: tempers the evidence of relations and colours, whose anchors and boxes are guesses too.
        selector_share: our selector's share of the fusion. It reads only the likeliest labels.
        temperature: divides the fused score, to calibrate it.
        miss_power: a box's `score` to this power is the chance that, once picked, it is a good box of an object.
        doubt: what is left of a candidate's weight whatever its name.
        absent: a name is missing from a room where its `presence` is under this.
    """

    score_power: float = 1.18
    name_power: float = 0.8
    group_power: float = 1.0
    narrower: float = 0.8
    broader: float = 0.15
    alike: float = 0.02
    unknown_word: float = -7.7
    attribute_scale: float = 30.0
    support_power: float = 0.91
    selector_share: float = 0.05
    temperature: float = 1.11
    miss_power: float = 0.85
    doubt: float = 0.002
    absent: float = 0.01


SETTINGS = GuessSettings()


def _priors(scores: np.ndarray) -> np.ndarray:
    """[N] from 0 to 1, whether `scores` are probabilities, percentages or logits. NaN, for none, is sure."""
    given = scores[~np.isnan(scores)]
    if given.min(initial=0) < 0:
        scores = expit(scores)
    elif given.max(initial=0) > 1:
        scores = scores / given.max()
    return np.nan_to_num(scores, nan=1).clip(1e-3)


def _is_guess(item: SceneObject) -> bool:
    """A label that is not the likeliest name has been put right by someone, and is taken at its word."""
    scores = {normalize(name): score for name, score in (item.label_scores or {}).items()}
    if not item.label:
        return item.appearance is not None
    return bool(scores) and scores.get(normalize(item.label)) == max(scores.values())


class Guesses:
    """One room's `score`, `label_scores` and `appearance` as arrays.

    Attributes:
        priors: [N] the chance that each box is an object.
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
        self.mostly = bool(self.guessed.mean() > 0.3)

    @cached_property
    def appearances(self) -> "Appearances":
        from .appearances import Appearances  # transformers is slow to import

        return Appearances(self.scene)

    def probability(self, name: str) -> np.ndarray:
        """[N] the chance that each object is such a thing: by `label_scores`, and by its looks if they lack it."""
        levels = (0, ALIKE, SAME_HEAD, BROADER, NARROWER, SYNONYM, EXACT)
        shares = (0, SETTINGS.alike, SETTINGS.alike, SETTINGS.broader, SETTINGS.narrower, 1, 1)
        fits = np.array([match(name, each) for each in self.names])
        probs = self.probs @ np.interp(fits * (fits >= ALIKE), levels, shares)
        if self.seen.any() and name not in self.names and not (is_known(name) and fits.max(initial=0) >= NARROWER):
            odds = self.appearances.name_odds(name) + SETTINGS.unknown_word
            probs[self.seen] = np.maximum(probs[self.seen], expit(odds))
        return probs.clip(max=1)

    def presence(self, name: str) -> float:
        """The chance of the likeliest object being such a thing."""
        return float((self.probability(name) * np.sqrt(self.priors)).max())

    def calibrated(self, logits: np.ndarray) -> np.ndarray:
        """[N] probabilities. The object that is meant may have no good box, and that chance is spread over them all."""
        probs = softmax(logits / SETTINGS.temperature)
        found = probs @ self.priors**SETTINGS.miss_power
        return found * probs + (1 - found) / len(probs)

    def attribute_fit(self, attribute: str, name: str) -> np.ndarray:
        """[N] logits: how much more each object looks like a thing of that name with the attribute than without."""
        fits = np.zeros(len(self.seen))
        fits[self.seen] = SETTINGS.attribute_scale * self.appearances.attribute_cosines(attribute, name)
        return fits


@lru_cache(maxsize=64)
def guesses_of(room: CanonicalScene) -> Guesses:
    return Guesses(room)
