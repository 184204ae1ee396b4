"""Name groups of patches, by how they look, how they are shaped and how large they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ..language.image_text import COSINE_SCALE, embed_name
from ..language.names import NARROWER, catalog_match
from ..scenes.boxes import sorted_sides
from ..scenes.catalog import STRUCTURE, catalog, kind_of, normalize
from .candidates import Groups
from .rooms import default_segmenter

SHAPE_FLOOR = 1e-3  # real things take shapes that no generated one has
ROOM_LETTERS = "blktocuh"
ROOM_RADIUS = 2.5  # metres within which things tell the kind of room
WITNESSES = 12  # they count as at most so many independent ones


@dataclass(frozen=True)
class Vocabulary:
    """V names, and what is known of each.

    Attributes:
        embeddings: [V, D] of the image-text model.
        shapes: [K, V] which of the segmenter's kinds each name covers.
        sizes: [V, 3] its usual `sorted_sides`; NaN for a name that the catalogue lacks.
        habitats: [V, 8] how common it is in each kind of room.
    """

    labels: tuple[str, ...]
    embeddings: np.ndarray
    shapes: np.ndarray
    sizes: np.ndarray
    habitats: np.ndarray

    @property
    def structure(self) -> np.ndarray:
        return np.isin([normalize(label) for label in self.labels], STRUCTURE)


@cache
def vocabulary(labels: Sequence[str] = ()) -> Vocabulary:
    """`labels`, and the catalogue's kinds that none covers, or a bed would pass for the likeliest chair."""
    own, kinds = [normalize(label) for label in labels], default_segmenter().config.kinds
    rest = [
        name for name in catalog() if name != "object" and all(catalog_match(each, name) < NARROWER for each in own)
    ]
    shapes = [[catalog_match(name, kind) >= NARROWER for kind in kinds] for name in own]
    shapes += [[name == kind for kind in kinds] for name in rest]
    known = [kind_of(name) for name in own + rest]
    rooms = [kind.rooms or ROOM_LETTERS.upper() if kind else ROOM_LETTERS for kind in known]
    names = (*labels, *(catalog()[name].label for name in rest))
    return Vocabulary(
        names,
        np.array([embed_name(name) for name in names]),
        np.array(shapes, np.float32).T,
        sorted_sides([kind.size if kind else (np.nan,) * 3 for kind in known]),
        np.array(
            [[8 if room.upper() in each else 1 if room in each else 0.1 for room in ROOM_LETTERS] for each in rooms]
        ),
    )


def size_misfits(boxes: np.ndarray, words: Vocabulary) -> np.ndarray:
    """[G, V] how far each box [G, 6] is from each name's usual size. An unknown size gets a middling value."""
    ratios = np.log((sorted_sides(boxes[:, 3:] - boxes[:, :3])[:, None] + 0.15) / (words.sizes + 0.15))
    return np.where(words.structure, 0.4, np.nan_to_num(np.log1p((ratios**2).sum(axis=-1)), nan=0.3))


def name_terms(groups: Groups, embeddings: np.ndarray, weights: np.ndarray, words: Vocabulary) -> dict[str, np.ndarray]:
    """The terms of each name's logit, which broadcast to [G, V].

    Args:
        embeddings: [G, D], NaN for a group that no view shows.
        weights: [G] how much each group says of the room as a whole.
    """
    seen = ~np.isnan(embeddings[:, :1])
    cosines = COSINE_SCALE * np.nan_to_num(embeddings) @ words.embeddings.T
    weights = weights * seen[:, 0] / max(weights @ seen[:, 0], 1e-9)
    shapes = np.where(words.shapes.any(axis=0), groups.kinds @ words.shapes, 3 * SHAPE_FLOOR)
    return {
        "cosine": cosines,
        # Some names lie near every picture of a scan.
        "room_cosine": seen * (weights @ cosines),
        "shape": np.log(shapes + SHAPE_FLOOR),
        "likely_shape": np.log(shapes + 0.05),
        "size": size_misfits(groups.boxes, words),
        "commonness": np.log(words.habitats.mean(axis=1)),
    }


def context_terms(
    groups: Groups, embeddings: np.ndarray, logits: np.ndarray, rows: np.ndarray, weights: np.ndarray, words: Vocabulary
) -> dict[str, np.ndarray]:
    """The terms [G, V] of a second look at the names: the kind of room around a group, and its twins' names.

    Args:
        logits: [G, V] from `name_terms`.
        rows, weights: [T] the groups that are likely to be objects, and how likely.
    """
    probs, centers = softmax(logits, axis=1), (groups.boxes[:, :3] + groups.boxes[:, 3:]) / 2
    habitats = words.habitats / words.habitats.sum(axis=0)
    telling = habitats / habitats.mean(axis=1, keepdims=True)
    near = weights**2 * np.exp(-cdist(centers, centers[rows], "sqeuclidean") / (2 * ROOM_RADIUS**2))
    near *= WITNESSES / near.sum(axis=1, keepdims=True).clip(WITNESSES / 3)
    rooms = softmax(near @ np.log(probs[rows] @ telling), axis=1)

    sizes = np.column_stack(
        [np.log(sorted_sides(groups.boxes[:, 3:] - groups.boxes[:, :3]) + 0.15), 1.5 * groups.boxes[:, 5]]
    )
    looks = np.nan_to_num(embeddings)
    looks = looks - weights @ looks[rows] / max(weights.sum(), 1e-9)
    looks /= np.linalg.norm(looks, axis=1, keepdims=True).clip(1e-6)
    alike = weights * np.exp(4 * (looks @ looks[rows].T - 1) - 5 * cdist(sizes, sizes[rows], "sqeuclidean"))
    alike *= (groups.members @ groups.members[rows].T).toarray() == 0
    return {
        "alone": logits,
        "room": np.log(0.8 * rooms @ telling.T + 0.2),
        "twins": np.log((alike @ probs[rows] + 0.05 * probs) / (alike.sum(axis=1, keepdims=True) + 0.05) + 1e-3),
    }
