"""A room's candidate groups under the fitted linear models: how whole each is, and what it is called."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp, softmax

from ..scenes.scan import Photo
from ..utils.hub import BUNDLED
from .appearance import VIEWS, embed_groups, room_size, take_views
from .candidates import Groups, candidate_groups, choose, shape_signs
from .naming import Vocabulary, context_terms, name_terms, vocabulary
from .rooms import Room

Weights = Mapping[str, Mapping[str, float]]

LEAST_SHAPE_SCORE, LEAST_VIEWED = 0.015, 0.08  # of a group that is looked at, and of one that a view is aimed at
LISTED_FAVOUR = 3.0  # logits: a name that the user lists is likelier to be there than one of the catalogue's
LEAST_NAMED = 0.01  # an object that is none of the listed names gets no label
MOST_SCORES, LEAST_LABEL_SCORE = 20, 0.002  # of an object's `label_scores`


@cache
def fitted_weights() -> Weights:
    """The weights of the linear models, which `benchmarks/fit_proposer.py` writes."""
    return json.loads((BUNDLED / "proposer/weights.json").read_text(encoding="utf-8"))


def weighted(terms: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    return np.asarray(sum(weight * terms[name] for name, weight in weights.items()))


@dataclass(frozen=True)
class Examined:
    """A room's candidate `groups`, with their `signs` [G] of being whole and, once looked at, `embeddings` [G, D]."""

    room: Room
    groups: Groups
    signs: dict[str, np.ndarray]
    embeddings: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> "Examined":
        embeddings = None if self.embeddings is None else self.embeddings[rows]
        return Examined(
            self.room, self.groups[rows], {name: each[rows] for name, each in self.signs.items()}, embeddings
        )

    def shape_scores(self, weights: Weights) -> np.ndarray:
        return expit(weighted(self.signs, weights["shape"]))

    def likeliest(self, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the groups that are likely to be objects by their shapes, and their scores."""
        scores, most = self.shape_scores(weights), int(VIEWS * room_size(self.room))
        return choose(self.groups, self.room.patches.areas, scores, LEAST_VIEWED, most)

    def name_terms(self, words: Vocabulary, weights: Weights) -> dict[str, np.ndarray]:
        assert self.embeddings is not None
        return name_terms(self.groups, self.embeddings, self.shape_scores(weights), words)

    def context_terms(self, words: Vocabulary, weights: Weights) -> dict[str, np.ndarray]:
        assert self.embeddings is not None
        logits = weighted(self.name_terms(words, weights), weights["names"])
        return context_terms(self.groups, self.embeddings, logits, *self.likeliest(weights), words)

    def name_logits(self, words: Vocabulary, weights: Weights) -> np.ndarray:
        """[G, V]"""
        return weighted(self.context_terms(words, weights), weights["context"])

    def named_signs(self, weights: Weights) -> dict[str, np.ndarray]:
        """What the catalogue's names add to `signs`: a whole object looks like its kind, and has its usual size."""
        words = vocabulary()
        terms, probs = self.name_terms(words, weights), softmax(self.name_logits(words, weights), axis=1)
        looks = terms["cosine"] - terms["room_cosine"]
        return {
            "bias": self.signs["bias"],
            "shape": weighted(self.signs, weights["shape"]),
            "large": self.signs["large"],
            "structure": probs[:, words.structure].sum(axis=1),
            "size_misfit": (probs * terms["size"]).sum(axis=1),
            "resemblance": (probs * looks).sum(axis=1) - logsumexp(looks, axis=1) + np.log(looks.shape[1]),
        }


def examine(room: Room) -> Examined:
    groups = candidate_groups(room)
    return Examined(room, groups, shape_signs(room, groups))


def look_at(found: Examined, photos: Sequence[Photo], weights: Weights) -> Examined:
    """The groups that are worth a look, with their embeddings. The views are aimed at the likeliest."""
    found = found[np.flatnonzero(found.shape_scores(weights) > LEAST_SHAPE_SCORE)]
    room, groups = found.room, found.groups
    rows = found.likeliest(weights)[0]
    views = take_views(room, photos, groups.members[rows], groups.boxes[rows])
    return replace(found, embeddings=embed_groups(views, groups.members))


def names_of(found: Examined, labels: Sequence[str], weights: Weights, structure: bool) -> Iterator[dict[str, Any]]:
    """The `label`, `label_scores` and `appearance` of each group. With `structure`, one may be a wall."""
    assert found.embeddings is not None
    words = vocabulary(tuple(labels))
    logits = found.name_logits(words, weights) + LISTED_FAVOUR * (np.arange(len(words.labels)) < len(labels))
    probs = softmax(logits if structure else np.where(words.structure, -np.inf, logits), axis=1)
    allowed = np.flatnonzero((np.arange(len(words.labels)) < (len(labels) or np.inf)) | (words.structure & structure))
    for row, embedding in zip(probs, found.embeddings, strict=True):
        best, *others = allowed[np.argsort(-row[allowed], kind="stable")[:MOST_SCORES]]
        kept = [best, *(each for each in others if row[each] >= LEAST_LABEL_SCORE)]
        scores = {words.labels[each]: np.floor(row[each] * 1e4) / 1e4 for each in kept}
        named = {"label": words.labels[best], "label_scores": scores} if row[best] >= LEAST_NAMED else {}
        yield named | {"appearance": None if np.isnan(embedding[0]) else embedding}
