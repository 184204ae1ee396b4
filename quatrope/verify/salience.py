"""Which of the things that a relation holds of is meant, where the target has no name: "the thing left of the bed"."""

import numpy as np

from ..language.tree import Entity, Relation
from ..relations import RELATIONS, degree, fading
from ..scenes.catalog import STRUCTURE, UNNAMED
from ..scenes.pairs import Pairs
from .constraints import ConstraintScorer
from .evidence import ConstraintScore, Context
from .pose import to_edges

BESIDE = ("proximity", "left_of", "right_of", "front_of", "behind", "across", "between")
STACKED = ("on", "supporting", "inside", "containing", "above", "below")
# Added to lengths in metres and to a volume, so that the noise of a touching or a flat box does not rule their ratios.
GAP_MARGIN, CENTER_MARGIN, DEPTH_MARGIN, VOLUME_MARGIN = 0.2, 0.3, 0.1, 0.002
CONTACT = 0.05  # metres


def _places(claim: Relation) -> bool:
    """Whether a claim puts its object at its anchor, with no word of how far off."""
    known = RELATIONS[claim.type]
    return known.kind == "pair" and not (known.at_any_distance or claim.negated or claim.is_measured or claim.rank > 1)


def _is_background(label: str) -> bool:
    """Whether it says nothing, or is of a part of the building, as "shower wall" and "doorframe" are."""
    return label in UNNAMED or label.endswith((*STRUCTURE, "frame"))


def _adjacency(context: Context, kind: str, pairs: Pairs) -> np.ndarray:
    """It is a near thing, and "beside" is not said of what is on or over."""
    nearness = 0 if kind in ("across", "facing") else context.weights.unnamed_nearness
    stacked = np.max([degree(each, pairs) for each in STACKED], axis=0)
    # Boxes that overlap may only be loose. One that stands squarely on the other leaves less doubt, and counts twice.
    resting = [
        each.covered[..., :2].prod(axis=-1) * fading(abs(each.rise), CONTACT) for each in (pairs, pairs.swapped())
    ]
    shares = 1 - (1 - context.weights.stacked_share) * np.stack([stacked, np.max(resting, axis=0)]) * (kind in BESIDE)
    return (GAP_MARGIN / (pairs.gap + GAP_MARGIN)) ** nearness * shares.prod(axis=0)


def _noticed(context: Context, target: Entity, rows: np.ndarray) -> np.ndarray:
    """[R] People speak of large things that they could name, of each kind alike, and not of what they have named."""
    room, weights, labels = context.room, context.weights, np.array(context.room.labels)
    is_unlikely = np.array([_is_background(label) for label in labels])
    for entity in list(target.walk())[1:]:
        if (anchors := context.resolve(entity)) is not None:
            is_unlikely |= labels == labels[anchors.argmax()]
    _, kinds, counts = np.unique(labels, return_inverse=True, return_counts=True)
    by_label = np.where(is_unlikely, weights.unlikely_share, 1) / counts[kinds] ** weights.kind_sharing
    volumes = (room.own_sizes.prod(axis=1) + VOLUME_MARGIN).clip(max=1)
    return (volumes**weights.size_prior * np.where(labels == "", 1, by_label))[rows]


def _typical(scorer: ConstraintScorer, claim: Relation, rows: np.ndarray) -> np.ndarray:
    """[R] What is on a wall is thin, and what is on "the desk by the lamp" is likelier to be by the lamp itself."""
    weights, anchor, typical = scorer.weights, claim.anchors[0], np.ones(len(rows))
    if claim.type == "on" and anchor.name.endswith("wall"):
        typical /= (1 + scorer.room.own_sizes[rows, :2].min(axis=1) / DEPTH_MARGIN) ** weights.hung_thinness
    inherited = [each for each in anchor.relations if each.anchors and _places(each) and not each.converse]
    for constraint in scorer.score_constraints(Entity("thing", relations=inherited), rows, np.ones(len(rows))):
        typical *= constraint.weight**weights.inherited_place
    return typical


def score_salience(
    scorer: ConstraintScorer, target: Entity, rows: np.ndarray, constraints: list[ConstraintScore]
) -> list[ConstraintScore]:
    """The factors that stand in for a name, by those of the `constraints` on `rows` that place the target."""
    placing = [
        (each.claim, each.truth, np.array(each.anchors))
        for each in constraints
        if isinstance(each.claim, Relation) and each.truth is not None and _places(each.claim)
    ]
    if not placing:
        return []
    room, weights = scorer.room, scorer.weights
    # "On the wall" says less than "above the sink".
    claim, truth, anchors = min(placing, key=lambda each: each[0].anchors[0].name.endswith(tuple(STRUCTURE)))
    assumed = np.prod([_noticed(scorer, target, rows), *(_typical(scorer, each[0], rows) for each in placing)], axis=0)
    assumed *= np.exp(weights.unnamed_sharpness * (truth - truth.max()))
    adjacent = np.ones(len(rows))
    if anchors.size:
        pairs = Pairs.of(room, rows[:, None], anchors)
        adjacent = _adjacency(scorer, claim.type, pairs).prod(axis=1) ** (1 / anchors.shape[1])
        # What is beside a thing is at best at its edge.
        edge = pairs.anchor_size[..., :2].max(axis=-1) / 2 * (claim.type in BESIDE)
        off_center = np.maximum(np.linalg.norm(pairs.offset[..., :2], axis=-1), edge).mean(axis=1)
        assumed /= (1 + off_center / CENTER_MARGIN) ** weights.unnamed_centring
    elif scorer.pose and claim.type in BESIDE:
        gaps = np.linalg.norm(to_edges(room, scorer.pose.position[None, :2], rows)[0], axis=-1)
        adjacent = (1 + gaps) ** -weights.speaker_nearness
    return [ConstraintScore("adjacent", weight=adjacent), ConstraintScore("noticed", weight=assumed, assumed=True)]
