"""Which objects a phrase may mean: by labels, tags and ids and, where those are in doubt, by guesses and boxes."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..language.names import ALIKE, BROADER, EXACT, NARROWER, SAME_HEAD, SYNONYM, is_thing, match_all, name_of
from ..language.spelling import respelled
from ..language.tags import split_tag, tag_fit
from ..scenes.boxes import sorted_sides
from ..scenes.canonical import CanonicalScene, per_room
from ..scenes.catalog import STRUCTURE, UNNAMED, kinds_of, usual_size
from .guesses import guesses_of
from .weights import ScoringWeights

SIZE_MARGIN = 0.15  # metres, so that a thin side does not rule a ratio of sizes


@dataclass(frozen=True)
class LabelPosterior:
    """What a denoiser makes of a room.

    Attributes:
        unreliable: the probability that the labels are a model's guesses.
        doubts: [N] the probability that each label is wrong.
        probs: [N, K] what each object is if so, over `kinds`.
    """

    unreliable: float
    doubts: np.ndarray
    probs: np.ndarray
    kinds: tuple[str, ...]


@lru_cache(maxsize=1024)
def _kind_fits(name: str, kinds: tuple[str, ...]) -> np.ndarray:
    return match_all(name, kinds) * bool(kinds_of(name))


@per_room
def _tags(room: CanonicalScene) -> list[tuple[str, str]]:
    """Each object's tags: that of its label, and that of its id."""
    return [(split_tag(item.label or "")[1], split_tag(str(item.id))[1]) for item in room.scene.objects]


@per_room
def _ids(room: CanonicalScene) -> tuple[np.ndarray, np.ndarray]:
    """[N] each id in lower case, and the name that it holds."""
    ids = [str(item.id).lower() for item in room.scene.objects]
    return np.array(ids), np.array([name_of(each) for each in ids])


class Names:
    """The name factor. A `phrase` is as it was said, with any tag. Without a posterior, labels are taken as true."""

    def __init__(self, room: CanonicalScene, weights: ScoringWeights, posterior: LabelPosterior | None = None) -> None:
        self.room, self.weights, self.posterior, self.guesses = room, weights, posterior, guesses_of(room)
        self.unreliable = posterior.unreliable if posterior else 0.0
        self.doubts = posterior.doubts if posterior else np.zeros(len(room))
        self.things = room.by_label([label not in STRUCTURE for label in room.groups]).astype(float)
        self.vouched: set[str] = set()
        self._fits: dict[str, np.ndarray] = {}
        self._scores: dict[tuple[str, bool], np.ndarray | None] = {}

    def fits(self, phrase: str) -> np.ndarray:
        """[N] `match` of each label; NaN where an object has no label, or one that says nothing."""
        if phrase not in self._fits:
            self._fits[phrase] = self._with_tag(phrase, self._label_fits(name_of(phrase)))
        return self._fits[phrase]

    def best_fit(self, phrase: str) -> float:
        """The greatest of `fits`, and 0 where nothing is labelled."""
        return float(np.nanmax(self.fits(phrase), initial=0))

    def has(self, phrase: str) -> bool:
        """Whether some object's label, or a guess at it, is what the phrase says and not only akin to it."""
        is_guessed = self.guesses.presence(name_of(phrase), self.weights) >= self.weights.presence_bar
        return bool(self.best_fit(phrase) >= self.weights.name_bar or is_guessed)

    def _label_fits(self, name: str) -> np.ndarray:
        if name in UNNAMED:
            return self.things.copy()
        labels = tuple(label for label in self.room.groups if label not in UNNAMED)
        by_label = match_all(name, labels)
        if by_label.max(initial=0) < SYNONYM and not is_thing(name):
            heard = respelled(name, {*labels, *(label.split()[-1] for label in labels)})
            by_label = np.maximum(by_label, SYNONYM * match_all(heard, labels)) if heard else by_label
        known = dict(zip(labels, by_label, strict=True))
        return self.room.by_label([known.get(label, np.nan) for label in self.room.groups])

    def _with_tag(self, phrase: str, fits: np.ndarray) -> np.ndarray:
        """Of the objects with the name, only those with the tag fit. A whole id, or a code, needs no name."""
        name, tag = split_tag(phrase)
        if not tag and np.nanmax(fits, initial=0) >= SYNONYM:
            return fits
        ids, id_names = _ids(self.room)
        if not tag:  # an id such as "till_1" names its object too
            return np.where((ids == phrase) | (id_names == name_of(phrase)), SYNONYM, fits)
        tags, named = _tags(self.room), np.nan_to_num(fits) >= min(NARROWER, max(np.nanmax(fits, initial=0), ALIKE))
        named |= not name
        by_label, by_id = np.array([[tag_fit(tag, each) for each in own] for own in tags]).T
        is_code = not tag.isdigit() and not tag.isalpha()
        whole_id = np.array([split_tag(each) == (name, tag) for each in ids.tolist()])
        labelled = any(own[0] for own, is_named in zip(tags, named, strict=True) if is_named)
        for found in (
            by_label * named,
            is_code * (np.maximum(by_label, by_id) == 1),
            whole_id,
            by_id * named * (not labelled),
        ):
            if found.any():
                return np.where(found == found.max(), EXACT, np.minimum(fits, ALIKE))
        # Where things of the kind have no tags to compare with, this one cannot be checked.
        tagged = labelled or any(
            own[1] and not own[1].isdigit() for own, is_named in zip(tags, named, strict=True) if is_named
        )
        return np.minimum(fits, SAME_HEAD) if tagged or not name else fits

    def vouch(self, phrase: str, row: int) -> None:
        """Take a caller's word that the object at `row` is such a thing, unless another has a better claim."""
        fits = np.nan_to_num(self.fits(phrase))
        if fits.max() < SYNONYM and (fits.max() < BROADER or fits[row] == fits.max()):
            self._fits[phrase][row] = SYNONYM
        self.vouched.add(phrase)

    def restrict(self, phrase: str, plural: bool, allowed: np.ndarray) -> None:
        """Weigh the objects that a phrase may mean by `allowed` [N], unless that leaves none."""
        scores = self.name_scores(phrase, plural)
        if scores is not None and (scores * allowed).any():
            self._scores[phrase, plural] = scores * allowed / (scores * allowed).max()

    def size_fits(self, name: str) -> np.ndarray:
        """[N] from 0 to 1: how near each box is to the usual size of such a thing, whatever its label says."""
        usual, sizes = usual_size(name), self.room.own_sizes
        if usual is None:
            return np.ones(len(sizes))
        misfit = np.log((sorted_sides(sizes) + SIZE_MARGIN) / (sorted_sides(usual) + SIZE_MARGIN))
        return np.exp(-(misfit**2).sum(axis=1) / self.weights.size_tolerance) * self.things

    def mislabelled(self, name: str) -> np.ndarray:
        """[N] the probability that an object is such a thing under a wrong label, or under none."""
        if self.posterior is None or name in UNNAMED:
            return np.zeros(len(self.room))
        return self.doubts * (
            self.posterior.probs @ _kind_fits(name, self.posterior.kinds) ** self.weights.name_sharpness
        )

    def name_scores(self, phrase: str, plural: bool = False) -> np.ndarray | None:
        """[N] from 0 to 1, relative to the best-named object; None where nothing has such a name."""
        if (phrase, plural) not in self._scores:
            self._scores[phrase, plural] = self._name_scores(phrase, plural)
        return self._scores[phrase, plural]

    def _name_scores(self, phrase: str, plural: bool) -> np.ndarray | None:
        name, weights, guesses = name_of(phrase), self.weights, self.guesses
        fits, hidden, guessed = np.fmax(self.fits(phrase), 0), self.mislabelled(name), np.zeros(len(self.room))
        if name not in UNNAMED:
            fits, guessed = fits * ~guesses.guessed, guesses.probability(name, weights)
        if fits.max() < ALIKE and hidden.max() < weights.likely_kind and guessed.max() < weights.guess_floor:
            return None
        scores = fits**weights.name_sharpness
        if name not in UNNAMED:
            exact = fits == EXACT
            if exact.any():
                scores *= np.where(exact, 1, weights.inexact_name)
            if plural and (exact & self.room.plural).any():
                scores *= np.where(exact & ~self.room.plural, weights.singular_label, 1)
            scores = np.maximum(scores * (1 - weights.label_doubt * self.doubts) + hidden, guessed**weights.guess_power)
        scores = scores * guesses.priors**weights.score_power
        # One box under several labels is one object, and the label that fits best stands for it.
        for rows in self.room.duplicates:
            scores[np.delete(rows, scores[rows].argmax())] *= weights.duplicate_box
        return scores / scores.max()

    def in_label(self, word: str) -> np.ndarray:
        """[N] whether an attribute is a word of each label, as "cardboard" is of "cardboard box"."""
        return self.room.by_label([name_of(word) in label.split() for label in self.room.groups])
