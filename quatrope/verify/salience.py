"""Which of the things that a relation holds of is meant, where the target has no name: "the thing left of the bed"."""

import numpy as np

from ..language.tree import Relation
from ..relations import RELATIONS, degree
from ..scenes.catalog import STRUCTURE, UNNAMED
from ..scenes.pairs import Pairs
from .evidence import ConstraintScore, Context
from .pose import to_edges

BESIDE = ("proximity", "left_of", "right_of", "front_of", "behind", "across", "between")
STACKED = ("on", "supporting", "inside", "containing", "above", "below")
# Added to a gap in metres and to a volume, so that the noise of a touching or a flat box does not rule their ratios.
GAP_MARGIN, VOLUME_MARGIN = 0.2, 0.002


def _places(claim: Relation | str) -> bool:
    """Whether a claim puts its object at its anchor, with no word of how far off."""
    if isinstance(claim, str) or claim.negated or claim.is_measured or claim.rank > 1:
        return False
    return RELATIONS[claim.type].kind == "pair" and not RELATIONS[claim.type].at_any_distance


def _is_background(label: str) -> bool:
    """Whether it says nothing, or is of a part of the building, as "shower wall" and "doorframe" are."""
    return label in UNNAMED or label.endswith((*STRUCTURE, "frame"))


def _adjacency(context: Context, kind: str, pairs: Pairs) -> np.ndarray:
    """It is a near thing, and "beside" is not said of what is on or over."""
    nearness = 0 if kind in ("across", "facing") else context.weights.unnamed_nearness
    stacked = np.max([degree(each, pairs) for each in STACKED], axis=0) * (kind in BESIDE)
    return (GAP_MARGIN / (pairs.gap + GAP_MARGIN)) ** nearness * (1 - (1 - context.weights.stacked_share) * stacked)


def score_salience(context: Context, rows: np.ndarray, constraints: list[ConstraintScore]) -> list[ConstraintScore]:
    """The factors that stand in for a name, by the first of the `constraints` on `rows` that places the target."""
    placed = next((each for each in constraints if each.truth is not None and _places(each.claim)), None)
    if placed is None or isinstance(placed.claim, str):
        return []
    room, weights, labels = context.room, context.weights, np.array(context.room.labels)
    # People speak of large things that they could name, and say "another chair" of the one beside a chair.
    is_unlikely, found = np.array([_is_background(label) for label in labels[rows]]), []
    if placed.anchors:
        anchors = np.array(placed.anchors)
        is_unlikely |= labels[rows] == labels[anchors[:, 0]]
        adjacent = _adjacency(context, placed.claim.type, Pairs.of(room, rows[:, None], anchors))
        found.append(ConstraintScore("adjacent", weight=adjacent.prod(axis=1) ** (1 / anchors.shape[1])))
    elif context.pose and placed.claim.type in BESIDE:
        gaps = np.linalg.norm(to_edges(room, context.pose.position[None, :2], rows)[0], axis=-1)
        found.append(ConstraintScore("adjacent", weight=(1 + gaps) ** -weights.speaker_nearness))
    volumes = (room.own_sizes[rows].prod(axis=1) + VOLUME_MARGIN).clip(max=1)
    noticed = volumes**weights.size_prior * np.where(is_unlikely & (labels[rows] != ""), weights.unlikely_share, 1)
    return [*found, ConstraintScore("noticed", weight=noticed, assumed=True)]
