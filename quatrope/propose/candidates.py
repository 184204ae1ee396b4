"""Groups of patches as candidate objects, the signs that one is a whole object, and the choice among them."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from scipy.sparse import csr_array

from ..scenes.catalog import STRUCTURE
from .grouping import merge_tree
from .rooms import Room, default_segmenter
from .segmenter import box_iou

LEAST_AREA = 0.012  # square metres
# A group is a candidate if its parts are this much more alike than it is to its neighbour, and it may not be a wall.
LEAST_LIFE, MOST_STRUCTURE = 0.015, 0.97


@dataclass(frozen=True)
class Groups:
    """G groups of a room's N patches.

    Attributes:
        members: [G, N] the share of each patch that is in the group.
        boxes, voted: [G, 6] the corners of its points, and the mean of the boxes that its patches predict.
        areas: [G] square metres.
        kinds: [G, K] the segmenter's probabilities.
    """

    members: csr_array
    boxes: np.ndarray
    voted: np.ndarray
    areas: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, room: Room, members: csr_array, boxes: np.ndarray) -> "Groups":
        weighted, predictions = members * room.patches.areas, room.predictions
        areas = weighted.sum(axis=1)
        voted, kinds = (weighted @ each / areas[:, None] for each in (predictions.boxes, predictions.kinds))
        return cls(members, boxes, voted, areas, kinds)

    def __len__(self) -> int:
        return len(self.areas)

    def __getitem__(self, rows: np.ndarray) -> "Groups":
        return Groups(*(getattr(self, field.name)[rows] for field in fields(self)))


def structure_share(kinds: np.ndarray) -> np.ndarray:
    """[...] the probability of a wall, a floor or a ceiling, from probabilities [..., K] over the segmenter's kinds."""
    return kinds[..., np.isin(default_segmenter().config.kinds, STRUCTURE)].sum(axis=-1)


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`box_iou` of arrays."""
    return box_iou(torch.tensor(first), torch.tensor(second)).numpy()


def candidate_groups(room: Room) -> Groups:
    """Every group of the merge tree that lasted. They nest."""
    groups, levels = merge_tree(room.predictions)
    lasting = np.flatnonzero(levels[:, 0] - levels[:, 1] > LEAST_LIFE)
    columns = np.concatenate([groups[row] for row in lasting])
    starts = np.cumsum([0, *(len(groups[row]) for row in lasting)])
    members = csr_array((np.ones(len(columns), np.float32), columns, starts), (len(lasting), len(room.patches)))
    low, high = np.split(room.extents[columns], 2, axis=1)
    boxes = np.hstack([np.minimum.reduceat(low, starts[:-1]), np.maximum.reduceat(high, starts[:-1])])
    found = Groups.of(room, members, boxes)
    return found[np.flatnonzero((found.areas > LEAST_AREA) & (structure_share(found.kinds) < MOST_STRUCTURE))]


def shape_signs(room: Room, groups: Groups) -> dict[str, np.ndarray]:
    """What speaks for each group [G] being one whole object, without a look at it."""
    members, predictions, areas = groups.members, room.predictions, room.patches.areas
    joins = (members @ predictions.joins * members).sum(axis=1)
    leaking = members @ predictions.joins.sum(axis=1) - joins
    pairs = members.tocoo()
    agreement = overlaps(predictions.boxes[pairs.col], groups.boxes[pairs.row]) * areas[pairs.col]
    return {
        "bias": np.ones(len(groups)),
        "leak": (leaking + 0.005) / (leaking + joins + 0.01),
        "voted_box": overlaps(groups.boxes, groups.voted),
        "agreement": np.bincount(pairs.row, agreement, len(groups)) / groups.areas,
        "log_area": np.log(groups.areas),
        "large": np.log(groups.areas).clip(0),
        "structure": structure_share(groups.kinds),
    }


def choose(
    groups: Groups, areas: np.ndarray, scores: np.ndarray, least: float, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the groups to keep, best first, and their scores after soft suppression.

    A group loses what it shares with a better one, so a part never stands beside its whole as an equal.
    `areas` [N] are the patches'.
    """
    scores, weighted = scores.copy(), (groups.members * areas).tocsr()
    rows: list[int] = []
    kept = []
    while len(rows) < most and scores.max(initial=0) >= least:
        best = int(scores.argmax())
        rows.append(best)
        kept.append(scores[best])
        shared = weighted @ groups.members[[best]].toarray()[0]
        nested, alike = (
            shared / np.minimum(groups.areas, groups.areas[best]),
            overlaps(groups.boxes, groups.boxes[best]),
        )
        # A small part of a large group may be a thing of its own that lies on it; a large part is not.
        rivalry = nested * np.where(groups.areas < 0.15 * groups.areas[best], 0.3, 0.9)
        scores *= np.where(alike > 0.45, 0, 1 - rivalry)
    return np.array(rows, int), np.array(kept)
