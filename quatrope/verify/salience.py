"""Which of the things that a relation holds of is meant, where the target has no name: "the thing left of the bed"."""

import numpy as np

from ..language.tree import Relation
from ..relations import RELATIONS, degree
from ..scenes.catalog import UNNAMED
from ..scenes.pairs import Pairs
from .evidence import ConstraintScore, Context

BESIDE = ("proximity", "left_of", "right_of", "front_of", "behind", "across", "between")
STACKED = ("on", "supporting", "inside", "containing", "above", "below")
# Added to a gap in metres and to a volume, so that the noise of a touching or a flat box does not rule their ratios.
GAP_MARGIN, VOLUME_MARGIN = 0.2, 0.002


def _places(claim: Relation | str) -> bool:
    """Whether a claim puts its object at its anchor, with no word of how far off."""
    if isinstance(claim, str) or claim.negated or claim.is_measured or claim.rank > 1:
        return False
    return RELATIONS[claim.type].kind == "pair" and not RELATIONS[claim.type].at_any_distance


def score_salience(context: Context, rows: np.ndarray, constraints: list[ConstraintScore]) -> list[ConstraintScore]:
    """The factors that stand in for a name, by the first of the `constraints` on `rows` that places the target."""
    placed = next((each for each in constraints if each.anchors and _places(each.claim)), None)
    if placed is None or isinstance(placed.claim, str):
        return []
    room, weights, kind, anchors = context.room, context.weights, placed.claim.type, np.array(placed.anchors)
    pairs = Pairs.of(room, rows[:, None], anchors)
    # It is a near thing, and "beside" is not said of what is on or over.
    nearness = 0 if kind in ("across", "facing") else weights.unnamed_nearness
    adjacent = (GAP_MARGIN / (pairs.gap + GAP_MARGIN)) ** nearness
    if kind in BESIDE:
        adjacent *= 1 - (1 - weights.stacked_share) * np.max([degree(each, pairs) for each in STACKED], axis=0)
    # People speak of large things that they could name, and say "another chair" of the one beside a chair.
    labels = np.array(room.labels)
    is_unlikely = (labels[rows] != "") & (np.isin(labels[rows], [*UNNAMED]) | (labels[rows] == labels[anchors[:, 0]]))
    volumes = (room.own_sizes[rows].prod(axis=1) + VOLUME_MARGIN).clip(max=1)
    noticed = volumes**weights.size_prior * np.where(is_unlikely, weights.unlikely_share, 1)
    return [
        ConstraintScore("adjacent", weight=adjacent.prod(axis=1) ** (1 / anchors.shape[1])),
        ConstraintScore("noticed", weight=noticed, assumed=True),
    ]
