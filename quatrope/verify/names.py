"""Which objects a name may mean, going by their labels and, where those are in doubt, by their boxes."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..language.names import ALIKE, BROADER, EXACT, SYNONYM, match
from ..scenes.boxes import sorted_sides
from ..scenes.canonical import CanonicalScene
from ..scenes.catalog import STRUCTURE, UNNAMED, kinds_of, usual_size
from .guesses import SETTINGS, guesses_of

NAME_SHARPNESS = 4
# What a related label keeps in a room that has the very name, and "book" where "books" is said and is a label too.
INEXACT, SINGULAR = 0.5, 0.3
# The least chance at which an object without the label stands for a name.
LIKELY = 0.05


@dataclass(frozen=True)
class LabelPosterior:
    """What a denoiser makes of a room.

    Attributes:
        unreliable: the chance that the labels are a model's guesses.
        doubts: [N] the chance that each label is wrong.
        chances: [N, K] what each object is if so, over `kinds`.
    """

    unreliable: float
    doubts: np.ndarray
    probs: np.ndarray
    kinds: tuple[str, ...]


@lru_cache(maxsize=1024)
def _kind_fits(name: str, kinds: tuple[str, ...]) -> np.ndarray:
    return np.array([match(name, kind) if kinds_of(name) else 0.0 for kind in kinds]) ** NAME_SHARPNESS


class Names:
    """Without `label_posterior` or `label_scores`, every label is taken at its word."""

    def __init__(self, room: CanonicalScene, label_posterior: LabelPosterior | None = None) -> None:
        self.guesses = guesses_of(room)
        label_posterior = (
            None if self.guesses.mostly else label_posterior
        )  # the namer's own doubts are better than a denoiser's
        self.room, self.label_posterior = room, label_posterior
        self.unreliable = label_posterior.unreliable if label_posterior else 0.0
        self.doubts = label_posterior.doubts if label_posterior else np.zeros(len(room))
        self.things = np.array([label not in STRUCTURE for label in room.labels], dtype=float)
        self.vouched: dict[str, int] = {}
        self._fits: dict[str, np.ndarray] = {}
        self._named: dict[tuple[str, bool], np.ndarray | None] = {}

    def fits(self, name: str) -> np.ndarray:
        """[N] `lexicon.match` of each label; NaN where an object has no label, or one that says nothing."""
        if name in UNNAMED:
            return self.things
        if name not in self._fits:
            labels = self.room.labels
            self._fits[name] = np.array([np.nan if label in UNNAMED else match(name, label) for label in labels])
        return self._fits[name]

    def vouch(self, name: str, row: int) -> None:
        """Take a caller's word that the object at `row` is such a thing, unless another has a better claim."""
        fits = np.nan_to_num(self.fits(name))
        if name not in UNNAMED and fits.max() < SYNONYM and (fits.max() < BROADER or fits[row] == fits.max()):
            self._fits[name][row] = SYNONYM
        self.vouched[name] = row

    def size_fits(self, name: str) -> np.ndarray:
        """[N] from 0 to 1: how near each box is to the usual size of such a thing, whatever its label says."""
        usual, sizes = usual_size(name), self.room.own_sizes
        if usual is None:
            return np.ones(len(sizes))
        misfit = np.log((sorted_sides(sizes) + 0.15) / (sorted_sides(usual) + 0.15))
        return np.exp(-(misfit**2).sum(axis=1) / 0.5) * self.things

    def mislabelled(self, name: str) -> np.ndarray:
        """[N] the chance that an object is such a thing under a wrong label, or under none."""
        if self.label_posterior is None or name in UNNAMED:
            return np.zeros(len(self.room))
        return self.doubts * (self.label_posterior.probs @ _kind_fits(name, self.label_posterior.kinds))

    def name_scores(self, name: str, plural: bool = False) -> np.ndarray | None:
        """[N] from 0 to 1, relative to the best-named object; None where nothing has such a name."""
        if (name, plural) not in self._named:
            self._named[name, plural] = self._weights(name, plural)
        return self._named[name, plural]

    def _weights(self, name: str, plural: bool) -> np.ndarray | None:
        fits, hidden = np.fmax(self.fits(name), 0), self.mislabelled(name)
        guesses, guessed = self.guesses, np.zeros(len(fits))
        if name not in UNNAMED:
            fits, guessed = fits * ~guesses.guessed, guesses.probability(name)
        if fits.max() < ALIKE and hidden.max() < LIKELY and guessed.max() < SETTINGS.doubt:
            return None
        weights = fits**NAME_SHARPNESS
        if name not in UNNAMED:
            exact = fits == EXACT
            if exact.any():
                weights *= np.where(exact, 1, INEXACT)
            if plural and (exact & self.room.plural).any():
                weights *= np.where(exact & ~self.room.plural, SINGULAR, 1)
            weights = np.maximum(weights * (1 - 0.95 * self.doubts) + hidden, guessed**SETTINGS.name_power)
        weights = weights * guesses.priors**SETTINGS.score_power
        # One box under several labels is one object, and the label that fits best stands for it.
        for rows in self.room.duplicates:
            weights[np.delete(rows, weights[rows].argmax())] *= 0.01
        return weights / weights.max()
