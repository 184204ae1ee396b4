"""Where a speaker stands and looks, from what they say of it: "I am at the sink, with the door on my left"."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp, softmax

from ..language.quantities import read_bearing
from ..language.tree import Relation
from ..relations import stated_view_direction
from ..scenes.boxes import heading
from ..scenes.canonical import CanonicalScene, unit
from ..scenes.catalog import STRUCTURE
from ..scenes.pairs import Pairs
from .evidence import Pose, top_rows
from .weights import ScoringWeights

EYE_HEIGHT, KNEE_HEIGHT = 1.5, 0.5
# Radians from the line of sight, anticlockwise.
BEARINGS = {"view_facing": 0.0, "view_left": np.pi / 2, "view_back_to": np.pi, "view_right": -np.pi / 2}
GRID, HEADINGS, INSTANCES = 25, 24, 12
NEAREST_SUBJECTS, NEARNESS_BONUS = 10, 0.2

View = tuple[Relation, np.ndarray]


def _one_of(room: CanonicalScene, view: Relation, anchor: np.ndarray, subject: np.ndarray) -> np.ndarray:
    """[N] of the objects that fit a view's anchor, the one near what is spoken of; all of them for a plural."""
    if view.anchors[0].plural:
        return anchor
    rows = np.flatnonzero(anchor)
    apart = Pairs.of(room, top_rows(subject, NEAREST_SUBJECTS)[:, None], rows).distance.mean(axis=0)
    return np.eye(1, len(anchor), rows[(anchor[rows] * (1 + NEARNESS_BONUS / (1 + apart))).argmax()])[0]


def to_edges(room: CanonicalScene, positions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """[P, R, 2] from each position [P, 2] to the nearest point of each footprint."""
    offsets, halves = room.centers[rows, :2] - positions[:, None], room.sizes[rows, :2] / 2
    return np.sign(offsets) * (np.abs(offsets) - halves).clip(0)


def _view_fit(
    room: CanonicalScene, view: View, positions: np.ndarray, headings: np.ndarray, weights: ScoringWeights
) -> np.ndarray:
    """[P, H] the log likelihood of one view, whichever of the fitting objects its anchor is."""
    (relation, anchor), rows = view, top_rows(view[1], INSTANCES)[:INSTANCES]
    edges, offsets = to_edges(room, positions, rows), room.centers[rows, :2] - positions[:, None]
    gaps, prior = np.linalg.norm(edges, axis=-1), weights.pose_name_power * np.log(anchor[rows])
    if relation.type == "view_from":
        # One who sits or stands at a thing mostly looks the way that its front does.
        along = -room.view_directions[rows] @ heading(headings).T
        nearness = prior - (gaps + weights.pose_centring * np.linalg.norm(offsets, axis=-1)) / weights.pose_touch
        return logsumexp(nearness[..., None] + weights.pose_front * along, axis=1)
    bearing = read_bearing(relation.text)
    along = unit(unit(edges) + unit(offsets)) @ heading(headings + (bearing or BEARINGS[relation.type])).T
    reach = weights.pose_facing_reach if relation.type == "view_facing" else weights.pose_side_reach
    return logsumexp((prior - gaps / reach)[..., None] + weights.pose_bearing * along, axis=1)


def _likeliest_pose(room: CanonicalScene, views: Sequence[View], usual: np.ndarray, weights: ScoringWeights) -> Pose:
    """The mean of the poses around the best one on a grid. `usual` [2] is a direction that settles ties."""
    steps, surest = np.linspace(-1, 1, GRID + 2)[1:-1], int(views[0][1].argmax())
    positions = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2) * room.reach
    # In a large scene, the grid is too coarse to come near an anchor by itself.
    around = room.centers[top_rows(views[0][1], INSTANCES)[:INSTANCES], None, :2]
    ring = heading(np.arange(8) * np.pi / 4)
    positions = np.vstack([positions, (around + np.vstack([ring[:1] * 0, ring, 2 * ring])).reshape(-1, 2)])
    headings = np.arctan2(usual[1], usual[0]) + np.arange(HEADINGS) * 2 * np.pi / HEADINGS
    fit = sum(_view_fit(room, view, positions, headings, weights) for view in views)
    fit = fit + weights.pose_usual * heading(headings) @ usual

    level = room.floor_levels[surest]
    in_the_way = (room.storeys == room.storeys[surest]) & (room.bottoms < level + KNEE_HEIGHT)
    in_the_way &= (room.tops > level + KNEE_HEIGHT) & ~np.isin(room.labels, [*STRUCTURE])
    for relation, anchor in views:
        in_the_way &= (relation.type != "view_from") | (anchor < weights.sure_membership)
    is_blocked = (np.abs(to_edges(room, positions, np.flatnonzero(in_the_way))).sum(axis=-1) == 0).any(axis=1)
    fit -= weights.pose_blocked * (is_blocked + 2 * (np.abs(positions) > room.reach).any(axis=1))[:, None]

    position, angle = np.unravel_index(fit.argmax(), fit.shape)
    is_near = np.linalg.norm(positions - positions[position], axis=1) < EYE_HEIGHT
    probs = softmax(np.where(is_near[:, None] & (np.cos(headings - headings[angle]) > 0), fit, -np.inf))
    return Pose(
        np.append(probs.sum(axis=1) @ positions, level + EYE_HEIGHT), unit(probs.sum(axis=0) @ heading(headings))
    )


def stated_pose(
    room: CanonicalScene, views: Sequence[View], subject: np.ndarray, weights: ScoringWeights
) -> tuple[np.ndarray, Pose]:
    """The direction [2] in which things are looked at, and the likeliest pose.

    Args:
        views: each stated view, with how well each object [N] fits its anchor.
        subject: [N] how far each object is of the kind that is spoken of.
    """
    view, anchor = min(views, key=lambda each: each[0].type == "view_from")
    anchor = _one_of(room, view, anchor, subject)
    usual = stated_view_direction(view.type, room, anchor, subject)
    pose = _likeliest_pose(room, views if len(views) > 1 else [(view, anchor)], usual, weights)
    assert pose.direction is not None
    return usual if len(views) == 1 and read_bearing(view.text) is None else pose.direction, pose
